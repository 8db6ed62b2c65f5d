//! Sorts ended trials into those that the search may count, and those that it may not count yet.
//!
//! A failure with no refusal may have any cause, so it is held back until a recheck ties it to its
//! cap. The state depends only on the trials and their order, so a resumed run rebuilds it.

use crate::cap::Method;
use crate::executor::{JudgedTrial, Purpose, bounds};
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::search::{Attempt, Observation, Reason, Search};
use crate::trial::{Counts, Ending, Evidence, Outcome};
use std::collections::{BTreeMap, BTreeSet};

/// One search, with the trials that it has had.
pub struct SearchState {
    counted: Counted,
    method: Method,
    /// What a control had done when its server was ready, if only that start is searched for.
    control_at_startup: Option<Counts>,
    /// The failures that nothing ties to a cap yet.
    unexplained: Vec<JudgedTrial>,
    /// The caps at which such a failure came again in its recheck.
    failing_caps: BTreeSet<Mib>,
    /// The error of the last trial for which the card ran out, until it is taken.
    shortage: Option<Failure>,
}

/// What the trials that count have shown.
pub struct Counted {
    pub search: Search,
    /// The runs with no cap. Never empty.
    pub controls: Vec<Evidence>,
    /// For each cap, the pass with the highest peak; of those, one that ran alone if any did.
    pub passes: BTreeMap<Mib, Evidence>,
    /// For each cap, its last failure.
    pub failures: BTreeMap<Mib, JudgedTrial>,
    pub anomalies: Anomalies,
}

/// The odd things that happened during a search.
#[derive(Default)]
pub struct Anomalies {
    /// Failures with no refusal that did not repeat.
    pub flukes: u32,
    /// Trials that count as too small because they timed out.
    pub timeouts: u32,
    /// A trial failed beside others, and passed alone.
    pub copies_collided: bool,
    /// The driver refused a control beside other trials, and not alone.
    pub copies_filled_the_card: bool,
    /// The peaks of the controls that were run for rechecks.
    pub fresh_control_peaks: Vec<Mib>,
}

/// What must run alone to explain a failure.
pub enum Recheck {
    /// A fresh control.
    Control,
    /// A fresh control, and then this cap again.
    Probe(Attempt),
}

impl SearchState {
    /// The state of a search for what the whole workload needs.
    pub fn new(mut search: Search, method: Method, controls: Vec<Evidence>) -> Self {
        observe_controls(&mut search, method, controls.iter());
        Self::start(search, method, controls, None)
    }

    /// The state of a search for what a server needs to get ready.
    pub fn for_startup(mut search: Search, method: Method, controls: Vec<Evidence>) -> Self {
        let startups = || controls.iter().filter_map(|control| control.startup.as_deref());
        observe_controls(&mut search, method, startups());
        let counts = startups().map(|startup| startup.counts).min_by_key(|counts| counts.launches);
        Self::start(search, method, controls, counts)
    }

    fn start(
        search: Search,
        method: Method,
        controls: Vec<Evidence>,
        control_at_startup: Option<Counts>,
    ) -> Self {
        Self {
            counted: Counted {
                search,
                controls,
                passes: BTreeMap::new(),
                failures: BTreeMap::new(),
                anomalies: Anomalies::default(),
            },
            method,
            control_at_startup,
            unexplained: Vec::new(),
            failing_caps: BTreeSet::new(),
            shortage: None,
        }
    }

    pub fn counted(&self) -> &Counted {
        &self.counted
    }

    pub fn into_counted(self) -> Counted {
        self.counted
    }

    /// Whether `cap` has failed its recheck, so that another failure there needs none.
    pub fn is_known_to_fail(&self, cap: Mib) -> bool {
        self.failing_caps.contains(&cap)
    }

    /// The error of a trial for which the card ran out, if there has been one since the last call.
    pub fn take_shortage(&mut self) -> Option<Failure> {
        self.shortage.take()
    }

