//! Compares a trial's traffic with that of runs that did the whole job.
//!
//! *Traffic* is the bytes copied to and from the GPU. They show which job was done, while kernel
//! launches show only how it was done.

use crate::io::words::counted;
use crate::trial::Traffic;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// Traffic counts as the same if it differs by under one part in this many. That is fine enough to
/// show one skipped layer of 80.
const PARTS: u64 = 1000;
/// Extra traffic up to this size is ignored, since it is too little to be streamed weights. Missing
/// traffic has no such floor: a whole result can be 4 bytes.
const HARMLESS_EXTRA_BYTES: u64 = 256 << 10;

/// The direction of a copy: up is to the GPU, and down is from it.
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
    pub fn is_steady_in(&self, direction: Direction) -> bool {
        let (low, high) = (direction.of(self.low), direction.of(self.high));
        high - low <= low / PARTS
    }

    /// Whether they agree in both directions.
    pub fn is_steady(&self) -> bool {
        Direction::BOTH.into_iter().all(|direction| self.is_steady_in(direction))
    }

    /// How `traffic` differs, if it does. Less comes before more, since it means missing work.
    pub fn difference(&self, traffic: Traffic) -> Option<Difference> {
        let each = Direction::BOTH.map(|direction| self.compare(direction, direction.of(traffic)));
        each.into_iter().flatten().min_by_key(|difference| difference.is_more())
    }

    /// How `traffic` differs from runs that all copied the very same, if it does by even a byte.
    pub fn exact_difference(&self, traffic: Traffic) -> Option<Difference> {
        let each = Direction::BOTH.map(|direction| self.compare_exactly(direction, traffic));
        each.into_iter().flatten().min_by_key(|difference| difference.is_more())
    }

    /// How far `traffic` is under the usual in `direction`. If it `is_exact`, any lack counts.
    pub fn lack(
        &self,
        direction: Direction,
        traffic: Traffic,
        is_exact: bool,
    ) -> Option<Difference> {
        let difference = match is_exact {
            true => self.compare_exactly(direction, traffic),
            false => self.compare(direction, direction.of(traffic)),
        };
        difference.filter(|difference| !difference.is_more())
    }

    /// Whether `traffic` is clearly above the usual in `direction`.
    pub fn is_exceeded_by(&self, direction: Direction, traffic: Traffic) -> bool {
        direction.of(traffic) > direction.of(self.high).saturating_add(self.slack(direction))
    }

    fn compare_exactly(&self, direction: Direction, traffic: Traffic) -> Option<Difference> {
        let (bytes, usual) = (direction.of(traffic), direction.of(self.low));
        (bytes != usual).then_some(Difference { direction, bytes, usual })
    }

    /// Compares `bytes` with the range, which is first widened by its slack.
    fn compare(&self, direction: Direction, bytes: u64) -> Option<Difference> {
        let (low, high) = (direction.of(self.low), direction.of(self.high));
        let slack = self.slack(direction);
        let usual = match bytes {
            _ if bytes < low.saturating_sub(slack) => low,
            _ if bytes > high.saturating_add(slack.max(HARMLESS_EXTRA_BYTES)) => high,
            _ => return None,
        };
        Some(Difference { direction, bytes, usual })
    }

    /// How far outside the range a run may lie by chance: 1.5 times its width.
    fn slack(&self, direction: Direction) -> u64 {
        let (low, high) = (direction.of(self.low), direction.of(self.high));
        ((high - low).saturating_mul(3) / 2).max(low / PARTS)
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
            (bytes, usual) if percent < 0.1 => {
                let side = if self.is_more() { "more" } else { "less" };
                write!(out, "{verb} {} {side}", counted(bytes.abs_diff(usual), "byte"))
            }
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
}
