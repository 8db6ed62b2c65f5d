//! `minvram find`: searches for each case's minimum, and writes a results folder.
//!
//! `cases.rs` has each case measured and writes its rows. `answer.rs` words a single case's answer,
//! with its speed from `trade_off.rs`, what was predicted from `prediction.rs`, and the command from
//! `rerun.rs` that tries it out.

mod answer;
mod arguments;
mod cases;
pub mod demo;
mod prediction;
mod rerun;
mod trade_off;

pub use arguments::{Arguments, run};
