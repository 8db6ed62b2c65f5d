//! The library that minvram preloads into every process of a trial.
//!
//! It keeps the trial's [`ledger`] up to date from NVML's figures and, under the
//! `intercept` method, refuses allocations past the cap. It has no dependencies:
//! `build.rs` compiles it with plain `rustc`, and the binary embeds it.

mod admission;
mod cuda;
mod device_state;
mod hooks;
// The runner uses the half that this library does not.
#[allow(dead_code)]
#[path = "../ledger/mod.rs"]
mod ledger;
mod lookup;
mod nvml;
mod pools;
mod process;
mod seen;
mod small_blocks;
mod symbol;
mod trial;
