//! The steps that the trials for both metrics share.

use super::record::entry_of_search;
use crate::commands::check::{CaseLimit, Finding, RecordedFigure};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::judge::Reference;
use crate::judge::controls::require_a_free_peak;
use crate::recording::owners::Owners;
use crate::results::Summary;
use crate::scenario::Metric;
use crate::search::NeedSource;
use crate::session::executor::Executor;
use crate::session::measure::{self, Measurement, summary};
use crate::trial::Evidence;
use crate::warnings::Warning;
use anyhow::Result;
use itertools::Itertools;

/// One case's trials, while they run.
pub struct Checker<'a> {
    pub executor: Executor<'a>,
    pub warnings: Vec<Warning>,
    pub rows: Vec<Summary>,
    pub owners: Owners,
    /// How many trials have run out of memory under the limit.
    pub ran_out: usize,
}

impl Checker<'_> {
    /// Searches a case that has no limit, for the baseline. A peak that is to be gated must be that
    /// of a run with no cap.
    pub fn measure_afresh(&mut self) -> Result<Finding> {
        let (controls, options) =
            (measure::first_controls(&mut self.executor)?, self.executor.options());
        if options.metric == Metric::Peak {
            require_a_free_peak(&controls[0], options)?;
        }
        self.search(controls, |_| false)
    }

    /// Fails if `control` launched no kernel and the baseline's run did, and warns if there is no
    /// baseline. A program that has left the GPU for good fits any limit.
    pub fn require_kernels(
        &mut self,
        control: &Evidence,
        limit: &CaseLimit,
    ) -> Result<(), Failure> {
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
            None => self.warnings.push(Warning::NoKernels),
        }
        Ok(())
    }

    /// The highest cap that can be tried on the first GPU.
    pub fn highest_cap(&mut self) -> Result<Mib> {
        self.executor.highest_cap(self.executor.prepared().machine.cards.first())
    }

    /// Finds the minimum as `find` would, starting from the first `controls`. `failed_at_budget`
    /// says whether the earlier failures under the budget stand, given all the controls that the
    /// search ran.
    pub fn search(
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
        self.warnings.extend(warnings);
        Ok(Finding::Searched {
            record: entry_of_search(
                &measurements,
                &self.rows,
                &self.owners,
                self.executor.options(),
            )?
            .into(),
            ran_out: self.ran_out,
            refused: refused_under_caps(&measurements),
            failed_at_budget: failed_at_budget(&measurements[0].reference),
        })
    }

    /// Keeps the owners on `run`'s fullest GPU, if it left a recording.
    pub fn find_owners(&mut self, run: &Evidence) {
        if let Some((path, gpu)) = self.executor.recording_of(run).zip(run.fullest().gpu_index) {
            self.owners = Owners::read(&path, gpu);
        }
    }

    /// Takes `run` as the answer, with no search: keeps its rows and warnings, and returns its
    /// peak.
    pub fn decide_by(&mut self, run: &Evidence) -> RecordedFigure {
        self.rows = run
            .usages
            .iter()
            .map(|usage| summary::of_one_run(&self.executor, run, usage))
            .collect();
        self.warnings.extend(self.executor.part.map(Warning::OnlyAPart));
        self.warnings.extend(Warning::of_one_run(run));
        let usage = run.fullest();
        RecordedFigure::new(usage.peak, usage.parts)
    }
}

/// The least that each failed run needed on the neediest GPU, if its samples were taken under caps.
fn refused_under_caps(measurements: &[Measurement]) -> Option<Vec<Mib>> {
    let neediest = Measurement::neediest(measurements)?;
    let variation = neediest.answer.variation.as_ref().filter(|it| it.source == NeedSource::Cap)?;
    Some(variation.refused.iter().map(|&mib| neediest.whole_process(mib)).collect())
}
