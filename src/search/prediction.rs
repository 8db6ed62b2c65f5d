//! What a replay expects of every cap, and how that is held against the runs.

use super::claims::Claims;
use super::{Settings, Span};
use crate::io::size::Mib;
use itertools::Itertools;
use serde::Serialize;

/// Which caps are expected to pass. None of it has been run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Prediction {
    /// The lowest cap that passes.
    pub minimum: Mib,
    /// The caps above it that fail, lowest first.
    pub windows: Vec<Span>,
    /// Nothing is predicted above this cap. It is [`Mib::MAX`] if every cap was replayed.
    pub known_to: Mib,
    /// The *doubted band*: caps under the minimum that pass if the program can do without a tensor.
    pub doubt: Option<Span>,
}

/// What a finished search had been told to expect, for the caps that it could try.
#[derive(Clone, Debug, PartialEq)]
pub struct Predicted {
    pub minimum: Mib,
    /// The first and the last cap of each window.
    pub windows: Vec<Span>,
    /// The highest cap that was replayed, unless all were.
    pub up_to: Option<Mib>,
    /// Whether every run agrees with it.
    pub has_held: bool,
    /// Whether it stood in for all the trials that would have looked for windows.
    pub was_trusted: bool,
}

impl Prediction {
    /// The lowest cap above every failure.
    pub fn safe(&self) -> Mib {
        self.windows.last().map_or(self.minimum, |window| window.to + 1)
    }

    pub(super) fn fails_at(&self, cap: Mib) -> bool {
        self.failing().any(|span| span.contains(cap))
    }

    /// The prediction for only those caps that are multiples of the step. A window then runs from
    /// its first cap to just under the next that passes. `None` if the search cannot try the safe
    /// cap.
    pub(super) fn on_the_grid(&self, Settings { step, limit, .. }: Settings) -> Option<Self> {
        let mut failing = Vec::<Span>::new();
        for span in self.failing() {
            let first = span.from.next_multiple_of(step);
            let next_pass = (span.to + 1).next_multiple_of(step);
            // A window between two multiples vanishes, and two with no multiple between them merge.
            if first < next_pass {
                let adjoining = failing.pop_if(|lower| lower.to + 1 >= first);
                failing
                    .push(Span { from: adjoining.map_or(first, |it| it.from), to: next_pass - 1 });
            }
        }
        let (under_the_minimum, windows) = failing.split_first()?;
        let narrowed =
            |band: Span| Span { from: band.from.next_multiple_of(step), to: band.to / step * step };
        let on_grid = Self {
            minimum: under_the_minimum.to + 1,
            windows: windows.to_vec(),
            known_to: self.known_to,
            doubt: self.doubt.map(narrowed).filter(|band| band.to > 0),
        };
        (on_grid.safe() <= limit.min(self.known_to)).then_some(on_grid)
    }

    /// Whether nothing in `claims` contradicts the prediction.
    pub(super) fn agrees_with(&self, claims: &Claims) -> bool {
        let fails_in = |span: &Span| self.failing().any(|failing| failing.overlap(*span).is_some());
        let fails_throughout = |span: &Span| {
            span.from > self.known_to || self.failing().any(|it| it.overlap(*span) == Some(*span))
        };
        !claims.passing.iter().any(fails_in) && claims.failing.iter().all(fails_throughout)
    }

    /// The minimum and the safe cap, each after the cap one step under it.
    pub(super) fn ends(&self, step: Mib) -> impl Iterator<Item = Mib> {
        let brackets = [self.minimum, self.safe()].into_iter().dedup();
        brackets.flat_map(move |high| [high - step, high]).filter(|&cap| cap > 0)
    }

    /// The cap just above each window, and then the lowest cap of each.
    pub(super) fn edges(&self) -> impl Iterator<Item = Mib> {
        let tops = self.windows.iter().map(|window| window.to + 1);
        tops.chain(self.windows.iter().map(|window| window.from))
    }

    /// The spans that are expected to fail: all caps under the minimum, and then each window.
    fn failing(&self) -> impl Iterator<Item = Span> {
        [Span { from: 0, to: self.minimum - 1 }].into_iter().chain(self.windows.iter().copied())
    }
}
