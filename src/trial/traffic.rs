//! Compares a trial's traffic with that of runs that did the whole job.
//!
//! What goes into and comes out of the GPU tells the job; launches only tell how it was done.

use super::{Counts, Traffic};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// Traffic that differs by under one part in this many is the same. One layer of 80 must show.
const PARTS: u64 = 1000;
/// So little more is no streaming of weights. Less has no such floor: a result can be 4 bytes.
const HARMLESS_EXTRA_BYTES: u64 = 256 << 10;
/// Attempts that failed may take the traffic to at most this many times the usual.
const MOST_ATTEMPTS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    Up,
    Down,
}

/// The least and the most traffic of runs that did the whole job.
#[derive(Clone, Copy)]
pub struct UsualTraffic {
    low: Traffic,
    high: Traffic,
}

/// Traffic outside the usual range. It reads as the end of "it ...".
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub direction: Direction,
    pub bytes: u64,
    /// The nearer end of that range.
    usual: u64,
}

impl Direction {
    const BOTH: [Self; 2] = [Self::Up, Self::Down];

    pub fn of(self, traffic: Traffic) -> u64 {
        if self == Self::Up { traffic.up } else { traffic.down }
    }

    pub fn verb(self) -> &'static str {
        if self == Self::Up { "uploaded" } else { "downloaded" }
    }
}

impl UsualTraffic {
    pub fn of(runs: impl Iterator<Item = Traffic> + Clone) -> Self {
        let [up, down] = Direction::BOTH.map(|direction| {
            runs.clone().map(|run| direction.of(run)).minmax().into_option().unwrap_or_default()
        });
        Self { low: (up.0, down.0).into(), high: (up.1, down.1).into() }
    }

    /// The least and the most bytes up, and then those down.
    pub fn ranges(self) -> [[u64; 2]; 2] {
        Direction::BOTH.map(|direction| [self.low, self.high].map(|end| direction.of(end)))
    }

    /// Whether the runs agree in `direction`.
    pub fn is_steady(&self, direction: Direction) -> bool {
        let (low, high) = (direction.of(self.low), direction.of(self.high));
        high - low <= low / PARTS
    }

    pub fn is_steady_both_ways(&self) -> bool {
        Direction::BOTH.into_iter().all(|direction| self.is_steady(direction))
    }

    /// How `traffic` differs, if it does. Less comes before more, since it means missing work.
    pub fn difference(&self, traffic: Traffic) -> Option<Difference> {
        let each = Direction::BOTH.map(|direction| self.compare(direction, direction.of(traffic)));
        each.into_iter().flatten().min_by_key(|difference| difference.is_more())
    }

    /// Whether `traffic` is under the usual in `direction`.
    pub fn is_under(&self, direction: Direction, traffic: Traffic) -> bool {
        self.compare(direction, direction.of(traffic)).is_some_and(|it| !it.is_more())
    }

    /// Whether a run's extra traffic is that of attempts that ran out of memory and were made again.
    /// `launches` are those of a usual run.
    pub fn is_from_failed_attempts(&self, run: &Counts, launches: u64) -> bool {
        let Some(before) = run.traffic_before_setback else {
            return false;
        };
        Direction::BOTH.into_iter().all(|direction| {
            let Some(difference) = self.compare(direction, direction.of(run.traffic)) else {
                return true;
            };
            let Difference { bytes, usual, .. } = difference;
            let after = bytes.saturating_sub(direction.of(before));
            // Streaming weights after a refusal copies more too. But it launches no more, does not
            // start from the beginning, and copies more after the refusal than it adds.
            let was_redone = || {
                run.launches > launches
                    || self.compare(direction, after).is_none()
                    || after <= bytes - usual
            };
            difference.is_more()
                && bytes <= usual.saturating_mul(MOST_ATTEMPTS)
                && !self.compare(direction, after).is_some_and(Difference::is_more)
                && was_redone()
        })
    }

