//! The sizes, bounds and environment variables that the runner and the library must agree on.

/// The variable that gives the workload's processes the path of the ledger's file.
pub const PATH_VARIABLE: &str = "MINVRAM_LEDGER";
/// Where programs share a cap, this variable tells a process which of them it belongs to, from 1.
pub const COPY_VARIABLE: &str = "MINVRAM_COPY";
/// The variables that configure PyTorch's allocator. It reads only the first that is set.
pub const PYTORCH_VARIABLES: [&str; 2] = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"];
/// The most programs that can share one cap.
pub const MAX_COPIES: usize = 128;
pub const MIB: u64 = 1 << 20;
/// The driver takes device memory in pages of this size.
pub const PAGE: u64 = 2 * MIB;
/// The card loses this much more to a context than NVML books to its process.
pub const CONTEXT_SURCHARGE: u64 = 8 * MIB;
pub const MAX_GPUS: usize = 32;
/// The most processes that one GPU's account can list at a time.
pub const MAX_HOLDERS: usize = 256;
