//! `minvram find`: searches for each case's minimum, and writes a results folder.
//!
//! `arguments.rs` takes the arguments. `job.rs` has each case measured, and `demo.rs` does that for
//! a built-in model. `answer.rs` words a single case's answer, with its speed from `trade_off.rs`,
//! what was predicted from `prediction.rs`, and the command from `rerun.rs` that tries it out.
//! `like.rs` holds each answer against the card of `--like`.

mod answer;
mod arguments;
mod cards;
pub mod demo;
mod job;
mod like;
mod prediction;
mod rerun;
mod trade_off;

pub use arguments::{Arguments, run};
