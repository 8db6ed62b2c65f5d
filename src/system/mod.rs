//! The machine that minvram runs on: its GPUs, its host memory, its processes, and signals.

pub mod gpu;
pub mod host;
pub mod interrupt;
pub mod memory_file;
pub mod procfs;

/// The path of the running binary. It works even if the file has been replaced on disk.
pub const OWN_BINARY: &str = "/proc/self/exe";
