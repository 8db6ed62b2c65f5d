//! Holds a case's peak to its limit. It takes one run with no cap, a second to confirm any failure, and
//! samples if the peak varies.

use super::Checker;
use crate::commands::check::{CaseLimit, Finding};
use crate::io::exit::Status;
use crate::judge::controls::require_a_free_peak;
use crate::judge::variation::samples_for_a_verdict;
use crate::judge::{JudgedTrial, Outcome, Purpose};
use crate::search::Needs;
use crate::session::beyond;
use crate::session::executor::{Stage, TrialSpec};
use crate::session::measure::require_a_whole_control;
use crate::trial::Evidence;
use crate::warnings::Warning;
use anyhow::{Context, Result, bail};

impl Checker<'_> {
    /// Finds out whether the case's peak with no cap is within `limit`.
    pub fn check_peak(&mut self, limit: &CaseLimit) -> Result<Finding> {
        if limit.takes_samples {
            return self.sample_peaks(Vec::new(), limit);
        }
        let first = self.run_uncapped(false)?;
        let is_over = |run: &JudgedTrial| run.evidence.fullest().peak > limit.mib;
        if !is_over(&first) && require_a_whole_control(&first, &self.executor).is_ok() {
            return self.peak_within(&first.evidence, limit);
        }
        let second = self.run_uncapped(true)?;
        if let Err(failure) = require_a_whole_control(&second, &self.executor) {
            let room = self.highest_cap()?;
            let has_outgrown = |run: &JudgedTrial| {
                let was_squeezed =
                    run.evidence.had_neighbour && run.evidence.counts.driver_refusals > 0;
                run.evidence.counts.was_short()
                    && (is_over(run) || (room >= limit.mib && !was_squeezed))
            };
            if failure.status() == Status::DoesNotFit
                && has_outgrown(&first)
                && has_outgrown(&second)
            {
                return Ok(Finding::TooLarge(failure));
            }
            if failure.status() != Status::StillRising || !is_over(&second) {
                bail!(failure);
            }
        }
        if is_over(&second) {
            self.find_owners(&second.evidence);
            let is_first_higher = first.evidence.fullest().peak > second.evidence.fullest().peak;
            let higher =
                if first.outcome == Outcome::Pass && is_first_higher { first } else { second };
            return Ok(Finding::PeakOver(self.decide_by(&higher.evidence)));
        }
        // A first run may differ because it filled a cache on disk. A third shows if all runs differ.
        if first.outcome == Outcome::Pass {
            let third = self.run_whole()?;
            if third.fullest().peak != second.evidence.fullest().peak {
                return self.sample_peaks(vec![first.evidence, second.evidence, third], limit);
            }
        }
        self.warnings.push(Warning::of_second_try(&first.evidence, None));
        self.peak_within(&second.evidence, limit)
    }

    /// Takes samples of a peak that varies, to add to these `runs`.
    fn sample_peaks(&mut self, mut runs: Vec<Evidence>, limit: &CaseLimit) -> Result<Finding> {
        let options = self.executor.options();
        while runs.len() < samples_for_a_verdict(options) {
            runs.push(self.run_whole()?);
        }
        runs.iter().try_for_each(|run| require_a_free_peak(run, options))?;
        let highest = runs.iter().max_by_key(|run| run.fullest().peak).context("nothing ran")?;
        self.require_kernels(highest, limit)?;
        let peaks = runs.iter().map(|run| run.fullest().peak);
        let peaks =
            Needs::of(peaks.chain(self.executor.offer().outgrown())).context("nothing ran")?;
        Ok(Finding::Peaks { highest: self.decide_by(highest), peaks })
    }

    fn run_whole(&mut self) -> Result<Evidence> {
        let run = self.run_uncapped(false)?;
        require_a_whole_control(&run, &self.executor)?;
        Ok(run.evidence)
    }

    /// Accepts a `control` whose peak is within the limit, unless something may have held it down.
    fn peak_within(&mut self, control: &Evidence, limit: &CaseLimit) -> Result<Finding> {
        require_a_free_peak(control, self.executor.options())?;
        self.require_kernels(control, limit)?;
        Ok(Finding::Within(self.decide_by(control)))
    }

    fn run_uncapped(&mut self, is_recorded: bool) -> Result<JudgedTrial> {
        self.executor.begin(Stage::Limit)?;
        let options = self.executor.options();
        let records = TrialSpec::usual_recording(options).filter(|_| is_recorded);
        let spec = TrialSpec { records, ..TrialSpec::control(options, Purpose::Control) };
        beyond::run_control(&mut self.executor, spec)
    }
}
