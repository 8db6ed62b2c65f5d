//! Runs the cases of one command.

pub mod executor;
pub mod measure;
