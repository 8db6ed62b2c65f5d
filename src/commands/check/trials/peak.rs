//! Holds a case's peak to its limit: one run with no cap, and a second before any bad news.

use super::Checker;
use crate::commands::check::{CaseLimit, Finding};
use crate::io::exit::Status;
use crate::judge::controls::require_a_free_peak;
use crate::judge::{JudgedTrial, Outcome, Purpose};
use crate::session::executor::{Stage, TrialSpec};
use crate::session::measure::require_a_whole_control;
use crate::trial::Evidence;
use crate::warnings::Warning;
use anyhow::{Result, bail};

impl Checker<'_> {
    /// Finds out whether the case's peak with no cap is within `limit`.
    pub fn check_peak(&mut self, limit: &CaseLimit) -> Result<Finding> {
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
            bail!(failure);
        }
        if is_over(&second) {
            self.find_owners(&second.evidence);
            let is_first_higher = first.evidence.fullest().peak > second.evidence.fullest().peak;
            let higher =
                if first.outcome == Outcome::Pass && is_first_higher { first } else { second };
            return Ok(Finding::PeakOver(self.decide_by(&higher.evidence)));
        }
        self.warnings.push(Warning::of_second_try(&first.evidence, None));
        self.peak_within(&second.evidence, limit)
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
        self.executor
            .run_alone(TrialSpec { records, ..TrialSpec::control(options, Purpose::Control) })
    }
}
