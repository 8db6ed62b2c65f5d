//! The names of the files in a results folder.

pub const SUMMARY: &str = "summary.csv";
pub const TRIALS: &str = "trials.csv";
pub const JOURNAL: &str = "resume.jsonl";
pub const LOGS: &str = "logs";
