//! The library that minvram preloads into every process of a trial.
//!
//! It keeps the trial's [`ledger`] up to date from NVML's figures and, under the `intercept`
//! method, refuses allocations past the cap. It has no dependencies: `build.rs` compiles it with
//! plain `rustc`, and the binary embeds it.
//!
//! A *reading* is one look at what NVML says that each process holds. It is *settled* when it is
//! entered in the ledger, as a level that the workload really reached.
//!
//! | file | job |
//! | --- | --- |
//! | `hooks/` | the driver and NVML functions that this library stands in for |
//! | `lookup.rs` | hands those hooks to programs that look functions up at run time |
//! | `deep_bind.rs` | hands them to libraries that are loaded with `RTLD_DEEPBIND` |
//! | `admission.rs` | grants or refuses an allocation |
//! | `host_memory/` | lets host memory stand in where the real card has no room |
//! | `refusals.rs` | tells a refusal that is made good from one that the program goes without |
//! | `process.rs` | this process's state, behind one mutex |
//! | `device_state.rs` | its state on one GPU: takes readings, and settles them |
//! | `pools.rs`, `small_blocks.rs` | its stream-ordered pools and its small blocks on one GPU |
//! | `traffic.rs` | sizes a copy between the host and a GPU, and counts it |
//! | `recorder.rs` | writes a control's events to its log |
//! | `traced_blocks.rs` | records the blocks that the driver grants |
//! | `stacks/` | takes the Python and native stack of each request |
//! | `pytorch.rs` | sees PyTorch's tensors, and when its allocator gives up |
//! | `seen.rs` | tells a kernel's first launch, or a size's first request, from later ones |
//! | `trial.rs` | maps the ledger, and locks it |
//! | `cuda.rs`, `nvml.rs` | this library's own calls to the driver and NVML |
//! | `symbol.rs` | finds the driver's and NVML's real functions |
//! | `export.rs` | finds PyTorch's real functions, in whichever library has them |

mod admission;
mod cuda;
mod deep_bind;
mod device_state;
mod export;
mod hooks;
mod host_memory;
// The runner uses the half that this library does not.
#[allow(dead_code)]
#[path = "../ledger/mod.rs"]
mod ledger;
mod lookup;
mod nvml;
mod pools;
mod process;
mod pytorch;
mod recorder;
mod refusals;
mod seen;
mod small_blocks;
mod stacks;
mod symbol;
mod traced_blocks;
mod traffic;
mod trial;
