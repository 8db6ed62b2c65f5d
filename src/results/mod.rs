//! A results folder and the records in it.

mod folder;
mod journal;
mod log;
mod reader;
mod records;
mod statistics;
mod table;

pub use folder::{Folder, TrialFiles, TrialName};
pub use journal::Identity;
pub use log::log_tail;
pub use reader::read_summaries;
pub use records::{FORMAT, Summary, TrialRow, rounded};
pub use statistics::{Spread, failure_bound};
pub use table::{CANDLE_NOTE, HOST_MEMORY_NOTE, natural_order, table};
