//! `minvram check`: holds each case to its budget and its baseline, for CI.
//!
//! | file | job |
//! | --- | --- |
//! | `arguments.rs`, `job.rs` | the arguments, and the whole command |
//! | `case.rs` | takes one case from its limit to its verdict |
//! | `like.rs` | makes the card of `--like` a case's budget, and advises on one that is over it |
//! | `baseline.rs`, `record.rs` | the baseline's file, and one case's entry in it |
//! | `limit.rs` | gets a case's limit from the judge, and picks the cap to try |
//! | `trials/` | runs as few trials as it takes to reach a `Finding` |
//! | `result.rs` | turns that into a verdict and a message |
//! | `outputs/` | writes the verdicts in each format |

mod arguments;
mod baseline;
mod case;
mod job;
mod like;
mod limit;
mod outputs;
mod record;
mod result;
mod trials;
mod varying;

pub use arguments::{Arguments, run};

use baseline::{Baseline, Key};
use limit::CaseLimit;
use record::{Record, RecordedFigure};
use result::{CaseTrials, CheckResult, Finding};
