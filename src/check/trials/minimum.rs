//! Holds a case's minimum to its limit. It runs one trial at the limit, and then, as needed, a
//! control, a second trial and a search.

use super::{Checker, fullest};
use crate::check::{CheckWarning, Finding, Limit};
use crate::executor::{JudgedTrial, MOST_SHORTAGES, Purpose, Stage, TrialSpec};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::measure::{self, Shortfall, Warning};
use crate::search::Reason;
use crate::trial::{self, Evidence, Flaw, Outcome, Reference, Standard};
use anyhow::{Result, bail};
use std::time::Duration;

impl Checker<'_> {
    /// Finds out whether the case passes within `limit`.
    pub fn check_minimum(&mut self, limit: &Limit) -> Result<Finding> {
        let options = self.executor.options();
        let cap = limit.cap().min(self.highest_cap()?);
        let is_within = |trial: &Evidence| fullest(trial).peak <= limit.mib;

        let early_controls = options
            .is_timed_against_a_control()
            .then(|| self.controls_if_they_fit())
            .transpose()?;
        let first = match &early_controls {
            Some(Ok(controls)) => self.run_against(controls, cap, false)?,
            _ => self.run_without_a_control(cap, limit)?,
        };
        let has_passed = first.outcome == Outcome::Pass && is_within(&first.evidence);
        if has_passed && early_controls.is_none() && self.needs_no_control(&first.evidence, limit) {
            self.warn_of_a_new_refusal(&first.evidence, limit);
            return Ok(Finding::Within(self.decide_by(&first.evidence)));
        }

        let mut controls = match early_controls.map_or_else(|| self.controls_if_they_fit(), Ok)? {
            Ok(controls) => controls,
            Err(no_room) => return self.decide_without_a_control(first, cap, limit, no_room),
        };
        self.require_kernels(&controls[0], limit)?;
        let mut last = first.evidence;
        let mut has_run_out = false;
        if self.judge(&last, &mut controls)?.0 != Outcome::Pass {
            let second = self.run_against(&controls, cap, true)?.evidence;
            let (outcome, flaw) = self.judge(&second, &mut controls)?;
            if outcome != Outcome::Pass {
                let flaw = flaw.filter(|_| second.has_succeeded());
                return self.search_after_failures(controls, cap, limit, [&last, &second], flaw);
            }
            has_run_out = last.counts.was_short();
            self.warnings.push(CheckWarning::FirstTrialFailed { cap, trial: Box::new(last) });
            last = second;
        }
        if !is_within(&last) {
            return self.search(controls, |_| false);
        }
        let began_with_a_control = options.is_timed_against_a_control();
        if (has_run_out || began_with_a_control)
            && let Some(first) = self.first_run_over(limit, &mut controls, has_run_out)?
        {
            let later = self.decide_by(&last).mib;
            self.warnings.retain(|it| !matches!(it, CheckWarning::FirstTrialFailed { .. }));
            self.warnings.push(CheckWarning::Measured(Warning::FirstRun { first, later }));
            return Ok(Finding::FirstRun { first, later });
        }
        let may_know_its_cap =
            last.counts.read_free_size || !options.method.abilities().sees_refusals;
        let reference = Reference::of(&controls);
        let shortfall = Shortfall::of(&last.counts, &reference.counts, may_know_its_cap);
        self.warnings.extend(shortfall.map(CheckWarning::DidLess));
        if shortfall.is_none() {
            self.warn_of_a_new_refusal(&last, limit);
        }
        self.warnings.extend(Warning::of_traffic(&last, &reference).map(CheckWarning::Measured));
        Ok(Finding::Within(self.decide_by(&last)))
    }

    /// Judges `trial` by `controls`, and adds to them until other traffic cannot be their spread.
    fn judge(
        &mut self,
        trial: &Evidence,
        controls: &mut Vec<Evidence>,
    ) -> Result<(Outcome, Option<Flaw>)> {
        let options = self.executor.options();
        loop {
            let (outcome, flaw) = trial::judge(trial, &Standard::new(options, controls));
            let difference = flaw.as_ref().and_then(Flaw::difference);
            if difference.is_none_or(|each| Reference::of(controls).is_enough_for(each)) {
                return Ok((outcome, flaw));
            }
            controls.push(self.run_another_control()?);
        }
    }

    fn run_another_control(&mut self) -> Result<Evidence> {
        let spec = TrialSpec::control(self.executor.options(), Purpose::Control);
        let control = self.executor.run_alone(spec)?;
        measure::require_usable_control(&control, &self.executor)?;
        Ok(control.evidence)
    }

    /// The peak of the first of `controls`, if it went over `limit` and later ones need less. It may
    /// have filled a cache on disk, without which no trial would have passed. If a trial before it
    /// `has_run_out` of memory, any drop shows that.
    fn first_run_over(
        &mut self,
        limit: &Limit,
        controls: &mut Vec<Evidence>,
        has_run_out: bool,
    ) -> Result<Option<Mib>> {
        let first = fullest(&controls[0]).peak;
        if first <= limit.mib {
            return Ok(None);
        }
        if controls.len() == 1 {
            controls.push(self.run_another_control()?);
        }
        let has_dropped = controls[1..].iter().all(|later| fullest(later).peak < first);
        let is_apart = (has_run_out && has_dropped) || measure::first_run(controls).is_some();
        Ok(is_apart.then_some(first))
    }

    /// Warns if `pass` did without memory that it was refused, more often than the baseline's run.
    fn warn_of_a_new_refusal(&mut self, pass: &Evidence, limit: &Limit) {
        let usual = limit.record.map_or(0, |record| record.control.refusals);
        if pass.counts.traffic_before_setback.is_some() && pass.counts.refusals() > usual {
            self.warnings.push(CheckWarning::DidWithout);
        }
    }

    /// Whether `pass` plainly did the whole job on the GPU.
    fn needs_no_control(&self, pass: &Evidence, limit: &Limit) -> bool {
        let (options, counts) = (self.executor.options(), &pass.counts);
        let sees_refusals = options.method.abilities().sees_refusals;
        let has_felt_its_cap = counts.read_free_size || counts.refusals() > 0 || !sees_refusals;
        let has_figures = options.measure.iter().all(|it| pass.figures.get(&it.name).is_some());
        match limit.record {
            _ if pass.had_idle_load || !has_figures => false,
            // A model on the CPU has nowhere to fall back to.
            _ if options.method.measures_host_memory() => true,
            Some(record) => {
                let has_usual_traffic = match record.control.has_traffic(counts.traffic) {
                    None => !has_felt_its_cap,
                    // A program can also go by the card's total, which every program reads.
                    Some(false) => !has_felt_its_cap && fullest(pass).peak >= record.peak.mib,
                    Some(true) => counts.size_reads <= record.control.size_reads.unwrap_or(0),
                };
                record.control.was_matched_by(counts)
                    && (has_usual_traffic || options.allow_partial)
            }
            None => {
                let may_adapt = counts.read_free_size && !options.allow_partial;
                counts.refusals() == 0 && counts.launches > 0 && sees_refusals && !may_adapt
            }
        }
    }

    /// Searches for the new minimum, after two failures under `cap` with a passing control between.
    /// If both ran out of memory, or did a part of the job, the case is over its limit even if the
    /// search fails. `flaw` is that of the second, if it exited 0.
    fn search_after_failures(
        &mut self,
        controls: Vec<Evidence>,
        cap: Mib,
        limit: &Limit,
        failures: [&Evidence; 2],
        flaw: Option<Flaw>,
    ) -> Result<Finding> {
        let were_short = failures.iter().all(|failure| failure.counts.was_short());
        let was_partial = flaw.as_ref().and_then(Flaw::difference).is_some();
        let is_too_large = (were_short || was_partial) && cap >= limit.mib;
        // The search runs more controls, which may show that such traffic is usual after all.
        let failed_at_budget = |usual: &Reference| {
            let is_partial = was_partial && usual.change_of_job(failures[1]).is_some();
            (were_short || is_partial) && limit.budget == Some(cap)
        };
        self.warnings.extend(flaw.map(|flaw| CheckWarning::Degraded { cap, flaw }));
        match self.search(controls, failed_at_budget) {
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
            && !options.is_timed_against_a_control()
            && !first.evidence.had_idle_load
            && options.method.abilities().sees_refusals;
        let traffic = first.evidence.counts.traffic;
        let has_other_traffic =
            limit.record.is_some_and(|record| record.control.has_traffic(traffic) == Some(false));
        if first.outcome == Outcome::Pass
            && (!has_other_traffic || options.allow_partial)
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
    fn controls_if_they_fit(&mut self) -> Result<Result<Vec<Evidence>, Failure>> {
        let lacks_room = |error: &anyhow::Error| {
            matches!(
                error.downcast_ref().map(Failure::status),
                Some(Status::DoesNotFit | Status::CardBusy)
            )
        };
        match measure::first_controls(&mut self.executor) {
            Err(error) if lacks_room(&error) => Ok(Err(error.downcast()?)),
            other => other.map(Ok),
        }
    }

    /// Runs a trial under `cap`, to be compared with `controls`.
    fn run_against(
        &mut self,
        controls: &[Evidence],
        cap: Mib,
        is_a_recheck: bool,
    ) -> Result<JudgedTrial> {
        let options = self.executor.options();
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
            let mut trial = self.executor.run_alone(spec.clone())?;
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
