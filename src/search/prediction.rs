//! What a replay expects of every cap, and the trials that test it.
//!
//! A prediction only chooses caps. It *holds* while no run contradicts it. Once one does, the search
//! goes on from the trials so far, by its own guesses.

use super::map::{Claims, Map, Trust};
use super::reading::Reading;
use super::{Attempt, Control, Reason, Search, Settings, Span};
use crate::io::size::Mib;
use itertools::Itertools;
use serde::Serialize;

/// Idle jobs also run the windows under the highest, if there are at most so many.
const SPARE_WINDOWS: usize = 2;

/// Which caps are expected to pass. None of it has been run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Prediction {
    /// The lowest cap that passes.
    pub minimum: Mib,
    /// The caps above it that fail, lowest first.
    pub windows: Vec<Span>,
    /// Nothing is predicted above this cap. It is [`Mib::MAX`] if every cap was replayed.
    pub known_to: Mib,
    /// Caps under the minimum that pass if the program can do without a tensor.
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

    /// The prediction for the multiples of the step alone. A window then runs from its first cap to
    /// just under the next that passes. `None` if the search cannot try its safe cap.
    pub(super) fn on_the_grid(&self, Settings { step, limit, .. }: Settings) -> Option<Self> {
        let up = |cap: Mib| cap.next_multiple_of(step);
        let failing = self.failing().map(|span| (up(span.from), up(span.to + 1)));
        let mut failing = (failing.filter(|(first, next_pass)| first < next_pass))
            .coalesce(
                |low, high| if low.1 >= high.0 { Ok((low.0, high.1)) } else { Err((low, high)) },
            )
            .map(|(from, next_pass)| Span { from, to: next_pass - 1 });
        let on_grid = Self {
            minimum: failing.next()?.to + 1,
            windows: failing.collect(),
            known_to: self.known_to,
            doubt: self
                .doubt
                .map(|it| Span { from: up(it.from), to: it.to / step * step })
                .filter(|it| it.to > 0),
        };
        (on_grid.safe() <= limit.min(self.known_to)).then_some(on_grid)
    }

    /// Whether nothing in `claims` says otherwise.
    pub(super) fn agrees_with(&self, claims: &Claims) -> bool {
        let fails_in = |span: &Span| self.failing().any(|failing| failing.overlap(*span).is_some());
        let fails_throughout = |span: &Span| {
            span.from > self.known_to || self.failing().any(|it| it.overlap(*span) == Some(*span))
        };
        !claims.passing.iter().any(fails_in) && claims.failing.iter().all(fails_throughout)
    }

    /// The caps that the answer would rest on, with the one just under the minimum first: that is
    /// where a search with no prediction starts, if the minimum is the peak.
    pub(super) fn ends(&self, step: Mib) -> impl Iterator<Item = Mib> {
        let brackets = [self.minimum, self.safe()].into_iter().dedup();
        brackets.flat_map(move |high| [high - step, high]).filter(|&cap| cap > 0)
    }

    /// The first cap on the far side of each window's edges, the passes first.
    fn edges(&self) -> impl Iterator<Item = Mib> {
        let tops = self.windows.iter().map(|window| window.to + 1);
        tops.chain(self.windows.iter().map(|window| window.from))
    }

    fn failing(&self) -> impl Iterator<Item = Span> {
        [Span { from: 0, to: self.minimum - 1 }].into_iter().chain(self.windows.iter().copied())
    }
}

impl Search {
    /// Starts from `prediction`.
    pub fn expect(&mut self, prediction: &Prediction) {
        self.prediction = prediction.on_the_grid(self.settings);
    }

    /// The prediction as the answer reports it.
    pub(super) fn predicted(&self, map: &Map) -> Option<Predicted> {
        let (prediction, step) = (self.prediction.as_ref()?, self.settings.step);
        let windows = prediction.windows.iter().map(|&it| Span { to: it.to + 1 - step, ..it });
        Some(Predicted {
            minimum: prediction.minimum,
            windows: windows.collect(),
            up_to: Some(prediction.known_to).filter(|&cap| cap < Mib::MAX),
            has_held: map.is_as_predicted,
            was_trusted: self.trusted_whole_prediction(map).is_some(),
        })
    }

