//! `minvram check`: holds each case to its budget and its baseline, for CI.
//!
//! `job.rs` is the whole command, and `cases.rs` takes one case through it. A case's `Limit` comes
//! from its budget and its `Record` in the `Baseline` file. `trials/` runs as few trials as it
//! takes to reach a `Finding`, `result.rs` turns that into a verdict, and `outputs/` writes the
//! verdicts in each format.

mod baseline;
mod cases;
mod job;
mod limit;
mod outputs;
mod record;
mod result;
mod trials;
mod warnings;

pub use job::check;
pub use outputs::OutputChoices;

use baseline::{Baseline, Key};
use limit::Limit;
use record::{Level, Record};
use result::{CheckResult, Finding, Verdict};
use warnings::CheckWarning;
