//! The trials of `check`: one where a case fits, and otherwise as many as it takes to be sure.
//!
//! `minimum.rs` and `peak.rs` decide what to run for each metric. This file has their shared steps.

mod minimum;
mod peak;
mod record;
#[cfg(test)]
mod tests;

use super::{CheckWarning, Finding, Level, Limit};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::judge::Reference;
use crate::recording::owners::Owners;
use crate::results::Summary;
use crate::scenario::Metric;
use crate::session::executor::{Cost, Executor};
use crate::session::measure::{self, Measurement, Warning, summary};
use crate::trial::Evidence;
use anyhow::Result;
use itertools::Itertools;

/// What one case's trials came to.
pub struct Tried {
    pub finding: Result<Finding, Failure>,
    pub warnings: Vec<CheckWarning>,
    /// Its rows of `summary.csv`: one for each GPU that it used, and at least one.
    pub rows: Vec<Summary>,
    pub cost: Cost,
    /// Who held its memory, if a run was recorded.
    pub owners: Owners,
}

/// One case's trials, while they run.
struct Checker<'a> {
    executor: Executor<'a>,
    warnings: Vec<CheckWarning>,
    rows: Vec<Summary>,
    owners: Owners,
}

/// Tries a case against its `limit`, or searches it if there is none. A case that fails is a
/// result; an error ends the whole run.
pub fn try_case(executor: Executor, limit: Option<&Limit>) -> Result<Tried> {
    let mut checker =
        Checker { executor, warnings: Vec::new(), rows: Vec::new(), owners: Owners::default() };
    let finding = match limit {
        Some(limit) if limit.metric == Metric::Peak => checker.check_peak(limit),
        Some(limit) => checker.check_minimum(limit),
        None => checker.measure_afresh(),
    };
    let Checker { mut executor, warnings, mut rows, owners } = checker;
    let finding = executor.finish(finding)?;
    if rows.is_empty() {
        let status = match &finding {
            Err(failure) | Ok(Finding::TooLarge(failure)) => failure.status(),
            Ok(_) => Status::Error,
        };
        rows.push(summary::of_run(&executor, executor.card(), status));
    }
    Ok(Tried { finding, warnings, rows, cost: executor.cost(), owners })
}

impl Checker<'_> {
    /// Searches a case that has no limit, for the baseline. A peak that is to be gated must be that
    /// of a run with no cap.
    fn measure_afresh(&mut self) -> Result<Finding> {
        let (controls, options) =
            (measure::first_controls(&mut self.executor)?, self.executor.options());
        if options.metric == Metric::Peak {
            peak::require_a_free_peak(&controls[0], options)?;
        }
        self.search(controls, |_| false)
    }

    /// Fails if `control` launched no kernel and the baseline's run did, and warns if there is no
    /// baseline. A program that has left the GPU for good fits any limit.
    fn require_kernels(&mut self, control: &Evidence, limit: &Limit) -> Result<(), Failure> {
        match limit.record.map(|record| record.control.launches) {
            _ if control.counts.launches > 0 || control.is_partial || control.counts.gpus == 0 => {}
            Some(0) => {}
            Some(launches) => {
                return Err(Status::NoGpuUse.because(format!(
                    "it launched no kernel even with no cap, and the baseline's run launched \
                     {launches}. It may run on the CPU now. If that is meant, record it with \
                     --update"
                )));
            }
            None => self.warnings.push(CheckWarning::NoKernels),
        }
        Ok(())
    }

    /// The highest cap that can be tried on the first GPU.
    fn highest_cap(&mut self) -> Result<Mib> {
        self.executor.highest_cap(self.executor.prepared().machine.cards.first())
    }

    /// Finds the minimum as `find` would, from the first `controls`. `failed_at_budget` is asked
    /// once all the controls have run.
    fn search(
        &mut self,
        controls: Vec<Evidence>,
        failed_at_budget: impl Fn(&Reference) -> bool,
    ) -> Result<Finding> {
        self.find_owners(&controls[0]);
        let measurements = measure::measure_from(&mut self.executor, controls)?;
        self.rows =
            measurements.iter().map(|each| summary::of_answer(&self.executor, each)).collect();
        // A warning that would read the same for several GPUs is given once.
        let warnings =
            measurements.iter().flat_map(Measurement::warnings).unique_by(Warning::to_string);
        self.warnings.extend(warnings.map(CheckWarning::Measured));
        Ok(Finding::Searched {
            record: record::record(
                &measurements,
                &self.rows,
                &self.owners,
                self.executor.options(),
            )?
            .into(),
            failed_at_budget: failed_at_budget(&measurements[0].reference),
        })
    }

    /// Keeps the owners on `run`'s fullest GPU, if it left a recording.
    fn find_owners(&mut self, run: &Evidence) {
        if let Some((path, gpu)) = self.executor.recording_of(run).zip(run.fullest().gpu_index) {
            self.owners = Owners::read(&path, gpu);
        }
    }

    /// Lets `run` decide, with no search: keeps its rows and warnings, and returns its peak.
    fn decide_by(&mut self, run: &Evidence) -> Level {
        self.rows = run
            .usages
            .iter()
            .map(|usage| summary::of_one_run(&self.executor, run, usage))
            .collect();
        self.warnings.extend(Warning::of_one_run(run).map(CheckWarning::Measured));
        let usage = run.fullest();
        Level::new(usage.peak, usage.parts)
    }
}
