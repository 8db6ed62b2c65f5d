//! Holds a case's minimum to its limit. It runs one trial at the limit, and then, as needed, a
//! control, a second trial and a search.

use super::{Checker, fullest};
use crate::check::{CheckWarning, Finding, Limit};
use crate::executor::{JudgedTrial, MOST_SHORTAGES, Stage, TrialSpec};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::measure::{self, Shortfall};
use crate::search::Reason;
use crate::trial::{self, Counts, Evidence, Outcome};
use anyhow::{Result, bail};
use std::time::Duration;

impl Checker<'_> {
    /// Finds out whether the case passes within `limit`.
    pub fn check_minimum(&mut self, limit: &Limit) -> Result<Finding> {
        let options = self.executor.options();
        let cap = limit.cap().min(self.highest_cap()?);
        let is_within = |trial: &Evidence| fullest(trial).peak <= limit.mib;

        // A slowdown is counted from a control, so then that comes first.
        let early_control = options.max_slowdown.map(|_| self.control_if_it_fits()).transpose()?;
        let first = match &early_control {
            Some(Ok(control)) => self.run_against(control, cap, false)?,
            _ => self.run_without_a_control(cap, limit)?,
        };
        let has_passed = first.outcome == Outcome::Pass && is_within(&first.evidence);
        if has_passed
            && early_control.is_none()
            && self.needs_no_control(&first.evidence.counts, limit)
        {
            if first.evidence.counts.read_free_size && limit.record.is_none() {
                self.warnings.push(CheckWarning::ReadFreeSize);
            }
            return Ok(Finding::Within(self.decide_by(&first.evidence)));
        }

        let control = match early_control.map_or_else(|| self.control_if_it_fits(), Ok)? {
            Ok(control) => control,
            Err(no_room) => return self.decide_without_a_control(first, cap, limit, no_room),
        };
        self.require_kernels(&control, limit)?;
        let mut last = first.evidence;
        if trial::judge(&last, Some(&control.counts)) != Outcome::Pass {
            let second = self.run_against(&control, cap, true)?;
            if second.outcome != Outcome::Pass {
                let were_short = last.counts.was_short() && second.evidence.counts.was_short();
                return self.search_after_failures(control, cap, limit, were_short);
            }
            self.warnings.push(CheckWarning::FirstTrialFailed { cap, trial: Box::new(last) });
            last = second.evidence;
        }
        if !is_within(&last) {
            return self.search(control, false);
        }
        let may_know_its_cap =
            last.counts.read_free_size || !options.method.abilities().sees_refusals;
        let shortfall = Shortfall::of(&last.counts, &control.counts, may_know_its_cap);
        self.warnings.extend(shortfall.map(CheckWarning::DidLess));
        Ok(Finding::Within(self.decide_by(&last)))
    }

    /// Whether a pass with these `counts` plainly did its work on the GPU.
    fn needs_no_control(&self, counts: &Counts, limit: &Limit) -> bool {
        let method = self.executor.options().method;
        match limit.record {
            // A model on the CPU has nowhere to fall back to.
            _ if method.measures_host_memory() => true,
            Some(record) => record.control.was_matched_by(counts),
            None => {
                counts.refusals() == 0 && counts.launches > 0 && method.abilities().sees_refusals
            }
        }
    }

    /// Searches for the new minimum, after two failures under `cap` with a passing control between.
    /// If both `were_short` of memory, the case is over its limit even if the search fails.
    fn search_after_failures(
        &mut self,
        control: Evidence,
        cap: Mib,
        limit: &Limit,
        were_short: bool,
    ) -> Result<Finding> {
        let is_too_large = were_short && cap >= limit.mib;
        match self.search(control, were_short && limit.budget == Some(cap)) {
            Err(error)
                if is_too_large
                    && matches!(error.downcast_ref(), Some(Failure::Unmeasured(..))) =>
            {
                Ok(Finding::TooLarge(error.downcast()?))
            }
            other => other,
        }
    }

    /// Decides what it can where the card, `--max` or a neighbour leaves no room for a control.
    fn decide_without_a_control(
        &mut self,
        first: JudgedTrial,
        cap: Mib,
        limit: &Limit,
        no_room: Failure,
    ) -> Result<Finding> {
        let options = self.executor.options();
        let stayed_on_the_gpu = first.evidence.counts.launches_since_refusal > 0
            && options.max_slowdown.is_none()
            && options.method.abilities().sees_refusals;
        if first.outcome == Outcome::Pass
            && stayed_on_the_gpu
            && fullest(&first.evidence).peak <= limit.mib
        {
            self.warnings.push(CheckWarning::NoRoomForAControl);
            return Ok(Finding::Within(self.decide_by(&first.evidence)));
        }
        let has_run_out = |trial: &JudgedTrial| {
            trial.outcome != Outcome::Pass && trial.evidence.counts.was_short()
        };
        if cap >= limit.mib
            && has_run_out(&first)
            && has_run_out(&self.run_without_a_control(cap, limit)?)
        {
            return Ok(Finding::TooLarge(no_room));
        }
        bail!(no_room)
    }

    /// Runs the first control. The inner error says that there is no room for it.
    fn control_if_it_fits(&mut self) -> Result<Result<Evidence, Failure>> {
        let lacks_room = |error: &anyhow::Error| {
            matches!(
                error.downcast_ref().map(Failure::status),
                Some(Status::DoesNotFit | Status::CardBusy)
            )
        };
        match measure::first_control(&mut self.executor) {
            Err(error) if lacks_room(&error) => Ok(Err(error.downcast()?)),
            other => other.map(Ok),
        }
    }

    /// Runs a trial under `cap`, to be compared with `control`.
    fn run_against(
        &mut self,
        control: &Evidence,
        cap: Mib,
        is_a_recheck: bool,
    ) -> Result<JudgedTrial> {
        let (options, controls) = (self.executor.options(), std::slice::from_ref(control));
        self.run_capped(
            cap,
            TrialSpec::probe(options, controls, Reason::Confirm.at(cap), is_a_recheck),
        )
    }

    /// Runs a trial under `cap`, with a timeout from the baseline if there is one.
    fn run_without_a_control(&mut self, cap: Mib, limit: &Limit) -> Result<JudgedTrial> {
        let usual_time =
            limit.record.map(|record| Duration::from_secs(record.control.seconds.into()));
        self.run_capped(cap, TrialSpec::at_limit(self.executor.options(), cap, usual_time))
    }

    /// Runs `spec`, and again if the card ran out below its cap, since it then says nothing.
    fn run_capped(&mut self, cap: Mib, spec: TrialSpec) -> Result<JudgedTrial> {
        self.executor.begin(Stage::Limit)?;
        self.executor.show_cap(cap);
        let mut shortages = 0;
        loop {
            let mut trial = self.executor.run_alone(spec)?;
            let Some(shortage) = trial.shortage.take() else {
                return Ok(trial);
            };
            shortages += 1;
            if shortages == MOST_SHORTAGES {
                bail!(shortage);
            }
        }
    }
}
