//! The trials of `check`: one where a case fits, and otherwise as many as it takes to be sure.
//!
//! `minimum.rs` and `peak.rs` decide what to run for each metric. `checker.rs` has their shared
//! steps, and `record.rs` makes a baseline's entry of a search. `estimated.rs` does it all with no GPU.

mod checker;
mod estimated;
mod minimum;
mod peak;
mod record;
#[cfg(test)]
mod tests;

use super::{CaseLimit, CaseTrials, Finding};
use crate::io::exit::Status;
use crate::recording::owners::Owners;
use crate::scenario::Metric;
use crate::session::executor::Executor;
use crate::session::measure::summary;
use anyhow::Result;
use checker::Checker;
pub use estimated::estimate_case;

/// Tries a case against its `limit`, or searches it if there is none. A case that fails is a
/// result; an error ends the whole run.
pub fn try_case(executor: Executor, limit: Option<&CaseLimit>) -> Result<CaseTrials> {
    let mut checker = Checker {
        executor,
        warnings: Vec::new(),
        rows: Vec::new(),
        owners: Owners::default(),
        ran_out: 0,
    };
    let finding = match limit {
        Some(limit) if limit.metric == Metric::Peak => checker.check_peak(limit),
        Some(limit) => checker.check_minimum(limit),
        None => checker.measure_afresh(),
    };
    let Checker { mut executor, warnings, mut rows, owners, .. } = checker;
    let finding = executor.finish(finding)?;
    if rows.is_empty() {
        let status = match &finding {
            Err(failure) | Ok(Finding::TooLarge(failure)) => failure.status(),
            Ok(_) => Status::Error,
        };
        rows.push(summary::of_run(&executor, executor.card(), status));
    }
    Ok(CaseTrials { finding, warnings, rows, cost: executor.cost(), owners })
}
