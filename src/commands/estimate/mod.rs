//! `minvram estimate`: says what each case would need on a GPU, with none, and writes a results folder.
//!
//! `arguments.rs` takes the arguments, `job.rs` has each case estimated, and `answer.rs` words one
//! case's answer.

mod answer;
mod arguments;
mod job;

pub use arguments::{Arguments, run};
