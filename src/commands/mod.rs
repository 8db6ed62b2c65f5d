//! One file for each subcommand.

pub mod check;
pub mod compare;
pub mod completions;
pub mod demo;
pub mod doctor;
pub mod find;
pub mod models;
pub mod plan;
pub mod report;
pub mod run;
