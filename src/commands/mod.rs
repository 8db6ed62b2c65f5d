//! The subcommands. Each has its arguments, chooses its trials, and words its answer.
//!
//! No command uses another: what two of them need belongs in a layer under this one.

pub mod check;
pub mod compare;
pub mod doctor;
pub mod explain;
pub mod find;
pub mod fit;
pub mod models;
pub mod plan;
pub mod pytest;
pub mod replay;
pub mod report;
pub mod run;
