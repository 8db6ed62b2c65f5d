//! What goes into the search, and the attempts that come out of it.

use crate::io::size::Mib;
use serde::{Deserialize, Serialize};

/// The caps from `from` to `to`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub from: Mib,
    pub to: Mib,
}

/// What a run's allocations showed about caps other than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapBounds {
    /// Under any of these caps, the run would have had the same answer to every request.
    pub span: Span,
    /// A level of memory that the program seems unable to do without: a guess at the minimum.
    pub floor: Option<Mib>,
    /// The run asked how much memory is free, and the answer differs between the caps in the span.
    pub read_free_size: bool,
    /// The run met the cap in a pool, whose size depends on how quickly the GPU gets to its frees.
    pub depends_on_timing: bool,
}

/// The result of one trial under a cap.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub attempt: Attempt,
    pub passed: bool,
    /// No other trial ran beside it.
    pub was_alone: bool,
    pub bounds: Option<CapBounds>,
}

/// The result of one run with no cap.
#[derive(Clone, Copy, Debug)]
pub struct Control {
    pub peak: Mib,
    /// What its first context took. No lower cap is worth a look.
    pub first_level: Mib,
    pub bounds: Option<CapBounds>,
}

/// A cap to try, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub cap: Mib,
    pub reason: Reason,
}

/// Why the search tries a cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// Tests a guess at where, between `low` and `high`, failing turns into passing.
    Guess { low: Mib, high: Mib },
    /// Tests what a replay predicts.
    Predicted,
    /// Splits a bracket with no guess to go by, or climbs towards a first pass.
    Bisect,
    /// Runs or repeats an end of a bracket, a failure above a pass, or the recommended cap.
    Confirm,
    /// Looks for a pass under the minimum.
    Below,
    /// Looks for a failure above the minimum.
    Above,
    /// Looks for a failure above the peak.
    OverThePeak,
    /// Tries a cap that no trial covers, for `--thorough`.
    Thorough,
    /// Uses a job that would be idle.
    Spare,
}

impl Span {
    /// The span of just `cap`.
    pub fn at(cap: Mib) -> Self {
        Self { from: cap, to: cap }
    }

    pub fn contains(self, cap: Mib) -> bool {
        (self.from..=self.to).contains(&cap)
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let (from, to) = (self.from.max(other.from), self.to.min(other.to));
        (from <= to).then_some(Self { from, to })
    }

    /// How many caps it holds, at intervals of `step`.
    pub fn caps(self, step: Mib) -> u64 {
        (self.to - self.from) / step + 1
    }
}

impl Reason {
    /// An attempt at `cap` for this reason.
    pub fn at(self, cap: Mib) -> Attempt {
        Attempt { cap, reason: self }
    }
}

/// Up to `count` multiples of `step` that divide the caps between `low` and `high` evenly.
pub fn spread(low: Mib, high: Mib, count: usize, step: Mib) -> Vec<Mib> {
    let parts = count as u64 + 1;
    let even = (1..parts).map(|part| low + high.saturating_sub(low) * part / parts);
    let mut caps: Vec<_> =
        even.map(|cap| (cap / step).max(low / step + 1) * step).filter(|&cap| cap < high).collect();
    caps.dedup();
    caps
}
