//! The trials of one search that count, and the search that follows from them.

use super::controls;
use super::outcome::Outcome;
use super::trial::{JudgedTrial, Standing};
use crate::io::size::Mib;
use crate::search::{Attempt, Search};
use crate::trial::Evidence;

/// What the trials that count have shown.
pub struct Counted {
    pub search: Search,
    /// The runs with no cap. Never empty.
    pub controls: Vec<Evidence>,
    /// The trials under a cap, in the order in which they ended.
    pub probes: Vec<Probe>,
    pub anomalies: Anomalies,
}

/// A trial under a cap.
#[derive(Clone)]
pub struct Probe {
    pub attempt: Attempt,
    pub trial: JudgedTrial,
    pub standing: Standing,
    /// How many controls had ended before it.
    pub controls_before: usize,
}

/// The odd things that happened during a search.
#[derive(Default)]
pub struct Anomalies {
    /// Failures with no refusal that did not repeat.
    pub flukes: u32,
    /// Differences in traffic that did not repeat.
    pub traffic_flukes: usize,
    /// A trial failed beside others, and passed alone.
    pub copies_collided: bool,
    /// A trial had other traffic beside others, and the usual alone.
    pub copies_changed_the_traffic: bool,
    /// The driver refused a control beside other trials, and not alone.
    pub copies_filled_the_card: bool,
}

impl Probe {
    pub fn cap(&self) -> Mib {
        self.attempt.cap
    }

    pub fn has_passed(&self) -> bool {
        self.trial.outcome == Outcome::Pass
    }
}

impl Counted {
    /// The controls, less a first one that needed more than the others.
    pub fn usual_controls(&self) -> &[Evidence] {
        controls::usual(&self.controls)
    }

    pub fn passes(&self) -> impl Iterator<Item = &Probe> {
        self.probes.iter().filter(|probe| probe.has_passed())
    }

    /// The failures that the search knows of.
    pub fn failures(&self) -> impl Iterator<Item = &Probe> {
        self.probes.iter().filter(|it| !it.has_passed() && it.standing != Standing::HeldBack)
    }

    /// The pass under `cap` with the highest peak; of those, one that ran alone if any did.
    pub fn pass_at(&self, cap: Mib) -> Option<&Evidence> {
        let trials = self.passes().filter(|probe| probe.cap() == cap).map(|probe| &probe.trial);
        Some(&trials.max_by_key(|it| (it.evidence.usages[0].peak, it.was_alone))?.evidence)
    }

    /// The last failure at the highest failing cap under `cap`.
    pub fn failure_under(&self, cap: Mib) -> Option<&Probe> {
        self.failures().filter(|probe| probe.cap() < cap).max_by_key(|probe| probe.cap())
    }
}
