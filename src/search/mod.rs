//! Which cap to try next. Pure: observations in, caps out, and nothing of processes or CUDA.

#[cfg(test)]
mod tests;

use crate::size::Mib;
use std::collections::BTreeMap;

/// Once runs at one cap have disagreed, an answer needs this many passes.
const PASSES_WHEN_UNSTEADY: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub step: Mib,
    pub repeats: u32,
    /// No cap above this is tried.
    pub limit: Mib,
    pub margin: Mib,
}

/// Where the search begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// The control's peak: bisect under it, or double it if it fails.
    Peak(Mib),
    /// Another method's minimum: try it and one step under, then stride away from it.
    Guess(Mib),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub passes: u32,
    pub failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The lowest cap that passed every repeat and never failed.
    pub minimum: Mib,
    /// The lowest such cap above every failure.
    pub safe: Mib,
    /// Safe plus the margin. It passed, unless it is above the limit.
    pub recommended: Mib,
    /// The width of the caps at which runs disagreed.
    pub unsteady: Mib,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Try(Mib),
    Found(Answer),
    /// Even the limit failed.
    NothingPasses,
}

pub struct Search {
    settings: Settings,
    start: Start,
    tallies: BTreeMap<Mib, Tally>,
}

impl Search {
    pub fn new(settings: Settings, start: Start) -> Self {
        Self { settings, start, tallies: BTreeMap::new() }
    }

    pub fn observe(&mut self, cap: Mib, passed: bool) {
        let tally = self.tallies.entry(cap).or_default();
        *(if passed { &mut tally.passes } else { &mut tally.failures }) += 1;
    }

    pub fn tally(&self, cap: Mib) -> Tally {
        self.tallies.get(&cap).copied().unwrap_or_default()
    }

    pub fn next(&self) -> Next {
        let highest_failure = self.failure_under(Mib::MAX);
        let (Some(minimum), Some(safe)) = (self.pass_above(0), self.pass_above(highest_failure)) else {
            return self.climb(highest_failure);
        };
        let recommended = safe + self.settings.margin;
        let is_untried = recommended <= self.settings.limit && !self.tallies.contains_key(&recommended);
        (self.close_bracket(minimum))
            .or_else(|| self.close_bracket(safe))
            .or(is_untried.then_some(recommended))
            .map_or_else(
                || Next::Found(Answer { minimum, safe, recommended, unsteady: self.unsteady() }),
                Next::Try,
            )
    }

    /// The failure (or zero) and the pass that the minimum lies between.
    pub fn bracket(&self) -> (Mib, Option<Mib>) {
        let pass = self.pass_above(0);
        (self.failure_under(pass.unwrap_or(Mib::MAX)), pass)
    }

    /// How many more trials it takes if the workload is steady and the minimum lies mid-bracket.
    pub fn trials_left(&self) -> u32 {
        let (low, high) = self.bracket();
        let threshold = match self.start {
            Start::Peak(peak) => low + (high.unwrap_or(peak).max(low) - low).div_ceil(2).max(1),
            Start::Guess(guess) => guess.max(low + 1).min(high.unwrap_or(Mib::MAX)),
        };
        let mut rehearsal = Self { tallies: self.tallies.clone(), ..*self };
        let mut trials = 0;
        while let Next::Try(cap) = rehearsal.next() {
            rehearsal.observe(cap, cap >= threshold);
            trials += 1;
        }
        trials
    }

    /// The lowest cap above `floor` that has passed and never failed.
    fn pass_above(&self, floor: Mib) -> Option<Mib> {
        self.tallies.range(floor + 1..).find(|(_, tally)| tally.failures == 0).map(|(&cap, _)| cap)
    }

    /// The highest cap under `ceiling` that has failed. A cap of zero needs no trial.
    fn failure_under(&self, ceiling: Mib) -> Mib {
        self.tallies.range(..ceiling).rev().find(|(_, tally)| tally.failures > 0).map_or(0, |(&cap, _)| cap)
    }

    /// Looks for a pass above the highest failure.
    fn climb(&self, failure: Mib) -> Next {
        let Settings { step, limit, .. } = self.settings;
        if failure >= limit {
            return Next::NothingPasses;
        }
        let cap = match self.start {
            Start::Peak(first) | Start::Guess(first) if failure < first => first,
            Start::Peak(_) => 2 * failure,
            Start::Guess(guess) => failure + (failure - guess),
        };
        Next::Try(cap.max(failure + 1).next_multiple_of(step).min(limit))
    }

    /// The next trial needed to show that `high` passes and one step lower fails.
    fn close_bracket(&self, high: Mib) -> Option<Mib> {
        let Settings { step, repeats, .. } = self.settings;
        let low = self.failure_under(high);
        if high - low > step {
            let cap = match self.start {
                Start::Guess(guess) if low == 0 => high.saturating_sub(guess.saturating_sub(high).max(step)),
                _ => low.midpoint(high),
            };
            return Some((cap / step).max(low / step + 1) * step);
        }
        let passes_needed = if self.unsteady() > 0 { repeats.max(PASSES_WHEN_UNSTEADY) } else { repeats };
        if self.tally(high).passes < passes_needed {
            return Some(high);
        }
        let below = high.saturating_sub(step);
        let Tally { passes, failures } = self.tally(below);
        (below > 0 && passes + failures < repeats).then_some(below)
    }

    fn unsteady(&self) -> Mib {
        let mut mixed = self
            .tallies
            .iter()
            .filter(|(_, tally)| tally.passes > 0 && tally.failures > 0)
            .map(|(cap, _)| cap);
        mixed.next().map_or(0, |lowest| mixed.next_back().unwrap_or(lowest) - lowest + self.settings.step)
    }
}
