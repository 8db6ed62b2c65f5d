//! The results of runs that go into the search, and the attempts that come out of it.

use super::Settings;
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
    /// Whether the run asked how much memory is free, which differs between the caps in the span.
    pub read_free_size: bool,
    /// Whether the run met the cap in a stream-ordered pool. How much such a pool holds depends on
    /// how quickly the GPU gets to its frees.
    pub depends_on_timing: bool,
    /// Whether it failed by growth that could not be refused, and so had no chance to get over it.
    pub has_overrun: bool,
}

/// The result of one trial under a cap.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub attempt: Attempt,
    pub passed: bool,
    /// Whether it ran with no other trial beside it.
    pub was_alone: bool,
    pub peak: Mib,
    pub bounds: Option<CapBounds>,
}

/// The result of one run with no cap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Control {
    pub peak: Mib,
    /// What its first context took. No lower cap is worth a look.
    pub first_level: Mib,
    pub bounds: Option<CapBounds>,
    pub replayed: Option<ReplayedNeed>,
    /// Whether it was run as a sample of a need that varies.
    pub is_a_sample: bool,
    /// Whether another process held a part of the card.
    pub had_neighbour: bool,
}

/// What one run needed, by the replay of its own recording.
#[derive(Clone, Copy, Debug)]
pub struct ReplayedNeed {
    pub minimum: Mib,
    /// The lowest cap above every one at which it would have failed.
    pub safe: Mib,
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
    /// Takes a sample of a need that varies.
    Sample,
    /// Runs the cap to ask for, which is to cover such a need.
    Cover,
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

impl CapBounds {
    /// The run's span, cut off at the highest cap that the search may try.
    pub fn within(self, settings: Settings) -> Span {
        Span { to: self.span.to.min(settings.limit), ..self.span }
    }
}

impl Observation {
    pub fn has_overrun(&self) -> bool {
        self.bounds.is_some_and(|bounds| bounds.has_overrun)
    }

    /// Whether it is no sample, and failed by an overrun under a cap well above a `pass`. The program
    /// had then filled its cap with memory that it can do without.
    pub fn overran_well_above(&self, pass: Mib) -> bool {
        self.has_overrun()
            && !self.attempt.reason.is_of_sampling()
            && pass < well_under(self.attempt.cap)
    }

    /// The trial's span, cut down to the caps that the search can try. With no bounds, its own cap.
    pub fn claim(&self, Settings { step, limit, .. }: Settings) -> Span {
        let cap = self.attempt.cap;
        self.bounds.map_or(Span::at(cap), |bounds| Span {
            from: bounds.span.from.next_multiple_of(step).clamp(step.min(cap), cap),
            to: if bounds.span.to >= limit {
                limit
            } else {
                (bounds.span.to / step * step).max(cap)
            },
        })
    }
}

impl Control {
    /// What the run needed: its minimum by replay, or else its peak.
    pub fn need(&self) -> Mib {
        self.replayed.map_or(self.peak, |need| need.minimum)
    }

    /// The control's span, cut down to the caps that the search can try, if any are left.
    pub fn claim(&self, Settings { step, limit, .. }: Settings) -> Option<Span> {
        let span = self.bounds?.span.overlap(Span { from: 1, to: limit })?;
        let from = span.from.next_multiple_of(step).min(limit);
        let to = if span.to == limit { limit } else { span.to / step * step };
        (from <= to).then_some(Span { from, to })
    }
}

impl Reason {
    /// An attempt at `cap` for this reason.
    pub fn at(self, cap: Mib) -> Attempt {
        Attempt { cap, reason: self }
    }

    pub fn is_of_sampling(self) -> bool {
        matches!(self, Self::Sample | Self::Cover)
    }
}

/// A size so far under `mib` that luck is unlikely to explain the gap: by a quarter.
pub fn well_under(mib: Mib) -> Mib {
    mib - mib / 4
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
