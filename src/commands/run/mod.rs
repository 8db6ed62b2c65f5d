//! `minvram run`: runs workloads once under a cap, with their output passed through.
//!
//! `job.rs` is the whole command. `single.rs` runs and judges one program. `together.rs` runs several
//! within one cap, be they copies or different cases, and `alone.rs` runs their controls.

mod alone;
mod arguments;
mod job;
mod single;
mod together;

pub use arguments::{Arguments, run};
