//! A results folder and the records in it.

mod folder;
mod records;
mod statistics;

pub use folder::{Folder, log_tail};
pub use records::{FORMAT, Summary, TrialRow, rounded};
pub use statistics::Spread;
