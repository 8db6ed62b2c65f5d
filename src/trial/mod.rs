//! One trial: a run of the workload's whole process tree under one cap.
//!
//! [`Runner`] starts the tree through `process/`, and observes it through `monitor/` until the
//! supervisor sees it end. What it showed is its [`Evidence`], from which [`judge`] gives an
//! [`Outcome`].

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
pub use process::{Patterns, Program, keeper};
pub use runner::{Runner, Trial};
