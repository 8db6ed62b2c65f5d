//! A results folder and the records in it.

mod folder;
mod history;
mod journal;

mod reader;
mod records;
mod statistics;
mod table;
mod warning_codes;

pub use folder::{Folder, TrialFiles, TrialName};
pub use history::{History, PastTrial};
pub use journal::Identity;

pub use reader::{Run, read_runs, read_summaries, told_apart};
pub use records::{FORMAT, Summary, TrialRow, rounded, spreadsheet_text};
pub use statistics::{Spread, failure_bound, noise_between};
pub use table::{CANDLE_NOTE, HOST_MEMORY_NOTE, table};
pub use warning_codes::meaning_of_warning;
