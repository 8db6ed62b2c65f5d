//! `minvram find`: searches for each case's minimum, and writes a results folder.
//!
//! `arguments.rs` takes the arguments. `job.rs` has each case measured, and `demo.rs` does that for
//! a built-in model. `answer.rs` words a single case's answer, with its speed from `trade_off.rs`.
//! `like.rs` holds each answer against the card of `--like`. For vLLM, `vllm_parts.rs` says what the
//! memory is for, and `unpinned_vllm.rs` how to pin a server that sizes itself by the card.

mod answer;
mod arguments;
pub mod demo;
mod job;
mod like;
mod trade_off;
mod unpinned_vllm;
mod vllm_parts;

pub use arguments::{Arguments, run};
