//! Stands an estimate in for a case's trials.

use crate::commands::check::{CaseTrials, Finding, Record, RecordedFigure};
use crate::judge::RecordedWork;
use crate::recording::owners::{MemoryKind, Owners};
use crate::results::Folder;
use crate::session::PreparedCase;
use crate::session::estimate::{self, Estimate};
use crate::session::executor::Cost;
use crate::trial::PeakParts;
use anyhow::Result;
use std::time::Duration;

/// Estimates a case. One that fails is a result; an error ends the whole run.
pub fn estimate_case(prepared: &PreparedCase, folder: &mut Folder) -> Result<CaseTrials> {
    let (row, finding, warnings, owners) = match estimate::estimate(prepared, None, folder)? {
        Ok(estimate) => {
            let owners = Owners::of(&estimate.run, Some(&estimate.breakdown), None);
            let record = Box::new(entry_of(&estimate, &owners));
            let has_no_ceiling = estimate.row.recommended_mib.is_none();
            let warnings = estimate.all_warnings();
            (estimate.row, Ok(Finding::Estimated { record, has_no_ceiling }), warnings, owners)
        }
        Err(none) => (none.row, Err(none.failure), Vec::new(), Owners::default()),
    };
    let cost =
        Cost { trials: row.trials, time: Duration::from_secs_f64(row.wall_s), most_copies: 1 };
    Ok(CaseTrials { finding, warnings, rows: vec![row], cost, owners })
}

/// The baseline's entry for `estimate`.
fn entry_of(Estimate { row, breakdown, .. }: &Estimate, owners: &Owners) -> Record {
    let [context, implicit] =
        [MemoryKind::Context, MemoryKind::Kernels].map(|kind| breakdown.mib(|it| it.kind == kind));
    let figure = |mib: Option<u64>| {
        let mib = mib.unwrap_or_default();
        let allocations = mib.saturating_sub(context + implicit);
        RecordedFigure::new(mib, Some(PeakParts { context, implicit, allocations }))
    };
    Record {
        minimum: figure(row.minimum_mib),
        peak: figure(row.peak_mib),
        first_run_mib: None,
        framework_mib: None,
        windows: Vec::new(),
        needs: None,
        peaks: None,
        part: None,
        control: RecordedWork {
            gpus: 1,
            seconds: row.wall_s.ceil() as u32,
            ..RecordedWork::default()
        },
        driver: String::new(),
        runtime: None,
        minimum_owners: owners.at_minimum.clone(),
        peak_owners: Vec::new(),
    }
}