    /// Takes in a trial that has ended. A control that ran alone must have passed.
    pub fn add(&mut self, trial: JudgedTrial) {
        let was_squeezed = !trial.was_alone && trial.evidence.counts.driver_refusals > 0;
        match trial.purpose {
            _ if trial.outcome == Outcome::Stopped => {}
            _ if trial.shortage.is_some() => self.shortage = trial.shortage,
            Purpose::Probe { attempt, is_a_recheck, .. } => {
                self.add_probe(attempt, is_a_recheck, trial)
            }
            Purpose::FreshControl => {
                self.counted.anomalies.fresh_control_peaks.push(trial.evidence.usages[0].peak);
                self.explain(None, true);
            }
            _ if trial.outcome != Outcome::Pass || was_squeezed => self.unexplained.push(trial),
            _ => {
                self.counted
                    .search
                    .observe_control(bounds::of_control(&trial.evidence, self.method));
                self.counted.controls.push(trial.evidence);
            }
        }
    }

    /// Counts a trial under a cap, or holds it back if its failure is not explained.
    fn add_probe(&mut self, attempt: Attempt, is_a_recheck: bool, mut trial: JudgedTrial) {
        if let Some(control) = &self.control_at_startup {
            let gpu = self.counted.controls[0].usages[0].gpu_index;
            trial = trial.up_to_startup(self.method, gpu, control);
        }
        let JudgedTrial { outcome, was_alone, ref evidence, .. } = trial;
        let is_explained = match outcome {
            Outcome::Pass | Outcome::TooSmall => true,
            _ if matches!(evidence.ending, Ending::TooSlow) => false,
            Outcome::Degraded => {
                evidence.counts.refusals() > 0 || (was_alone && evidence.mismatch.is_none())
            }
            _ => false,
        };
        if !is_explained && !is_a_recheck {
            return self.unexplained.push(trial);
        }
        if is_a_recheck && was_alone {
            self.explain(Some(attempt.cap), outcome == Outcome::Pass);
        }
        self.counted.anomalies.timeouts += u32::from(outcome == Outcome::Timeout);
        self.counted.add(attempt, trial);
    }

    /// Settles the unexplained failures at `cap`, or those of controls, by how their recheck went.
    fn explain(&mut self, cap: Option<Mib>, has_passed: bool) {
        let failures: Vec<_> =
            self.unexplained.extract_if(.., |failure| failure.purpose.cap() == cap).collect();
        if !has_passed {
            return self.failing_caps.extend(cap);
        }
        let Counted { search, anomalies, .. } = &mut self.counted;
        for failure in failures {
            if failure.was_alone {
                anomalies.flukes += 1;
            } else if failure.evidence.counts.driver_refusals > 0 {
                anomalies.copies_filled_the_card = true;
            } else {
                anomalies.copies_collided = true;
                search.forget_crowded_passes();
                self.unexplained.retain(|other| other.was_alone);
            }
        }
    }

    /// The next failure to look into. The highest comes first: once that is known to fail, the
    /// lower ones cannot change the answer.
    pub fn next_recheck(&mut self) -> Option<Recheck> {
        self.unexplained.sort_by_key(|failure| failure.purpose.cap().unwrap_or(Mib::MAX));
        loop {
            let Purpose::Probe { attempt, .. } = self.unexplained.last()?.purpose else {
                return Some(Recheck::Control);
            };
            if attempt.reason == Reason::Confirm
                || !self.counted.search.can_ignore_failure_at(attempt.cap)
            {
                return Some(Recheck::Probe(attempt));
            }
            let failure = self.unexplained.pop()?;
            // Otherwise the search would ask for that cap again.
            if matches!(attempt.reason, Reason::Below | Reason::Thorough) {
                self.counted.add(attempt, failure);
            }
        }
    }
}

impl Counted {
    /// Tells the search of a capped trial, and keeps it if it is the one to report for its cap.
    fn add(&mut self, attempt: Attempt, trial: JudgedTrial) {
        let JudgedTrial { outcome, was_alone, bounds, .. } = trial;
        let passed = outcome == Outcome::Pass;
        self.search.observe(Observation { attempt, passed, was_alone, bounds });
        if !passed {
            self.failures.insert(attempt.cap, trial);
            return;
        }
        let peak = trial.evidence.usages[0].peak;
        let is_better = |kept: &Evidence| (peak, was_alone) > (kept.usages[0].peak, false);
        if self.passes.get(&attempt.cap).is_none_or(is_better) {
            self.passes.insert(attempt.cap, trial.evidence);
        }
    }
}

/// Tells `search` of those `controls` that made a context.
fn observe_controls<'a>(
    search: &mut Search,
    method: Method,
    controls: impl Iterator<Item = &'a Evidence>,
) {
    for control in controls.filter(|control| !control.usages.is_empty()) {
        search.observe_control(bounds::of_control(control, method));
    }
}
