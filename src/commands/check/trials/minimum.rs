//! Holds a case's minimum to its limit. It runs one trial at the limit, then what the judge asks
//! for, and a search if the case has not passed.

use super::Checker;
use crate::commands::check::{CaseLimit, Finding};
use crate::io::exit::{self, Failure};
use crate::io::size::Mib;
use crate::judge::controls::has_warmed_up;
use crate::judge::{CapTrials, FailedControl, JudgedTrial, NextRun, Purpose, Question, Reference};
use crate::search::Reason;
use crate::session::beyond;
use crate::session::executor::{Stage, TrialSpec};
use crate::session::measure;
use crate::trial::Evidence;
use crate::warnings::Warning;
use anyhow::{Context, Result, bail};
use std::time::Duration;

impl Checker<'_> {
    /// Finds out whether the case passes within `limit`.
    pub fn check_minimum(&mut self, limit: &CaseLimit) -> Result<Finding> {
        let options = self.executor.options();
        // A case whose baseline is too large for this card would only run out of memory here.
        if limit.record.map(|record| record.minimum.mib) > Some(self.highest_cap()?) {
            beyond::offer_if_there_is_room(&mut self.executor, limit.cap())?;
        }
        if limit.takes_samples {
            let controls = measure::first_controls(&mut self.executor)?;
            self.require_kernels(&controls[0], limit)?;
            return self.search(controls, |_| false);
        }
        let cap = limit.cap().min(self.highest_cap()?);
        let mut trials = CapTrials::new(options, Question::Limit);
        // Under `--for`, it is the control that shows how far a trial must get.
        if options.is_timed_against_a_control() || options.r#for.is_some() {
            self.add_control(&mut trials, limit)?;
        }
        loop {
            self.add_probe(&mut trials, cap, limit)?;
            if let Some(pass) = self.pass_that_needs_no_control(&trials, limit) {
                self.warn_of_a_second_try(&trials, cap);
                return Ok(Finding::Within(self.decide_by(pass)));
            }
            if !trials.has_had_a_control() {
                self.add_control(&mut trials, limit)?;
            }
            while trials.next_step()? == Some(NextRun::Control) {
                self.add_control(&mut trials, limit)?;
            }
            match trials.next_step()? {
                Some(_) => {}
                None if trials.has_passed() => return self.after_a_pass(trials, cap, limit),
                None => return self.after_two_failures(trials, cap, limit),
            }
        }
    }

    /// The last trial, if it passed within `limit` and the judge takes it with no control.
    fn pass_that_needs_no_control<'t>(
        &self,
        trials: &'t CapTrials,
        limit: &CaseLimit,
    ) -> Option<&'t Evidence> {
        let (options, pass) = (self.executor.options(), &trials.probes.last()?.evidence);
        // Only a control can say that a `--measure` never matches.
        let has_figures = options.measure.iter().all(|it| pass.figures.get(&it.name).is_some());
        let is_recorded =
            limit.record.is_some_and(|it| it.control.vouches_for(pass, it.peak.mib, options));
        let is_sure = is_recorded || matches!(trials.next_step(), Ok(None));
        let has_no_control = trials.controls.is_empty() && !options.is_timed_against_a_control();
        let is_within = trials.has_passed() && pass.fullest().peak <= limit.mib;
        (has_no_control && is_within && has_figures && is_sure).then_some(pass)
    }

    /// Concludes a case whose last trial has passed against its controls.
    fn after_a_pass(
        &mut self,
        mut trials: CapTrials,
        cap: Mib,
        limit: &CaseLimit,
    ) -> Result<Finding> {
        let pass = trials.probes.last().context("nothing was tried")?.evidence.clone();
        if trials.controls.is_empty() {
            bail!(trials.failed_controls.pop().context("no control was run")?.failure);
        }
        let varies = trials.varies() || self.executor.offer().outgrown().is_some();
        if pass.fullest().peak > limit.mib || varies {
            return self.search(trials.controls, |_| false);
        }
        let has_run_out = trials.failures().any(|failure| failure.evidence.counts.was_short());
        let options = self.executor.options();
        if (has_run_out || options.is_timed_against_a_control())
            && let Some(first) = self.first_run_over(limit, &mut trials, has_run_out)?
        {
            let later = self.decide_by(&pass).mib;
            self.warnings.push(Warning::FirstRun { first, later });
            return Ok(Finding::FirstRun { first, later });
        }
        self.warn_of_a_second_try(&trials, cap);
        // It ran out of memory, and then passed under the same cap, so its need may vary.
        if trials.lacked_memory().is_some() {
            return self.search(trials.controls, |_| false);
        }
        let reference = Reference::of(&trials.controls);
        let partial = Warning::of_partial_job(&pass, &reference).filter(|_| options.allow_partial);
        let warnings = partial.or(Warning::of_launches(&pass, &reference));
        self.warnings.extend(warnings);
        Ok(Finding::Within(self.decide_by(&pass)))
    }

    fn warn_of_a_second_try(&mut self, trials: &CapTrials, cap: Mib) {
        let first = trials.failures().next();
        self.warnings.extend(first.map(|it| Warning::of_second_try(&it.evidence, Some(cap))));
    }

    /// The peak of the first control, if it went over `limit` and later ones need less. It may have
    /// filled a cache on disk, without which no trial would have passed.
    fn first_run_over(
        &mut self,
        limit: &CaseLimit,
        trials: &mut CapTrials,
        has_run_out: bool,
    ) -> Result<Option<Mib>> {
        let first = trials.controls[0].fullest().peak;
        if first <= limit.mib {
            return Ok(None);
        }
        if trials.controls.len() == 1 {
            self.add_control(trials, limit)?;
        }
        Ok(has_warmed_up(&trials.controls, has_run_out).then_some(first))
    }

    /// Searches for the new minimum, after two failures under `cap`. If both were short of memory, or
    /// did a part of the job, the case is over its limit even if there can be no search.
    fn after_two_failures(
        &mut self,
        mut trials: CapTrials,
        cap: Mib,
        limit: &CaseLimit,
    ) -> Result<Finding> {
        let was_short = |JudgedTrial { evidence, .. }: &JudgedTrial| {
            evidence.counts.was_short() || evidence.loss.is_some()
        };
        let were_short = trials.failures().all(was_short);
        let second = trials.probes.pop().context("nothing was tried")?;
        let was_partial = second.difference().is_some();
        // The search runs more controls, which may show that such traffic is usual after all.
        let failed_at_budget = |usual: &Reference| {
            let is_partial = was_partial && usual.partial_job_of(&second.evidence).is_some();
            (were_short || is_partial) && limit.budget == Some(cap)
        };
        let flaw = second.flaw.clone().filter(|_| second.evidence.has_succeeded());
        self.warnings.extend(flaw.map(|flaw| Warning::DegradedAtLimit { cap, flaw }));
        let finding = match trials.failed_controls.pop() {
            Some(no_room) => Err(no_room.failure.into()),
            None => self.search(trials.controls, failed_at_budget),
        };
        let is_too_large = ((were_short || was_partial) && cap >= limit.mib)
            || self.executor.least_need.is_some_and(|least| least >= limit.mib);
        match finding {
            Err(error)
                if is_too_large
                    && matches!(error.downcast_ref(), Some(Failure::Unmeasured(..))) =>
            {
                Ok(Finding::TooLarge(error.downcast()?))
            }
            other => other,
        }
    }

    /// Runs a control. If that fails, so does the case, unless it is the first control and only
    /// its memory was at fault: the case may then still prove to be over its limit.
    fn add_control(&mut self, trials: &mut CapTrials, limit: &CaseLimit) -> Result<()> {
        if !trials.controls.is_empty() {
            let spec = TrialSpec::control(self.executor.options(), Purpose::Comparison);
            let control = beyond::run_control(&mut self.executor, spec)?;
            measure::require_usable_control(&control, &self.executor)?;
            trials.add_control(control.evidence);
            return Ok(());
        }
        match measure::first_controls_for(&mut self.executor, Purpose::Comparison) {
            Ok(controls) => {
                self.require_kernels(&controls[0], limit)?;
                controls.into_iter().for_each(|control| trials.add_control(control));
            }
            Err(error) if !error.is::<Failure>() => return Err(error),
            Err(error) => match (FailedControl { trial: None, failure: exit::failure(error) }) {
                control if control.works_otherwise() => trials.failed_controls.push(control),
                control => bail!(control.failure),
            },
        }
        Ok(())
    }

    /// Runs a trial under `cap`. With no control yet, its timeout comes from the baseline.
    fn add_probe(&mut self, trials: &mut CapTrials, cap: Mib, limit: &CaseLimit) -> Result<()> {
        let (options, is_a_recheck) = (self.executor.options(), !trials.probes.is_empty());
        let usual_time = limit.record.map(|it| Duration::from_secs(it.control.seconds.into()));
        let spec = match &trials.controls[..] {
            [] => TrialSpec::at_limit(options, cap, usual_time),
            controls => TrialSpec::probe(options, controls, Reason::Confirm.at(cap), is_a_recheck),
        };
        self.executor.begin(Stage::Limit)?;
        self.executor.show_cap(cap);
        let probe = self.executor.run_alone(spec)?;
        self.ran_out += usize::from(cap >= limit.mib && probe.plainly_lacked_memory(false));
        trials.add_probe(probe);
        Ok(())
    }
}
