//! The names of the files in a results folder.

pub const SUMMARY: &str = "summary.csv";
pub const TRIALS: &str = "trials.csv";
pub const JOURNAL: &str = "resume.jsonl";
pub const LOGS: &str = "logs";
/// A recording has the name of its trial's log, with this extension.
pub const RECORDING_EXTENSION: &str = "events.gz";
