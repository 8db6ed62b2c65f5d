//! Says when runs with no cap do not show a varying need, and chooses the cap to take its samples under.
//!
//! They do not for a program that [gives way](super::giving_way), nor for one that *wants room*. That
//! one looks at the free size, and fails although it would have been granted all that it takes.

use super::map::CapMap;
use super::{Control, Observation, Search, Span};
use crate::io::size::Mib;

/// A blind stride is at most the cap that failed divided by this.
const LONGEST_STRIDE_ONE_IN: Mib = 8;

impl Search {
    /// Whether samples are taken under a cap. Each then shows only that a run needed more than that,
    /// or no more: its peak may be a cache that filled the cap, or leave out room that it wanted.
    pub(super) fn samples_under_a_cap(&self, map: &CapMap) -> bool {
        self.gives_way(map) || self.wants_room(map)
    }

    /// Whether a trial failed with no refusal, under a cap that had room for every run with no cap.
    fn wants_room(&self, map: &CapMap) -> bool {
        let highest = self.controls.iter().map(Control::need).max().unwrap_or(Mib::MAX);
        let is_unexplained = |trial: &&Observation| !trial.passed && trial.bounds.is_none();
        map.reads_free_size
            && self.trials.iter().filter(is_unexplained).any(|trial| trial.attempt.cap >= highest)
    }

    /// The lowest cap that no run has failed at, and some way further for each sample that has failed.
    pub(super) fn sampling_cap(&self, map: &CapMap) -> Mib {
        let levels = self.refused_levels(&self.windows_above_the_need(map));
        let (refused, step) = (levels.iter().copied().max().unwrap_or(0), self.settings.step);
        let enough = |pass: &Observation| match map.reads_free_size {
            true => pass.attempt.cap,
            false => pass.claim(self.settings).from,
        };
        let passed = self.trials.iter().filter(|trial| trial.passed).map(enough).min();
        let failed =
            self.trials.iter().filter(|it| !it.passed && it.attempt.reason.is_of_sampling());
        let mut stride = ((1 << failed.count().min(30)) - 1) * step;
        // A failure shows only the least that a run needed, so go by how far passes and failures mix.
        if stride > 0 {
            let mixed = refused - passed.unwrap_or(refused).min(refused);
            stride =
                stride.max(mixed / 2).min(refused / LONGEST_STRIDE_ONE_IN).next_multiple_of(step);
        }
        // Passes above a budget would say nothing of it, and one failure there may be an odd run.
        let is_open = |&budget: &Mib| levels.iter().filter(|&&it| it > budget).count() < 2;
        let budget = self.settings.budget.filter(is_open).unwrap_or(Mib::MAX);
        (refused + stride).max(passed.unwrap_or(0)).min(budget).min(self.settings.limit)
    }

    /// How many samples have passed since the last one failed.
    pub(super) fn passes_in_a_row(&self) -> usize {
        let samples = self.trials.iter().filter(|trial| trial.attempt.reason.is_of_sampling());
        samples.rev().take_while(|trial| trial.passed).count()
    }

    /// The lowest cap that a trial has passed under.
    pub(super) fn lowest_pass(&self) -> Option<Mib> {
        self.trials.iter().filter(|it| it.passed).map(|it| it.attempt.cap).min()
    }

    /// The least that each run needed which failed outside these `windows`.
    pub(super) fn refused_levels(&self, windows: &[Span]) -> Vec<Mib> {
        let is_in_a_window = |cap| windows.iter().any(|window| window.contains(cap));
        let failures =
            self.trials.iter().filter(|it| !it.passed && !is_in_a_window(it.attempt.cap));
        failures.map(|trial| self.cap_above(trial)).collect()
    }

    /// The lowest cap that would have granted what `failure` was first refused.
    pub(super) fn cap_above(&self, failure: &Observation) -> Mib {
        let is_known = failure.bounds.is_some_and(|bounds| !bounds.read_free_size);
        let top = Some(failure.claim(self.settings).to).filter(|&top| top < self.settings.limit);
        self.settings.cap_above(top.filter(|_| is_known).unwrap_or(failure.attempt.cap))
    }
}