    /// The prediction, as far as it holds.
    pub(super) fn held_prediction(&self, map: &Map) -> Option<&Prediction> {
        self.prediction.as_ref().filter(|_| map.is_as_predicted)
    }

    /// The prediction, if it can stand in for the trials that look for other bands and windows. It
    /// knows nothing of what a program does with the free size.
    pub(super) fn trusted_prediction(&self, map: &Map) -> Option<&Prediction> {
        self.held_prediction(map).filter(|_| !map.reads_free_size)
    }

    /// A trusted prediction that covers every cap.
    pub(super) fn trusted_whole_prediction(&self, map: &Map) -> Option<&Prediction> {
        self.trusted_prediction(map).filter(|prediction| prediction.known_to == Mib::MAX)
    }

    /// Whether `cap` is a predicted safe cap that the controls have shown already. Where the highest
    /// window ends at their peak, they held just that, and would have been refused nothing under it.
    pub(super) fn controls_stand_for(&self, map: &Map, cap: Mib) -> bool {
        let is_safe = |it: &Prediction| it.minimum < cap && it.safe() == cap;
        let starts_there = |it: &Control| it.claim(self.settings).is_some_and(|it| it.from == cap);
        map.trust == Trust::Exact
            && self.trusted_prediction(map).is_some_and(is_safe)
            && !self.controls.is_empty()
            && self.controls.iter().all(starts_there)
    }

    /// The bottom of the doubted band, once its top has passed: the likely minimum.
    pub(super) fn doubted_minimum(&self, map: &Map) -> Option<Mib> {
        let band = self.prediction.as_ref()?.doubt?;
        (map.tally(band.to).passes > 0).then_some(band.from)
    }

    /// The top of the highest predicted window. It may be real though the minimum was wrong.
    pub(super) fn predicted_window_top(&self) -> Option<Mib> {
        Some(self.prediction.as_ref()?.windows.last()?.to + 1 - self.settings.step)
    }

    /// The trials that would finish the search if the prediction is right. `None` once its ends have
    /// all been run, or one run has contradicted it.
    pub(super) fn predicted_round(&self, map: &Map, jobs: usize) -> Option<Vec<Attempt>> {
        let (prediction, step) = (self.held_prediction(map)?, self.settings.step);
        let is_unrun =
            |&cap: &Mib| map.tally(cap).runs() == 0 && !self.controls_stand_for(map, cap);
        let mut unrun = prediction.ends(step).filter(is_unrun).collect_vec();
        unrun.first()?;
        // Such a program may want more than it takes, which a trial at the high end shows at once.
        if map.reads_free_size {
            unrun.reverse();
        }
        let (minimum, safe) = (prediction.minimum, prediction.safe());
        let recommended = self.settings.recommended(safe);
        let expected = Reading { minimum, safe, recommended, windows: vec![], doubtful: vec![] };
        let mut rest = self.closing_trials(map, &expected);
        for cap in &unrun {
            if let Some(first) = rest.iter().position(|attempt| attempt.cap == *cap) {
                rest.remove(first);
            }
        }
        // A probe has no place to go by until the ends have run.
        rest.retain(|it| it.reason == Reason::Confirm || !map.reads_free_size);
        let mut round =
            unrun.into_iter().map(|cap| Reason::Confirm.at(cap)).chain(rest).collect_vec();
        let confirming = round.iter_mut().filter(|attempt| attempt.reason == Reason::Confirm);
        confirming.for_each(|attempt| attempt.reason = Reason::Predicted);

        let is_new = |&cap: &Mib| round.iter().all(|attempt| attempt.cap != cap);
        let edges = self.predicted_edges(map, prediction).into_iter().filter(is_new).collect_vec();
        if prediction.windows.len() <= SPARE_WINDOWS + 1 && round.len() + edges.len() <= jobs {
            round.extend(edges.into_iter().map(|cap| Reason::Predicted.at(cap)));
        }
        Some(round)
    }

    /// A cap for each of `prediction`'s edges that no trial covers.
    pub(super) fn predicted_edges(&self, map: &Map, prediction: &Prediction) -> Vec<Mib> {
        prediction.edges().filter(|&cap| !map.proven.covers(cap)).collect()
    }
}
