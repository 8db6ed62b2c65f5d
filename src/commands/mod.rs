//! One file for each subcommand.

pub mod doctor;
pub mod find;
pub mod run;
