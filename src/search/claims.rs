//! Lists of the spans of caps that pass and of those that fail, and the questions asked of them.

use super::Span;
use crate::io::size::Mib;
use itertools::Itertools;

/// The spans that pass and the spans that fail, each sorted. A search keeps only claims that have
/// no [`Claims::overlaps`].
#[derive(Clone, Default)]
pub struct Claims {
    pub passing: Vec<Span>,
    pub failing: Vec<Span>,
}

impl Claims {
    /// The caps that are claimed both to pass and to fail.
    pub fn overlaps(&self) -> Vec<Span> {
        let pairs = self.passing.iter().cartesian_product(&self.failing);
        pairs.filter_map(|(pass, failure)| pass.overlap(*failure)).collect()
    }

    /// The lowest passing cap above a failure, or above zero.
    pub fn pass_above(&self, failure: Mib) -> Option<Mib> {
        self.passing.iter().map(|span| span.from).find(|&cap| cap > failure)
    }

    /// The highest failing cap under a pass, or else zero, which fails with no need of a trial.
    pub fn failure_under(&self, pass: Mib) -> Mib {
        self.failing.iter().map(|span| span.to).filter(|&cap| cap < pass).max().unwrap_or(0)
    }

    /// The span from the first failure above `pass` to the last one under the next pass.
    pub fn failures_above(&self, pass: Mib) -> Option<Span> {
        let from = self.failing.iter().map(|span| span.from).find(|&cap| cap > pass)?;
        Some(Span { from, to: self.failure_under(self.pass_above(from).unwrap_or(Mib::MAX)) })
    }

    pub fn passes_at(&self, cap: Mib) -> bool {
        self.passing.iter().any(|span| span.contains(cap))
    }

    /// Whether `cap` is in any span, passing or failing.
    pub fn covers(&self, cap: Mib) -> bool {
        self.passes_at(cap) || self.failing.iter().any(|span| span.contains(cap))
    }

    /// The stretches of caps within `range` that no span covers, lowest first.
    pub fn stretches(&self, range: Span, step: Mib) -> Vec<Span> {
        let (mut stretches, mut from) = (Vec::new(), range.from.next_multiple_of(step));
        let end = Span::at(range.to + 1);
        for span in self.passing.iter().merge(&self.failing).chain([&end]) {
            let to = span.from.saturating_sub(1).min(range.to) / step * step;
            if from <= to {
                stretches.push(Span { from, to });
            }
            from = from.max((span.to / step + 1) * step);
        }
        stretches
    }
}
