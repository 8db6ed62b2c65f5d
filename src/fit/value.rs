//! One value's trials, and whether they show that it fits.

use crate::executor::JudgedTrial;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::scenario::Options;
use crate::trial::{self, Evidence, Flaw, Outcome, Reference, Standard};

/// The trials of one value, each kind in the order in which they ended.
#[derive(Default)]
pub struct ValueTrials {
    pub probes: Vec<JudgedTrial>,
    /// The controls that passed.
    pub controls: Vec<Evidence>,
    pub failed_controls: Vec<FailedControl>,
    /// Its first probe failed, whatever became of that.
    failed_at_first: bool,
}

pub struct FailedControl {
    /// `None` if a neighbour on the card made it void.
    pub trial: Option<JudgedTrial>,
    pub failure: Failure,
}

impl FailedControl {
    /// Whether it was the card that had no room for it.
    pub fn lacked_room(&self) -> bool {
        matches!(self.failure.status(), Status::DoesNotFit | Status::CardBusy)
    }
}

impl ValueTrials {
    pub fn add_probe(&mut self, probe: JudgedTrial, options: &Options) {
        self.failed_at_first |= self.probes.is_empty() && probe.outcome != Outcome::Pass;
        self.probes.push(probe);
        self.judge_again(options);
    }

    pub fn add_control(&mut self, control: Evidence, options: &Options) {
        self.controls.push(control);
        self.judge_again(options);
    }

    /// Holds each probe that exited 0 against the controls.
    fn judge_again(&mut self, options: &Options) {
        let standard = Standard::new(options, &self.controls);
        for probe in self.probes.iter_mut().filter(|_| standard.reference.is_some()) {
            if probe.evidence.has_succeeded() {
                (probe.outcome, probe.flaw) = trial::judge(&probe.evidence, &standard);
            }
        }
    }

    pub fn passes(&self) -> impl Iterator<Item = &JudgedTrial> {
        self.probes.iter().filter(|probe| probe.outcome == Outcome::Pass)
    }

    pub fn failures(&self) -> impl Iterator<Item = &JudgedTrial> {
        self.probes.iter().filter(|probe| probe.outcome != Outcome::Pass)
    }

    /// Whether it fits: no probe failed, but for a doubtful failure that did not repeat.
    pub fn has_passed(&self) -> bool {
        let since_a_failure = self.probes.iter().rev().take_while(|it| it.outcome == Outcome::Pass);
        match self.failures().next() {
            None => !self.probes.is_empty(),
            Some(_) => {
                !self.has_a_sure_failure() && since_a_failure.into_iter().any(|it| it.was_alone)
            }
        }
    }

    /// The probe that ended for want of memory, if there is one.
    pub fn ran_out(&self) -> Option<&JudgedTrial> {
        // A program may get over a refusal, and then fail for another reason. A control rules that out.
        let is_sure = |probe: &&JudgedTrial| {
            probe.outcome == Outcome::TooSmall
                && (probe.evidence.counts.ended_short() || !self.controls.is_empty())
        };
        self.failures().find(is_sure)
    }

    /// Whether it ran out of memory, or failed twice, and at least once with nothing beside it.
    pub fn has_a_sure_failure(&self) -> bool {
        self.ran_out().is_some()
            || (self.failures().count() > 1 && self.failures().any(|probe| probe.was_alone))
    }

    /// The control that failed for another cause than memory, unless one has passed.
    pub fn broken_control(&self) -> Option<&FailedControl> {
        let broken = self.failed_controls.iter().rfind(|control| !control.lacked_room());
        broken.filter(|_| self.controls.is_empty())
    }

    pub fn has_had_a_control(&self) -> bool {
        !self.controls.is_empty() || !self.failed_controls.is_empty()
    }

    /// Whether a probe's traffic differs, and too few controls have run to say that it matters.
    pub fn lacks_controls_for_traffic(&self) -> bool {
        let mut differences = self.failures().filter_map(JudgedTrial::difference);
        self.failed_controls.is_empty()
            && differences.any(|it| !Reference::of(&self.controls).is_enough_for(it))
    }

    /// Whether a control has shown that a probe did only a part of the job.
    pub fn was_partial(&self) -> bool {
        let is_of_work = |flaw: &Flaw| !flaw.is_of_speed();
        !self.controls.is_empty() && self.failures().flat_map(|it| &it.flaw).any(is_of_work)
    }

    /// Whether it seemed to fail at first, and then proved to fit.
    pub fn was_misjudged(&self) -> bool {
        self.failed_at_first && self.has_passed()
    }

    /// Whether a probe was refused memory or asked what is free, and so may have adapted.
    pub fn has_felt_the_cap(&self) -> bool {
        self.probes.iter().any(|probe| has_felt_its_room(&probe.evidence))
    }

    /// Whether a probe was refused memory.
    pub fn was_refused(&self) -> bool {
        self.probes.iter().any(|probe| probe.evidence.counts.refusals() > 0)
    }

    /// Whether a control has passed, and none without being refused memory.
    pub fn has_only_refused_controls(&self) -> bool {
        !self.controls.is_empty() && self.controls.iter().all(|it| it.counts.refusals() > 0)
    }

    /// The highest peak of a pass.
    pub fn peak(&self) -> Option<Mib> {
        self.passes().filter_map(|probe| peak_of(&probe.evidence)).max()
    }

    /// The best sign of the memory that it needs. For a failure, it may need more.
    pub fn level(&self) -> Option<Mib> {
        let need = |probe: &JudgedTrial| {
            let usages = probe.evidence.usages.iter();
            let each = usages.map(|usage| match probe.outcome {
                // A pass that had to drop its cache has a peak at the cap, whatever it needs.
                Outcome::Pass => usage.levels.highest_retry.unwrap_or(usage.peak),
                _ => usage.levels.last_denied.unwrap_or(0).max(usage.peak),
            });
            each.max()
        };
        match self.has_passed() {
            true => self.passes().filter_map(need).max(),
            false if self.was_partial() => self.controls.iter().filter_map(peak_of).min(),
            false => self.failures().filter_map(need).max(),
        }
    }
}

pub fn has_felt_its_room(run: &Evidence) -> bool {
    run.counts.read_free_size || run.counts.refusals() > 0
}

/// What `run` held on its fullest GPU.
fn peak_of(run: &Evidence) -> Option<Mib> {
    run.usages.iter().map(|usage| usage.peak).max()
}
