//! Holds a case's minimum to its limit: one trial there, then a control, a second trial and a search as needed.

use super::{Gate, fullest};
use crate::cap::Method;
use crate::gate::{Finding, Limit};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::measure::recorder::{Job, Stage};
use crate::measure::rounds::{self, MOST_SHORTAGES};
use crate::measure::verdict::{Purpose, Recorded};
use crate::measure::warnings;
use crate::search::Reason;
use crate::trial::{self, Evidence, Outcome};
use anyhow::{Result, bail};
use std::time::Duration;

/// For a first trial of which nothing is known. If it is too short, a control follows, and then a longer one.
const BLIND_TIMEOUT: Duration = Duration::from_secs(600);

impl Gate<'_, '_> {
    pub fn minimum(&mut self, limit: &Limit) -> Result<Finding> {
        let options = &self.recorder.subject.case.options;
        let cap = limit.cap().min(self.highest_cap());
        // A slowdown is counted from a control.
        let early = options.max_slowdown.map(|_| self.control_if_it_fits()).transpose()?;
        let first = self.trial(cap, limit, early.as_ref().and_then(|early| early.as_ref().ok()), false)?;
        let is_within = |trial: &Evidence| fullest(trial).peak <= limit.mib;
        if first.outcome == Outcome::Pass && early.is_none() && is_within(&first.evidence) {
            let counts = &first.evidence.counts;
            let is_cleared = match limit.record {
                Some(record) => record.control.speaks_for(counts),
                None => counts.refusals() == 0 && counts.launches > 0 && options.method != Method::Fraction,
            };
            // A model on the CPU has nowhere to fall back to.
            if is_cleared || options.method == Method::Heap {
                if counts.read_free_size && limit.record.is_none() {
                    self.warnings.push(
                        "it asked how much memory is free, so it may do less under a limit. With a baseline, its \
                         work is held against a recorded run's."
                            .into(),
                    );
                }
                return Ok(Finding::Within(self.report(&first.evidence)));
            }
        }
        let control = match early.map_or_else(|| self.control_if_it_fits(), Ok)? {
            Ok(control) => control,
            Err(no_room) => return self.without_a_control(first, cap, limit, no_room),
        };
        self.look_for_kernels(&control, limit)?;

        let mut last = first.evidence;
        let was_short_at_first = last.counts.was_short();
        if trial::judge(&last, Some(&control.counts)) != Outcome::Pass {
            let second = self.trial(cap, limit, Some(&control), true)?;
            if second.outcome != Outcome::Pass {
                return self.explain(
                    control,
                    cap,
                    limit,
                    was_short_at_first && second.evidence.counts.was_short(),
                );
            }
            let cause = if was_short_at_first { "was short of memory" } else { "was refused nothing" };
            self.warnings.push(format!(
                "a first trial under {cap} MiB did not pass: it {cause}, and {}. A second one passed.",
                last.how_it_ended()
            ));
            last = second.evidence;
        }
        if !is_within(&last) {
            return self.search(control, false);
        }
        self.warnings.extend(warnings::against_control(&last, &control, options.method));
        Ok(Finding::Within(self.report(&last)))
    }

    /// After two failures under `cap`, with a control that passed between them.
    fn explain(&mut self, control: Evidence, cap: Mib, limit: &Limit, were_short: bool) -> Result<Finding> {
        let is_too_large = were_short && cap >= limit.mib;
        match self.search(control, were_short && limit.budget == Some(cap)) {
            Err(error) if is_too_large && matches!(error.downcast_ref(), Some(Failure::Unmeasured(..))) => {
                Ok(Finding::TooLarge(error.downcast()?))
            }
            other => other,
        }
    }

    /// The card, `--max` or a neighbour leaves no room for a run with no cap.
    fn without_a_control(
        &mut self,
        first: Recorded,
        cap: Mib,
        limit: &Limit,
        no_room: Failure,
    ) -> Result<Finding> {
        let (counts, options) = (&first.evidence.counts, &self.recorder.subject.case.options);
        let needs_no_control = counts.launches_since_refusal > 0
            && options.max_slowdown.is_none()
            && options.method != Method::Fraction
            && fullest(&first.evidence).peak <= limit.mib;
        if first.outcome == Outcome::Pass && needs_no_control {
            self.warnings
                .push("there was no room for a control, but it went on using the GPU to its end.".into());
            return Ok(Finding::Within(self.report(&first.evidence)));
        }
        let has_run_out =
            |trial: &Recorded| trial.outcome != Outcome::Pass && trial.evidence.counts.was_short();
        if cap >= limit.mib && has_run_out(&first) && has_run_out(&self.trial(cap, limit, None, false)?) {
            return Ok(Finding::TooLarge(no_room));
        }
        bail!(no_room)
    }

    fn control_if_it_fits(&mut self) -> Result<Result<Evidence, Failure>> {
        let lacks_room = |error: &anyhow::Error| {
            matches!(error.downcast_ref().map(Failure::status), Some(Status::DoesNotFit | Status::CardBusy))
        };
        match self.control() {
            Err(error) if lacks_room(&error) => Ok(Err(error.downcast()?)),
            other => other.map(Ok),
        }
    }

    /// One that the real driver refused says nothing about its cap, and is run again.
    fn trial(
        &mut self,
        cap: Mib,
        limit: &Limit,
        control: Option<&Evidence>,
        is_again: bool,
    ) -> Result<Recorded> {
        let options = &self.recorder.subject.case.options;
        let job = match control {
            Some(control) => {
                rounds::probe(options, std::slice::from_ref(control), Reason::Confirm.at(cap), is_again)
            }
            None => {
                let recorded = limit.record.map(|record| Duration::from_secs(record.control.seconds.into()));
                let timeout =
                    options.timeout.or(recorded.map(rounds::usual_timeout)).unwrap_or(BLIND_TIMEOUT);
                Job { purpose: Purpose::Limit(cap), timeout, too_slow_after: None }
            }
        };
        self.recorder.begin(Stage::Limit)?;
        self.recorder.progress.trial_starts(cap);
        let mut shortages = 0;
        loop {
            let mut trial = self.recorder.run_alone(&mut *self.capper, job)?;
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
