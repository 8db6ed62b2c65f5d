//! One trial: a run of the workload's whole process tree under one cap.
//!
//! The *tree* is all the processes that the workload's command starts. Start reading at
//! `runner.rs`.
//!
//! | file | job |
//! | --- | --- |
//! | `instructions.rs` | how one trial is to be run: its time limits, and what to keep of it |
//! | `runner.rs` | runs one trial from start to end |
//! | `process/` | starts and stops the tree |
//! | `supervisor.rs` | waits for the tree to end, and enforces the time limits |
//! | `monitor/` | observes the tree's memory meanwhile |
//! | `evidence.rs` | what the trial showed, which `src/judge/` turns into a verdict |
//! | `estimator/` | runs a program with no GPU, for an estimate |
//! | `shared.rs`, `meeting.rs` | run several programs under one cap, and make them wait for each other |

mod estimator;
mod evidence;
mod instructions;
mod meeting;
mod monitor;
mod process;
mod runner;
#[cfg(test)]
pub mod samples;
mod shared;
mod supervisor;

pub use estimator::{EstimatorRun, EstimatorTrial};
pub use evidence::{Ending, Evidence};
pub use instructions::Trial;
pub use monitor::{
    Counts, Footprint, LedgerFile, Part, PeakParts, Sample, StandIn, Stop, Traffic, Trend, Usage,
    fault_in_words,
};
pub use process::{PatternMismatch, PreloadedLibrary, Program, Scratch, janitor, keeper};
pub use runner::Runner;
pub use shared::{Member, SharedGpu, SharedRun, run_within};
