//! One trial: a run of the workload's whole process tree under one cap.
//!
//! `runner.rs` is the outline. A [`Runner`] starts the tree through `process/`, and `supervisor.rs`
//! observes it through `monitor/` until it ends. `evidence.rs` holds what the trial showed, and
//! `judge.rs` turns that [`Evidence`] into an [`Outcome`]. `copies.rs` runs several copies of a
//! workload under one shared cap.

mod copies;
mod evidence;
mod judge;
mod monitor;
mod process;
mod runner;
mod supervisor;

pub use copies::{Copies, SharedGpu};
pub use evidence::{Ending, Evidence};
pub use judge::{Outcome, card_ran_out, judge, no_gpu_use};
pub use monitor::{Counts, Footprint, PeakParts, Sample, Usage};
pub use process::{Program, keeper};
pub use runner::{Runner, Trial};
