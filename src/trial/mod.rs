//! One trial: a run of the workload's whole process tree under one cap.
//!
//! `runner.rs` is the outline. A [`Runner`] starts the tree through `process/`, and `supervisor.rs`
//! observes it through `monitor/` until it ends. `evidence.rs` holds what the trial showed, which
//! `src/judge/` turns into a verdict. `shared.rs` runs several programs under one shared cap.

mod evidence;
mod monitor;
mod process;
mod runner;
#[cfg(test)]
pub mod samples;
mod shared;
mod supervisor;

pub use evidence::{Ending, Evidence};
pub use monitor::{
    Counts, Footprint, LedgerFile, PeakParts, Sample, Traffic, Usage, fault_in_words,
};
pub use process::{PatternMismatch, PreloadedLibrary, Program, Scratch, janitor, keeper};
pub use runner::{Runner, Trial};
pub use shared::{Member, SharedGpu, SharedRun, run_within};
