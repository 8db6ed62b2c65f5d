//! Runs a case's trials on this machine, and records each one.
//!
//! The code above this folder decides which trials to run, as [`TrialSpec`]s. An [`Executor`] runs
//! them in rounds, and hands each back with the judge's verdict.
//!
//! | file | job |
//! | --- | --- |
//! | `execute.rs` | the executor: what a case's trials share |
//! | `round.rs` | runs a round, and records each trial |
//! | `stops.rs` | where `--for` stops each trial |
//! | `journal.rs` | what is kept of each trial for `--resume`, and reading it back |
//! | `full_disk.rs` | tells a full disk from an error that ends only one case |
//! | `spec.rs` | a trial to run: its purpose, cap and timeout |
//! | `row.rs` | makes a trial's row of `trials.csv` |
//! | `concurrency.rs` | how large a round may be |
//! | `progress.rs` | the bar, or a line for each trial |
//! | `runner.rs` | the trait behind which `trial/` starts processes |
//! | `scripted.rs` | a fake behind that trait, for unit tests with no process and no driver |

mod concurrency;
mod execute;
mod full_disk;
mod journal;
mod progress;
mod round;
mod row;
mod runner;
#[cfg(test)]
pub mod scripted;
mod spec;
mod stops;

pub use concurrency::{Concurrency, Constraint};
pub use execute::{Cost, Executor, UpperBound};
pub use full_disk::NoRoomForResults;
pub use journal::Stage;
pub use spec::{TrialSpec, highest_control, quickest_control};
