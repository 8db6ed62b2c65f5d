//! `minvram find`: searches for each case's minimum, and writes a results folder.
//!
//! `job.rs` has each case measured, and `demo.rs` does that for a built-in model. `answer.rs` words a single case's answer,
//! with its speed from `trade_off.rs`, what was predicted from `prediction.rs`, and the command from
//! `rerun.rs` that tries it out.

mod answer;
mod arguments;
pub mod demo;
mod job;
mod prediction;
mod rerun;
mod trade_off;

pub use arguments::{Arguments, run};
