//! Finds a cap that passes, and narrows the caps between a failure and a pass down to one step.

use super::map::{CapMap, Trust};
use super::observation::spread;
use super::{Attempt, Observation, Reason, Search, Settings, Span, Start};
use crate::io::size::Mib;
use itertools::Itertools;
use std::iter::repeat_n;

/// After this many guesses that did not halve a bracket, it is bisected. Going from refusal to
/// refusal would take hundreds of trials for a language model.
pub const MOST_POOR_GUESSES: u32 = 3;
/// The most *spares* in a round: trials that only use jobs that would be idle. Contexts are made
/// one at a time, so each further trial in a round delays all of them.
pub const MOST_SPARES: usize = 8;

/// How many spares are spread over the bracket beside the first guess, at the peak. They are few
/// because that guess is mostly right.
const SPREAD_BESIDE_FIRST_GUESS: usize = 2;
/// How many spares are spread over the bracket beside any later guess.
const SPREAD_BESIDE_LATER_GUESS: usize = 6;

/// Two caps between which failing turns into passing: `low` is taken to fail, and `high` to pass.
#[derive(Clone, Copy)]
pub struct Bracket {
    pub low: Mib,
    pub high: Mib,
}

/// A guess that a bracket will close at `high`, and the `cap` to try in order to test it.
pub struct BracketGuess {
    pub cap: Mib,
    pub high: Mib,
}

impl Search {
    /// The bracket from `high` down to the nearest failure. A guided search also takes the caps
    /// under the first context to fail.
    pub(super) fn bracket_under(&self, map: &CapMap, high: Mib) -> Bracket {
        let mut low = map.believed.failure_under(high);
        let first_level = self.range(high).from.next_multiple_of(self.settings.step);
        if self.settings.is_guided && first_level <= high {
            low = low.max(first_level - self.settings.step);
        }
        Bracket { low, high }
    }

    /// Chooses the trials for a bracket that is wider than a step, the most useful first.
    pub(super) fn narrow(&self, map: &CapMap, bracket: Bracket, jobs: usize) -> Vec<Attempt> {
        let Some(guess) = self.guess(map, bracket) else {
            let caps = self.bisecting_caps(map, bracket, jobs);
            return caps.into_iter().map(|cap| Reason::Bisect.at(cap)).collect();
        };
        let mut round = vec![Reason::Guess { low: bracket.low, high: bracket.high }.at(guess.cap)];
        let spares = self.spares_beside(&guess, map, bracket, jobs);
        round.extend(spares.into_iter().map(|cap| Reason::Spare.at(cap)));
        round
    }

    /// The caps that split a bracket when there is no guess to go by.
    fn bisecting_caps(
        &self,
        map: &CapMap,
        Bracket { low, high }: Bracket,
        jobs: usize,
    ) -> Vec<Mib> {
        let step = self.settings.step;
        if let Start::Guess(first) = self.start
            && low == 0
        {
            // Nothing has failed yet, so double the distance from where the search began.
            let stride = first.saturating_sub(high).max(step);
            return vec![(high.saturating_sub(stride) / step).max(1) * step];
        }
        if let Some(cap) = self.step_outward(map, Bracket { low, high }) {
            return [vec![cap], spread(low, high, (jobs - 1).min(MOST_SPARES), step)].concat();
        }
        if map.reads_free_size && jobs == 1 && low > 0 && high > 3 * low {
            // The program takes what is free, so its need may be any share of that. Halve the
            // ratio.
            let geometric_mean = (low * high).isqrt() / step * step;
            return vec![geometric_mean.max((low / step + 1) * step)];
        }
        spread(low, high, jobs.min(2 * MOST_SPARES), step)
    }

