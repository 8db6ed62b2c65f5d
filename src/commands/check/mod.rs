//! `minvram check`: holds each case to its budget and its baseline, for CI.
//!
//! `job.rs` is the whole command, and `cases.rs` takes each case through it. `limit.rs` works out a
//! case's limit from its budget and its `Record` (`record.rs`) in the baseline file
//! (`baseline.rs`). `trials/` runs as few trials as it takes to reach a `Finding`, and `result.rs`
//! turns that into a verdict. `warnings.rs` words the warnings on a verdict, and `outputs/` writes
//! the verdicts in each format.

mod arguments;
mod baseline;
mod cases;
mod job;
mod limit;
mod outputs;
mod record;
mod result;
mod trials;
mod warnings;

pub use arguments::{Arguments, run};

use baseline::{Baseline, Key};
use limit::Limit;
use record::{Level, Record};
use result::{CheckResult, Finding, Verdict};
use warnings::CheckWarning;
