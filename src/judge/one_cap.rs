//! Weighs the trials of one job under one cap, with its controls, until it surely fits or does not.

use super::outcome::{Flaw, Outcome};
use super::standard::Standard;
use super::trial::JudgedTrial;
use super::{controls, variation};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::scenario::Options;
use crate::trial::Evidence;

/// What the trials are to show. That decides how much each one weighs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    /// Whether a value of `fit` fits. Running out of memory once is enough to say no.
    Value,
    /// Whether a case is within `check`'s limit. One odd trial must never turn a job red.
    Limit,
    /// Whether copies did their job beside others. Each is one trial, and none is run again.
    Together,
}

/// What must run alone before the answer is sure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextRun {
    Control,
    /// The job under the cap, once more.
    Recheck,
}

/// The runs of one job, each kind in the order in which they ended.
pub struct CapTrials<'a> {
    options: &'a Options,
    question: Question,
    /// The runs under the cap, each judged by all the controls so far.
    pub probes: Vec<JudgedTrial>,
    /// The controls that passed.
    pub controls: Vec<Evidence>,
    pub failed_controls: Vec<FailedControl>,
    /// Whether the first probe failed when it ran, even if later controls made it a pass.
    failed_at_first: bool,
    /// Whether a probe ran before any control did.
    began_under_the_cap: bool,
}

/// A run with no cap that cannot serve as a control.
pub struct FailedControl {
    /// The run itself, or `None` if it was void or the caller did not keep it.
    pub trial: Option<JudgedTrial>,
    pub failure: Failure,
}

impl FailedControl {
    /// Whether the run failed only because the card had no room for it, or its memory kept rising.
    pub fn works_otherwise(&self) -> bool {
        matches!(self.failure.status(), Status::DoesNotFit | Status::CardBusy | Status::StillRising)
    }
}

impl<'a> CapTrials<'a> {
    pub fn new(options: &'a Options, question: Question) -> Self {
        let (probes, controls, failed_controls) = Default::default();
        let (failed_at_first, began_under_the_cap) = (false, false);
        Self {
            options,
            question,
            probes,
            controls,
            failed_controls,
            failed_at_first,
            began_under_the_cap,
        }
    }

    /// What its probes are held to.
    pub fn standard(&self) -> Standard {
        match self.question {
            Question::Value => Standard::for_a_value(self.options, &self.controls),
            Question::Limit => Standard::new(self.options, &self.controls),
            Question::Together => Standard::for_a_shared_card(self.options, &self.controls),
        }
    }

    pub fn add_probe(&mut self, probe: JudgedTrial) {
        self.failed_at_first |= self.probes.is_empty() && probe.outcome != Outcome::Pass;
        self.began_under_the_cap |= self.controls.is_empty();
        self.probes.push(probe);
        self.judge_again();
    }

    pub fn add_control(&mut self, control: Evidence) {
        // A pass that the clock stopped may have been slower than the control, and got less far.
        self.probes.retain(|it| it.evidence.part.is_none() || it.outcome != Outcome::Pass);
        self.controls.push(control);
        self.judge_again();
    }

    /// Holds each probe that exited 0 against the controls.
    fn judge_again(&mut self) {
        if self.controls.is_empty() {
            return;
        }
        let standard = self.standard();
        for probe in &mut self.probes {
            if probe.evidence.has_succeeded() {
                (probe.outcome, probe.flaw) = standard.judge(&probe.evidence);
            }
        }
    }

    /// What to run next, after at least one probe. `None` once the answer is sure. Fails if the job
    /// has nothing to be compared with.
    pub fn next_step(&self) -> Result<Option<NextRun>, Failure> {
        if self.failed_controls.is_empty()
            && (self.may_skip_finished_work()? || self.lacks_controls())
        {
            return Ok(Some(NextRun::Control));
        }
        if self.has_passed() {
            return self.step_for_a_pass();
        }
        let is_only_slow = |probe: &JudgedTrial| {
            matches!(probe.flaw, Some(Flaw::TooSlow | Flaw::Missed(_, Some(_))))
        };
        let is_settled = self.question == Question::Together
            || (self.question == Question::Value && self.lacked_memory().is_some());
        Ok(if is_settled || self.broken_control().is_some() {
            None
        } else if !self.has_had_a_control() && !self.failures().all(is_only_slow) {
            // A failure is tied to its cap only while the program works with none.
            Some(NextRun::Control)
        } else {
            (!self.has_a_sure_failure()).then_some(NextRun::Recheck)
        })
    }

    /// A pass needs a control, since we cannot see whether a program sizes itself by the card's total.
    fn step_for_a_pass(&self) -> Result<Option<NextRun>, Failure> {
        let needs_none = match self.question {
            // A model on the CPU has nowhere to fall back to.
            _ if self.options.method.measures_host_memory() => true,
            // vLLM is pinned, and its clients have checked its job.
            _ if self.options.is_on_vllm() => true,
            Question::Together => self.options.allow_partial || !self.may_know_its_cap(),
            Question::Value | Question::Limit => false,
        };
        match &self.failed_controls[..] {
            [] if self.may_vary() => Ok(Some(NextRun::Control)),
            _ if !self.controls.is_empty() => Ok(None),
            [] => Ok((!needs_none).then_some(NextRun::Control)),
            // One crash could have any cause.
            [only] if !only.works_otherwise() => Ok(Some(NextRun::Control)),
            [.., last] => Err(last.failure.clone()),
        }
    }

