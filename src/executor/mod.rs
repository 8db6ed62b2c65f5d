//! Runs a case's trials on this machine, and records each one.
//!
//! The code above this folder decides which trials to run, as [`TrialSpec`]s. An [`Executor`] runs
//! them in rounds, and hands each back as a [`JudgedTrial`]. On the way it writes them to the
//! results folder, shows progress, and replays the journal under `--resume`. [`Concurrency`] says
//! how large a round may be.
//!
//! Processes are started only behind the `TrialRunner` trait in `runner.rs`. Unit tests put the
//! fake in `scripted.rs` there, and so test every decision above it with no process and no driver.

pub mod bounds;
mod concurrency;
mod execute;
mod identity;
mod judged;
mod prepared;
mod progress;
mod runner;
#[cfg(test)]
pub mod scripted;
mod spec;
mod start;

pub use concurrency::{Concurrency, Constraint};
pub use execute::{Cost, Executor, Stage};
pub use judged::JudgedTrial;
pub use prepared::{Preparation, PreparedCase, check_models, prepare};
pub use spec::{Purpose, TrialSpec, highest_control, quickest_control};
pub use start::open_run;

/// How often the real driver may refuse a trial that runs alone before the card counts as busy. A
/// neighbour may take memory for just a moment.
pub const MOST_SHORTAGES: u32 = 3;
