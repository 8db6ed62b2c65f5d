//! Chooses the next values to try. A value's *position* is its index in the range, and the *gap* is
//! the positions between the highest pass and the failure above it.

use super::guess::{LevelLimit, LimitGuess, Point};
use crate::scenario::ValueRange;
use itertools::Itertools;

/// How many more values than bisection a search may try.
pub const SPARE_TRIALS: u32 = 5;
/// With no guess, the next value lies this far up the gap on a logarithmic scale. Ranges are
/// usually generous, and a pass shows more than a failure.
const BLIND_SHARE: f64 = 0.65;

/// What the runs at one value showed.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub value: u64,
    pub passed: bool,
    /// What it reached of each limit. A run that failed may have been about to take more.
    pub levels: Vec<Option<f64>>,
}

/// A search for the largest value, as far as it has come.
pub struct Largest<'a> {
    pub range: ValueRange,
    pub limits: &'a [LevelLimit],
    /// The values that have been run, each once, in rising order.
    pub seen: &'a [Sighting],
}

/// The highest value that passed, and the lowest above it that failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    pub pass: Option<u64>,
    pub failure: Option<u64>,
}

impl Largest<'_> {
    pub fn edge(&self) -> Edge {
        let pass = self.seen.iter().rfind(|it| it.passed).map(|it| it.value);
        let failure = self.seen.iter().map(|it| it.value).find(|&value| Some(value) > pass);
        Edge { pass, failure }
    }

    /// Up to `most` values to try next, the most useful first. Empty once the gap holds no value.
    pub fn next(&self, most: usize) -> Vec<u64> {
        let (below, above) = self.gap();
        if above - below <= 1 {
            return Vec::new();
        }
        // The lowest value is the quickest to run, and shows what the others grow from.
        if below < 0 {
            return vec![self.range.low];
        }
        let allowed = bisection_trials(self.range) + SPARE_TRIALS;
        let left = allowed.saturating_sub(self.seen.len() as u32 + 1);
        let wanted = match self.guess() {
            // A cautious pass is not worth losing the freedom to try the line's guess after it.
            Some(LimitGuess::Cautious { value, on_a_line })
                if above - self.position_of(on_a_line) <= (1 << left) / 8 =>
            {
                self.position_of(value)
            }
            Some(LimitGuess::Edge(value) | LimitGuess::Cautious { on_a_line: value, .. }) => {
                // Both sides of the edge must be run. Start with the one that cuts more off the
                // gap.
                let pass = self.position_of(value);
                if above - (pass + 1) >= pass - below { pass + 1 } else { pass }
            }
            None => self.blind(below, above, BLIND_SHARE),
        };
        // Either outcome must leave a gap that bisection can close with the trials that are left.
        let widest = (1i64 << left).max((above - below + 1) / 2);
        let first = wanted.clamp((above - widest).max(below + 1), (below + widest).min(above - 1));
        let others =
            self.spares(wanted, most).into_iter().filter(|at| (below + 1..above).contains(at));
        [first].into_iter().chain(others).unique().take(most).map(|at| self.value_at(at)).collect()
    }

    /// About how many more values bisection would try.
    pub fn trials_left(&self) -> u64 {
        let (below, above) = self.gap();
        ((above - below) as u64).next_power_of_two().ilog2().into()
    }

    /// Positions for idle jobs: ever further on both sides of a guess, or else spread over the gap.
    fn spares(&self, wanted: i64, most: usize) -> Vec<i64> {
        let (below, above) = self.gap();
        if !matches!(self.guess(), Some(LimitGuess::Edge(_))) && above - below > most as i64 + 1 {
            return (1..most).map(|at| self.blind(below, above, at as f64 / most as f64)).collect();
        }
        let distances = [0, 1, 2, 3].into_iter().chain((1..20).map(|power| 2 * 3i64.pow(power)));
        distances.flat_map(|distance| [wanted - distance, wanted + distance]).collect()
    }

    /// The most cautious of the limits' guesses.
    fn guess(&self) -> Option<LimitGuess> {
        let Edge { pass, failure } = self.edge();
        let gap = (pass? as f64, failure.unwrap_or(self.range.high + self.range.step) as f64);
        let guesses = self.limits.iter().enumerate().filter_map(|(at, limit)| {
            let mut failures = self.points(at, false);
            failures.retain(|point| point.value > gap.0);
            limit.guess(&self.points(at, true), &failures, gap)
        });
        // A failure that no limit accounts for has another cause, which only bisection can find.
        let is_explained = |guess: &LimitGuess| failure.is_none() || guess.value() < gap.1;
        guesses.filter(is_explained).min_by(|left, right| left.value().total_cmp(&right.value()))
    }

    /// The levels that the passes, or the failures, reached of the limit at index `limit`.
    fn points(&self, limit: usize, passed: bool) -> Vec<Point> {
        let seen = self.seen.iter().filter(|it| it.passed == passed);
        seen.filter_map(|it| Some(Point { value: it.value as f64, level: it.levels[limit]? }))
            .collect()
    }

    /// The positions of the edge's pass and failure. With no pass, the first is -1. With no
    /// failure, the second is just past the range.
    fn gap(&self) -> (i64, i64) {
        let Edge { pass, failure } = self.edge();
        let position = |value: u64| self.position_of(value as f64);
        (pass.map_or(-1, position), failure.map_or(self.range.count() as i64, position))
    }

    /// The position that lies `share` of the way up a gap, on a logarithmic scale.
    fn blind(&self, below: i64, above: i64, share: f64) -> i64 {
        let [low, high] = [below + 1, above].map(|at| self.value_at(at) as f64);
        self.position_of(low.powf(1.0 - share) * high.powf(share))
    }

    /// The position of the highest value that is at most `value`.
    fn position_of(&self, value: f64) -> i64 {
        ((value - self.range.low as f64) / self.range.step as f64).floor() as i64
    }

    fn value_at(&self, position: i64) -> u64 {
        self.range.low + position as u64 * self.range.step
    }
}

/// The most trials that bisection takes over `range`, in which any value or none may be the answer.
pub fn bisection_trials(range: ValueRange) -> u32 {
    (range.count() + 1).next_power_of_two().ilog2()
}
