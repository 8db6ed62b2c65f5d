//! A results folder: its records, writing them, and reading them back.
//!
//! `records.rs` has the rows of `summary.csv` and `trials.csv`. A [`Folder`] writes them during a
//! run, with the journal that `--resume` goes on from. [`read_runs`] and [`History`] read them for
//! the commands that need no GPU.

mod file_names;
mod folder;
mod history;
mod journal;
mod reader;
mod records;
mod statistics;
mod table;
mod warning_codes;

pub use folder::{Folder, Timeline, TrialFiles, TrialName};
pub use history::{History, PastTrial};
pub use journal::Identity;
pub use reader::{Run, read_runs, read_summaries, told_apart};
pub use records::{FORMAT, Summary, TrialRow, rounded, spreadsheet_text};
pub use statistics::{Spread, failure_bound, noise_between};
pub use table::{CANDLE_NOTE, HOST_MEMORY_NOTE, table};
pub use warning_codes::{WarningCode, WarningCodes};
