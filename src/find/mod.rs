//! `minvram find`: searches for each case's minimum, and writes a results folder.
//!
//! `cases.rs` has each case measured and writes its rows. `answer.rs` words a single case's answer,
//! which ends with the command from `rerun.rs` that tries it out.

mod answer;
mod cases;
mod rerun;

pub use cases::{list, measure_all};
