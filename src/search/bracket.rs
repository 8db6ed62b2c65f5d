//! Finds a cap that passes, and narrows the caps between a failure and a pass down to one step.

use super::map::{Map, Trust};
use super::observation::spread;
use super::{Attempt, Observation, Reason, Search, Settings, Start};
use crate::io::size::Mib;
use itertools::Itertools;
use std::iter::repeat_n;

/// After this many guesses that did not halve a bracket, it is bisected. Going from refusal to
/// refusal would take hundreds of trials for a language model.
pub const MOST_POOR_GUESSES: u32 = 3;
/// Limits the trials that only fill idle jobs. Contexts are made one at a time, so each further
/// trial in a round delays all of them.
pub const MOST_SPARES: usize = 8;

/// How many spares are spread over the bracket beside the first guess, at the peak. They are few
/// because that guess is mostly right.
const SPREAD_BESIDE_FIRST_GUESS: usize = 2;
/// How many are spread beside any later guess.
const SPREAD_BESIDE_LATER_GUESS: usize = 6;

/// Two caps between which failing turns into passing: `low` is taken to fail, and `high` to pass.
#[derive(Clone, Copy)]
pub struct Bracket {
    pub low: Mib,
    pub high: Mib,
}

/// A guess that a bracket will close at `high`, and the `cap` to try in order to test it.
pub struct Guess {
    pub cap: Mib,
    pub high: Mib,
}

impl Search {
    /// The bracket from `high` down to the nearest failure. A guided search also takes the caps
    /// under the first context to fail.
    pub(super) fn bracket_under(&self, map: &Map, high: Mib) -> Bracket {
        let mut low = map.believed.failure_under(high);
        let first_level = self.range(high).from.next_multiple_of(self.settings.step);
        if self.settings.is_guided && first_level <= high {
            low = low.max(first_level - self.settings.step);
        }
        Bracket { low, high }
    }

    /// Chooses the trials for a bracket that is wider than a step, the most useful first.
    pub(super) fn narrow(&self, map: &Map, bracket: Bracket, jobs: usize) -> Vec<Attempt> {
        let (Bracket { low, high }, Settings { step, repeats, .. }) = (bracket, self.settings);
        let Some(guess) = self.guess(map, bracket) else {
            let caps = match self.start {
                Start::Guess(guess) if low == 0 => {
                    vec![
                        (high.saturating_sub(guess.saturating_sub(high).max(step)) / step).max(1)
                            * step,
                    ]
                }
                // It takes what is there, so its need may be any share of that. Halve the ratio.
                _ if map.reads_free_size && jobs == 1 && low > 0 && high > 3 * low => {
                    vec![((low * high).isqrt() / step * step).max((low / step + 1) * step)]
                }
                _ => spread(low, high, jobs.min(2 * MOST_SPARES), step),
            };
            return caps.into_iter().map(|cap| Reason::Bisect.at(cap)).collect();
        };
        let mut round = vec![Reason::Guess { low, high }.at(guess.cap)];
        let missing =
            |cap| repeats.saturating_sub(map.tally(cap).runs() + u32::from(cap == guess.cap));
        let ends = [guess.high, guess.high.saturating_sub(step)].into_iter().filter(|&cap| cap > 0);
        let mut spares: Vec<_> =
            ends.flat_map(|cap| repeat_n(cap, missing(cap) as usize)).collect();
        let is_apart = |cap: &Mib| {
            (low + 1..high).contains(cap)
                && !(guess.high.saturating_sub(step)..=guess.high).contains(cap)
        };
        let mut spread_count = SPREAD_BESIDE_LATER_GUESS;
        if self.own_trials().next().is_none() {
            let at_floor = self
                .controls_floor()
                .into_iter()
                .flat_map(|floor| [floor, floor.saturating_sub(step)]);
            // If the guess holds, the cap under its failure is likely to be the next to try.
            spares.extend(at_floor.chain(guess.cap.checked_sub(step)).filter(is_apart).unique());
            spread_count = SPREAD_BESIDE_FIRST_GUESS;
        }
        let idle = jobs.saturating_sub(1 + spares.len());
        spares.extend(spread(low, high, idle.min(spread_count), step).into_iter().filter(is_apart));
        round.extend(spares.into_iter().map(|cap| Reason::Spare.at(cap)));
        round
    }

    /// Guesses where the bracket will close, from the runs' floors. `None` means to bisect.
    pub(super) fn guess(&self, map: &Map, Bracket { low, high }: Bracket) -> Option<Guess> {
        let step = self.settings.step;
        let is_within = |&floor: &Mib| low < floor && floor <= high;
        let doubted = self.doubted_minimum(map).filter(is_within);
        let floor = match map.trust {
            _ if doubted.is_some() => doubted,
            _ if self.poor_guesses >= MOST_POOR_GUESSES => None,
            Trust::Nothing => Some(map.refused_level).filter(is_within),
            // A program that reads the free size may want more than it takes.
            _ if self.own_trials().next().is_none() && map.reads_free_size => {
                return Some(Guess { cap: high, high });
            }
            _ if self.own_trials().all(|it| it.passed && it.attempt.cap == high) => Some(high),
            _ => {
                let floors = self.trials.iter().filter_map(|trial| trial.bounds?.floor);
                let floors = floors.map(|floor| floor.next_multiple_of(step));
                floors.filter(is_within).max().or(self.controls_floor().filter(is_within))
            }
        }?;
        Some(Guess {
            cap: if floor == high { (high - 1) / step * step } else { floor },
            high: floor,
        })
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

    /// Chooses a cap above every failure that may pass. `None` once the limit has failed.
    pub(super) fn climb(&self, map: &Map) -> Option<Attempt> {
        let Settings { step, limit, .. } = self.settings;
        let failure = map.highest_failure();
        let cap = match self.start() {
            _ if map.tally(limit).failures > 0 => return None,
            _ if map.refused_level > failure && self.poor_guesses < MOST_POOR_GUESSES => {
                return Some(Reason::Guess { low: 0, high: limit }.at(map.refused_level));
            }
            Start::Peak(first) | Start::Guess(first) if failure < first => first,
            // Short strides at first, so as not to leap over a passing band into a window.
            Start::Peak(peak) if map.reads_free_size => failure + (failure - peak).max(peak / 2),
            Start::Peak(_) => 2 * failure,
            Start::Guess(guess) => failure + (failure - guess),
        };
        Some(Reason::Bisect.at(cap.max(failure + 1).next_multiple_of(step).min(limit)))
    }
}
