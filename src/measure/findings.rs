//! Sorts the trials that have ended into those that the search may count, and those that it may not yet.

use super::insight;
use super::recorder::{Purpose, Recorded};
use crate::cap::Method;
use crate::exit::Failure;
use crate::search::{Observation, Search};
use crate::size::Mib;
use crate::trial::{Evidence, Outcome};
use std::collections::BTreeMap;

pub struct Findings {
    pub search: Search,
    method: Method,
    pub controls: Vec<Evidence>,
    /// One for each cap: one that ran alone, if any did.
    pub passes: BTreeMap<Mib, Evidence>,
    pub last_failure: Option<Recorded>,
    /// Failures that nothing ties to a cap.
    pub unexplained: Vec<Recorded>,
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
    /// Of the controls that were run to explain a failure.
    pub fresh_control_peaks: Vec<Mib>,
}

impl Findings {
    pub fn new(search: Search, method: Method, controls: &[Evidence]) -> Self {
        let mut findings = Self {
            search,
            method,
            controls: Vec::new(),
            passes: BTreeMap::new(),
            last_failure: None,
            unexplained: Vec::new(),
            shortage: None,
            oddities: Oddities::default(),
        };
        controls.iter().for_each(|control| findings.add_control(control.clone()));
        findings
    }

    fn add_control(&mut self, control: Evidence) {
        self.search.observe_control(insight::of_control(&control, self.method));
        self.controls.push(control);
    }

    pub fn add(&mut self, recorded: Recorded) {
        let Recorded { outcome, was_alone, insight, .. } = recorded;
        let counts = recorded.evidence.counts;
        let (attempt, has_failed_here) = match recorded.purpose {
            Purpose::Probe { attempt, has_failed_here, .. } => (attempt, has_failed_here),
            _ if outcome == Outcome::Stopped => return,
            _ if outcome == Outcome::Pass && (was_alone || counts.driver_refusals == 0) => {
                return self.add_control(recorded.evidence);
            }
            _ => return self.unexplained.push(recorded),
        };
        let is_explained = match outcome {
            _ if recorded.shortage.is_some() => return self.shortage = recorded.shortage,
            Outcome::Stopped => return,
            Outcome::Pass | Outcome::TooSmall => true,
            Outcome::Degraded => was_alone || counts.refusals() > 0,
            Outcome::Timeout | Outcome::Error => false,
        };
        if !is_explained && !has_failed_here {
            return self.unexplained.push(recorded);
        }
        self.oddities.timeouts += u32::from(outcome == Outcome::Timeout);
        self.search.observe(Observation { attempt, passed: outcome == Outcome::Pass, was_alone, insight });
        if outcome != Outcome::Pass {
            self.last_failure = Some(recorded);
        } else if was_alone || !self.passes.contains_key(&attempt.cap) {
            self.passes.insert(attempt.cap, recorded.evidence);
        }
    }

    /// Copies that get in each other's way can also pass by doing less, so nothing of theirs is kept.
    pub fn forget_crowded_trials(&mut self) {
        self.oddities.copies_collided = true;
        self.search.forget_crowded_trials();
        self.controls.truncate(1);
        self.unexplained.clear();
    }
}
