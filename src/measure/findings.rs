//! Sorts the trials that have ended into those that the search may count, and those that it may not yet.
//!
//! It depends only on the trials and their order, so a resumed run gets back to where it was.

use super::insight;
use super::verdict::{Purpose, Recorded};
use crate::cap::Method;
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::search::{Attempt, Observation, Reason, Search};
use crate::trial::{Counts, Ending, Evidence, Outcome};
use std::collections::{BTreeMap, BTreeSet};

pub struct Findings {
    pub search: Search,
    method: Method,
    /// Never empty.
    pub controls: Vec<Evidence>,
    /// If only a server's start is searched for: what a control had done by then.
    startup: Option<Counts>,
    /// For each cap, the pass with the highest peak; of those, one that ran alone if any did.
    pub passes: BTreeMap<Mib, Evidence>,
    /// For each cap, the log of a failure, and how that ended.
    pub failures: BTreeMap<Mib, (String, String)>,
    /// Failures that nothing ties to a cap.
    unexplained: Vec<Recorded>,
    /// Caps at which such a failure came again, alone and after a fresh control.
    pub failing_caps: BTreeSet<Mib>,
    /// Set by a trial that the real driver refused.
    pub shortage: Option<Failure>,
    pub oddities: Oddities,
}

#[derive(Default)]
pub struct Oddities {
    /// Failures with no refusal that did not repeat.
    pub flukes: u32,
    /// Trials that count as too small because they timed out.
    pub timeouts: u32,
    /// A trial failed beside others, and passed alone.
    pub copies_collided: bool,
    /// The driver refused a control beside other trials, and not alone.
    pub copies_filled_the_card: bool,
    /// Of the controls that were run to explain a failure.
    pub fresh_control_peaks: Vec<Mib>,
}

/// What must be run alone to explain a failure, after a fresh control.
pub enum Suspect {
    Control,
    Probe(Attempt),
}

impl Findings {
    pub fn new(mut search: Search, method: Method, controls: Vec<Evidence>, is_for_startup: bool) -> Self {
        let startups =
            || controls.iter().filter_map(|control| control.startup.as_deref()).filter(|_| is_for_startup);
        let wholes = controls.iter().filter(|_| !is_for_startup);
        for control in wholes.chain(startups()).filter(|control| !control.usages.is_empty()) {
            search.observe_control(insight::of_control(control, method));
        }
        Self {
            search,
            method,
            startup: startups().map(|startup| startup.counts).min_by_key(|counts| counts.launches),
            controls,
            passes: BTreeMap::new(),
            failures: BTreeMap::new(),
            unexplained: Vec::new(),
            failing_caps: BTreeSet::new(),
            shortage: None,
            oddities: Oddities::default(),
        }
    }

    /// A control that ran alone has passed: any other ends the measurement.
    pub fn add(&mut self, recorded: Recorded) {
        let was_squeezed = !recorded.was_alone && recorded.evidence.counts.driver_refusals > 0;
        match recorded.purpose {
            _ if recorded.outcome == Outcome::Stopped => {}
            _ if recorded.shortage.is_some() => self.shortage = recorded.shortage,
            Purpose::Probe { attempt, has_failed_here, .. } => {
                self.add_probe(attempt, has_failed_here, recorded)
            }
            Purpose::FreshControl => {
                self.oddities.fresh_control_peaks.push(recorded.evidence.usages[0].peak);
                self.explain(None, true);
            }
            _ if recorded.outcome != Outcome::Pass || was_squeezed => self.unexplained.push(recorded),
            _ => {
                self.search.observe_control(insight::of_control(&recorded.evidence, self.method));
                self.controls.push(recorded.evidence);
            }
        }
    }

    fn add_probe(&mut self, attempt: Attempt, has_failed_here: bool, mut recorded: Recorded) {
        if let Some(control) = &self.startup {
            recorded = recorded.up_to_startup(self.method, self.controls[0].usages[0].gpu_index, control);
        }
        let Recorded { outcome, was_alone, ref evidence, .. } = recorded;
        let is_explained = match outcome {
            Outcome::Pass | Outcome::TooSmall => true,
            _ if matches!(evidence.ending, Ending::TooSlow) => false,
            Outcome::Degraded => {
                evidence.counts.refusals() > 0 || (was_alone && evidence.objection.is_none())
            }
            _ => false,
        };
        if !is_explained && !has_failed_here {
            return self.unexplained.push(recorded);
        }
        if has_failed_here && was_alone {
            self.explain(Some(attempt.cap), outcome == Outcome::Pass);
        }
        self.oddities.timeouts += u32::from(outcome == Outcome::Timeout);
        self.count(attempt, recorded);
    }

    fn count(
        &mut self,
        attempt: Attempt,
        Recorded { outcome, was_alone, insight, evidence, log, .. }: Recorded,
    ) {
        let passed = outcome == Outcome::Pass;
        self.search.observe(Observation { attempt, passed, was_alone, insight });
        if !passed {
            self.failures.insert(attempt.cap, (log, evidence.how_it_ended()));
            return;
        }
        let peak = evidence.usages[0].peak;
        let is_better = |kept: &Evidence| (peak, was_alone) > (kept.usages[0].peak, false);
        if self.passes.get(&attempt.cap).is_none_or(is_better) {
            self.passes.insert(attempt.cap, evidence);
        }
    }

    /// Settles the unexplained failures at `cap`, or those of controls, by how a run alone went.
    fn explain(&mut self, cap: Option<Mib>, has_passed: bool) {
        let failures: Vec<_> =
            self.unexplained.extract_if(.., |failure| failure.purpose.cap() == cap).collect();
        if !has_passed {
            return self.failing_caps.extend(cap);
        }
        for failure in failures {
            if failure.was_alone {
                self.oddities.flukes += 1;
            } else if failure.evidence.counts.driver_refusals > 0 {
                self.oddities.copies_filled_the_card = true;
            } else {
                self.oddities.copies_collided = true;
                self.search.forget_crowded_passes();
                self.unexplained.retain(|other| other.was_alone);
            }
        }
    }

    /// The highest first: once that is known to fail, the lower ones cannot change the answer.
    pub fn next_suspect(&mut self) -> Option<Suspect> {
        self.unexplained.sort_by_key(|failure| failure.purpose.cap().unwrap_or(Mib::MAX));
        loop {
            let Purpose::Probe { attempt, .. } = self.unexplained.last()?.purpose else {
                return Some(Suspect::Control);
            };
            if attempt.reason == Reason::Confirm || !self.search.can_ignore_failure_at(attempt.cap) {
                return Some(Suspect::Probe(attempt));
            }
            let failure = self.unexplained.pop()?;
            // Otherwise the search would ask for that cap again.
            if matches!(attempt.reason, Reason::Below | Reason::Thorough) {
                self.count(attempt, failure);
            }
        }
    }
}