    /// Whether it takes another control to tell if the work varies.
    fn may_vary(&self) -> bool {
        let passes = || self.passes().map(|probe| &probe.evidence);
        self.question != Question::Together
            && (variation::wants_a_control(&self.controls, passes())
                || variation::has_nothing_to_compare(&self.controls, passes()))
    }

    /// Whether runs that had the same room differ, so that one pass does not show that the job fits.
    /// The first run is left out, since it may have filled a cache on disk.
    pub fn varies(&self) -> bool {
        let passes = self.passes().map(|probe| &probe.evidence);
        variation::differ(self.controls.iter().skip(1)) || variation::differ(passes.skip(1))
    }

    /// Whether it takes more controls to tell if they only skip what an earlier run has done.
    fn may_skip_finished_work(&self) -> Result<bool, Failure> {
        let Some((first_control, later)) = self.controls.split_first() else {
            return Ok(false);
        };
        // A first probe may have done work that the controls then skip. For `check` that does no
        // harm, since the probe did more than they, unless it may itself have done only a part. For
        // `fit` it always matters, since the other values would have found its outputs too.
        let matters = |run: &&Evidence| {
            self.question == Question::Value || run.loss.is_some() || run.counts.read_free_size
        };
        let first_probe = self.probes.first().filter(|_| self.began_under_the_cap);
        let first_probe =
            first_probe.map(|probe| &probe.evidence).filter(|run| run.has_succeeded());
        let after_the_probe = match first_probe.filter(matters) {
            Some(first) => controls::may_skip_finished_work(self.options, first, &self.controls)?,
            None => false,
        };
        Ok(controls::may_skip_finished_work(self.options, first_control, later)? || after_the_probe)
    }

    /// Whether some probe's verdict rests on too few controls.
    pub fn lacks_controls(&self) -> bool {
        let probes = self.probes.iter().map(|probe| (0, &probe.evidence));
        self.failed_controls.is_empty() && self.standard().lacks_controls_for(probes, 0)
    }

    pub fn passes(&self) -> impl Iterator<Item = &JudgedTrial> {
        self.probes.iter().filter(|probe| probe.outcome == Outcome::Pass)
    }

    pub fn failures(&self) -> impl Iterator<Item = &JudgedTrial> {
        self.probes.iter().filter(|probe| probe.outcome != Outcome::Pass)
    }

    /// Whether the job fits: no probe failed, or the only failures are doubtful and a pass that ran
    /// alone has followed them.
    pub fn has_passed(&self) -> bool {
        let since_a_failure = self.probes.iter().rev().take_while(|it| it.outcome == Outcome::Pass);
        match self.failures().next() {
            None => !self.probes.is_empty(),
            Some(_) => {
                !self.has_a_sure_failure() && since_a_failure.into_iter().any(|it| it.was_alone)
            }
        }
    }

    /// The probe that surely failed for want of memory, if there is one.
    pub fn lacked_memory(&self) -> Option<&JudgedTrial> {
        self.failures().find(|probe| probe.plainly_lacked_memory(!self.controls.is_empty()))
    }

    /// Whether the job failed twice, and at least once with nothing beside it. For a value of
    /// `fit`, one plain lack of memory is enough.
    fn has_a_sure_failure(&self) -> bool {
        (self.question == Question::Value && self.lacked_memory().is_some())
            || (self.failures().count() > 1 && self.failures().any(|probe| probe.was_alone))
    }

    /// The control that failed for another cause than memory, unless one has passed.
    pub fn broken_control(&self) -> Option<&FailedControl> {
        let broken = self.failed_controls.iter().rfind(|control| !control.works_otherwise());
        broken.filter(|_| self.controls.is_empty())
    }

    pub fn has_had_a_control(&self) -> bool {
        !self.controls.is_empty() || !self.failed_controls.is_empty()
    }

    /// Whether it took a control to show that a probe did only a part of the job.
    pub fn was_partial(&self) -> bool {
        let is_hidden = |flaw: &Flaw| !flaw.is_of_speed() && !matches!(flaw, Flaw::WentWithout(..));
        !self.controls.is_empty() && self.failures().flat_map(|it| &it.flaw).any(is_hidden)
    }

    /// Whether it seemed to fail at first, and then proved to fit.
    pub fn was_misjudged(&self) -> bool {
        self.failed_at_first && self.has_passed()
    }

    /// Whether a probe could tell how large its cap is, and so may have adapted to it.
    pub fn may_know_its_cap(&self) -> bool {
        self.probes.iter().any(|JudgedTrial { evidence, .. }| {
            let counts = &evidence.counts;
            counts.size_reads > 0 || counts.was_told_the_cap || evidence.loss.is_some()
        })
    }

    /// Whether one of its passes copied less than the first probe of a `smaller` job did.
    pub fn has_copied_less_than(&self, smaller: &Self) -> bool {
        let traffic = |probe: &JudgedTrial| probe.evidence.counts.traffic;
        // What a run copies in a given time says nothing of its job.
        let first = smaller.probes.first().filter(|probe| probe.evidence.part.is_none());
        first.map(traffic).is_some_and(|first| {
            self.passes().map(traffic).any(|own| own.up < first.up || own.down < first.down)
        })
    }

    /// The highest peak of a pass.
    pub fn peak(&self) -> Option<Mib> {
        self.passes().map(|probe| probe.evidence.fullest().peak).max()
    }
}
