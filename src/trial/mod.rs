//! One trial: a run of the workload's whole process tree under one cap.
//!
//! `runner.rs` is the outline. A [`Runner`] starts the tree through `process/`, and `supervisor.rs`
//! observes it through `monitor/` until it ends. `evidence.rs` holds what the trial showed, and
//! `judge.rs` turns that [`Evidence`] into an [`Outcome`]. A trial that exits 0 must also meet a
//! [`Standard`], whose [`Reference`] sums up the controls; `traffic.rs` compares what they copied.
//! `shared.rs` runs several programs under one shared cap, and `recording/` keeps a
//! control's events.

mod evidence;
mod judge;
mod monitor;
mod process;
mod recording;
mod reference;
mod runner;
mod shared;
mod standard;
mod supervisor;
mod traffic;

pub use evidence::{Ending, Evidence};
pub use judge::{Outcome, card_ran_out, judge, no_gpu_use};
pub use monitor::{
    Counts, Footprint, LedgerFile, PeakParts, Sample, Traffic, Usage, fault_in_words,
};
pub use process::{PreloadedLibrary, Program, Scratch, janitor, keeper};
pub use recording::{Detail, Frame, Language, Namer, Recorded, Recording, SharedLog, Stacks};
pub use reference::{CONTROLS_FOR_A_SPREAD, Reference, median_figures};
pub use runner::{Runner, Trial};
pub use shared::{Member, SharedGpu, SharedRun, run_within};
pub use standard::{Flaw, Standard};
pub use traffic::{Difference, Direction, UsualTraffic};