    /// The caps for idle jobs to try beside `guess`: first the repeats that it needs if it is
    /// right, and then caps that help if it is wrong.
    fn spares_beside(
        &self,
        guess: &BracketGuess,
        map: &CapMap,
        Bracket { low, high }: Bracket,
        jobs: usize,
    ) -> Vec<Mib> {
        let Settings { step, repeats, .. } = self.settings;
        let guessed = Span { from: guess.high.saturating_sub(step), to: guess.high };
        let mut spares = Vec::new();
        for cap in [guessed.to, guessed.from].into_iter().filter(|&cap| cap > 0) {
            let runs = map.tally(cap).runs() + u32::from(cap == guess.cap);
            spares.extend(repeat_n(cap, repeats.saturating_sub(runs) as usize));
        }
        let is_elsewhere = |&cap: &Mib| low < cap && cap < high && !guessed.contains(cap);
        let mut spread_count = SPREAD_BESIDE_LATER_GUESS;
        if self.own_trials().next().is_none() {
            let at_floor = self
                .controls_floor()
                .into_iter()
                .flat_map(|floor| [floor, floor.saturating_sub(step)]);
            // If the guess holds, the cap under its failure is likely to be the next to try.
            spares
                .extend(at_floor.chain(guess.cap.checked_sub(step)).filter(is_elsewhere).unique());
            spread_count = SPREAD_BESIDE_FIRST_GUESS;
        }
        let idle = jobs.saturating_sub(1 + spares.len());
        spares.extend(
            spread(low, high, idle.min(spread_count), step).into_iter().filter(is_elsewhere),
        );
        spares
    }

    /// Guesses where the bracket will close, from the runs' floors. `None` means to bisect.
    pub(super) fn guess(
        &self,
        map: &CapMap,
        Bracket { low, high }: Bracket,
    ) -> Option<BracketGuess> {
        let step = self.settings.step;
        let is_within = |&floor: &Mib| low < floor && floor <= high;
        let floors = self.trials.iter().filter_map(|trial| trial.bounds?.floor);
        let of_trials = floors.map(|floor| floor.next_multiple_of(step)).filter(is_within).max();
        let floor = if let Some(doubted) = self.doubted_minimum().filter(is_within) {
            doubted
        } else if self.poor_guesses >= MOST_POOR_GUESSES || map.trust == Trust::Nothing {
            return None;
        } else if let Some(corrected) =
            self.nearest_correction(high).map(|it| it.minimum).filter(is_within)
        {
            corrected
        } else if self.own_trials().next().is_none() && map.reads_free_size {
            // A program that reads the free size may want more than it takes.
            return Some(BracketGuess { cap: high, high });
        } else if self.has_just_missed(low)
            || self.step_outward(map, Bracket { low, high }).is_some()
        {
            of_trials?
        } else if self.own_trials().all(|trial| trial.passed && trial.attempt.cap == high) {
            high
        } else {
            of_trials.or(self.controls_floor().filter(is_within))?
        };
        // `high` is taken to pass already, so a guess of it is tested by the cap just under it.
        let cap = if floor == high { (high - 1) / step * step } else { floor };
        Some(BracketGuess { cap, high: floor })
    }

    /// The trials that were not chosen by a prediction.
    fn own_trials(&self) -> impl Iterator<Item = &Observation> {
        self.trials.iter().filter(|trial| trial.attempt.reason != Reason::Predicted)
    }

    /// The highest floor of any control, rounded up to a step.
    fn controls_floor(&self) -> Option<Mib> {
        let floors = self.controls.iter().filter_map(|control| control.bounds?.floor);
        floors.max().map(|floor| floor.next_multiple_of(self.settings.step))
    }

    /// Chooses a round while no cap above every failure has passed. `None` once the limit has
    /// failed.
    pub(super) fn climbing_round(&self, map: &CapMap, jobs: usize) -> Option<Vec<Attempt>> {
        if map.tally(self.settings.limit).failures > 0 {
            return None;
        }
        let mut round = vec![self.climb(map)];
        let count = (jobs - 1).min(2 * MOST_SPARES);
        let spares = spread(map.highest_failure(), round[0].cap, count, self.settings.step);
        round.extend(spares.into_iter().map(|cap| Reason::Spare.at(cap)));
        Some(round)
    }

    /// Chooses a cap above every failure that may pass.
    fn climb(&self, map: &CapMap) -> Attempt {
        let Settings { step, limit, .. } = self.settings;
        let failure = map.highest_failure();
        if let Some(cap) = self.step_outward(map, Bracket { low: failure, high: limit }) {
            return Reason::Bisect.at(cap);
        }
        let cap = match self.raised_start() {
            Start::Peak(first) | Start::Guess(first) if failure < first => first,
            // The first strides are short, so as not to leap over the passing caps into a window.
            Start::Peak(peak) if map.reads_free_size => failure + (failure - peak).max(peak / 2),
            Start::Peak(_) => 2 * failure,
            Start::Guess(guess) => failure + (failure - guess),
        };
        Reason::Bisect.at(cap.max(failure + 1).next_multiple_of(step).min(limit))
    }
}