    /// Compares `bytes` with the range, which is first widened on each side by 1.5 times its width.
    fn compare(&self, direction: Direction, bytes: u64) -> Option<Difference> {
        let (low, high) = (direction.of(self.low), direction.of(self.high));
        let slack = ((high - low).saturating_mul(3) / 2).max(low / PARTS);
        let usual = match bytes {
            _ if bytes < low.saturating_sub(slack) => low,
            _ if bytes > high.saturating_add(slack.max(HARMLESS_EXTRA_BYTES)) => high,
            _ => return None,
        };
        Some(Difference { direction, bytes, usual })
    }
}

impl Difference {
    fn is_more(self) -> bool {
        self.bytes > self.usual
    }
}

impl Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (verb, ratio) = (self.direction.verb(), self.bytes as f64 / self.usual as f64);
        let percent = 100.0 * (ratio - 1.0).abs();
        let decimals = usize::from(!(1.0..99.0).contains(&percent));
        match (self.bytes, self.usual) {
            (0, _) => write!(out, "{verb} nothing"),
            (bytes, 0) => write!(out, "{verb} {bytes} bytes in place of none"),
            _ if ratio >= 2.0 => write!(out, "{verb} {ratio:.1} times as much"),
            _ if ratio > 1.0 => write!(out, "{verb} {percent:.decimals$}% more"),
            _ => write!(out, "{verb} {percent:.decimals$}% less"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1_000_000;

    fn usual(runs: &[(u64, u64)]) -> UsualTraffic {
        UsualTraffic::of(runs.iter().map(|&run| run.into()))
    }

    fn words(runs: &[(u64, u64)], trial: (u64, u64)) -> String {
        usual(runs).difference(trial.into()).map(|it| it.to_string()).unwrap_or_default()
    }

    #[test]
    fn runs_that_agree_allow_hardly_any_difference() {
        let runs = [(8000 * MB, 8); 2];
        assert_eq!(words(&runs, (7900 * MB, 8)), "uploaded 1% less");
        assert_eq!(words(&runs, (7960 * MB, 8)), "uploaded 0.5% less");
        assert_eq!(words(&runs, (8000 * MB, 4)), "downloaded 50% less");
        assert_eq!(words(&runs, (9000 * MB, 0)), "downloaded nothing");
        assert_eq!(words(&runs, (28_000 * MB, 8)), "uploaded 3.5 times as much");
        assert_eq!(words(&runs, (7999 * MB, 4096)), "");
    }

    #[test]
    fn runs_that_vary_allow_their_spread_in_that_direction_alone() {
        let runs = [(2000 * MB, 90 * MB), (2000 * MB, 110 * MB)];
        assert_eq!([60, 140].map(|down| words(&runs, (2000 * MB, down * MB))), ["", ""]);
        assert_eq!(words(&runs, (2000 * MB, 45 * MB)), "downloaded 50% less");
        assert_eq!(words(&runs, (1960 * MB, 100 * MB)), "uploaded 2% less");
    }

    #[test]
    fn a_repeated_attempt_is_told_from_streaming() {
        // A usual run uploads 100 MB of weights and 150 MB of inputs, in 245 launches.
        let is_excused = |before: Option<u64>, total: u64, launches| {
            let run = Counts {
                launches,
                traffic: (total * MB, 0).into(),
                traffic_before_setback: before.map(|before| (before * MB, 0).into()),
                ..Counts::default()
            };
            usual(&[(250 * MB, 0)]).is_from_failed_attempts(&run, 245)
        };
        assert!(is_excused(Some(175), 325, 2181), "smaller batches");
        assert!(is_excused(Some(100), 350, 245), "all again");
        assert!(is_excused(Some(250), 400, 245), "the inputs again");
        assert!(!is_excused(Some(90), 320, 245), "a few weights streamed");
        assert!(!is_excused(Some(50), 600, 2181), "many weights streamed");
        assert!(!is_excused(Some(1900), 2000, 2181), "refused at every step");
        assert!(!is_excused(Some(100), 200, 2181), "less");
        assert!(!is_excused(None, 400, 2181), "never refused");
    }
}
