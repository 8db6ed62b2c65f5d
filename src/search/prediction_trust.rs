//! Says how far a search may rely on its prediction.
//!
//! A prediction only chooses caps. It *holds* while no run contradicts it. Once one does,
//! `correction.rs` takes over.

use super::map::{CapMap, Trust};
use super::{Control, Predicted, Prediction, Search, Span};
use crate::io::size::Mib;

impl Search {
    /// The prediction as the answer reports it.
    pub(super) fn predicted(&self, map: &CapMap) -> Option<Predicted> {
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

    /// The prediction, unless a run has contradicted it.
    pub(super) fn held_prediction(&self, map: &CapMap) -> Option<&Prediction> {
        self.prediction.as_ref().filter(|_| map.is_as_predicted)
    }

    /// The prediction, if it can stand in for the trials that look for lower passes and for
    /// windows. It cannot for a program that reads the free size, since a replay does not know what
    /// that does with it.
    pub(super) fn trusted_prediction(&self, map: &CapMap) -> Option<&Prediction> {
        self.held_prediction(map).filter(|_| !map.reads_free_size)
    }

    /// A trusted prediction that covers every cap.
    pub(super) fn trusted_whole_prediction(&self, map: &CapMap) -> Option<&Prediction> {
        self.trusted_prediction(map).filter(|prediction| prediction.known_to == Mib::MAX)
    }

    /// Whether `cap` is the predicted safe cap, and the controls already show that it passes. They
    /// do if the highest window ends at their peak, since that cap would have refused them nothing.
    pub(super) fn controls_stand_for(&self, map: &CapMap, cap: Mib) -> bool {
        let is_safe = |it: &Prediction| it.minimum < cap && it.safe() == cap;
        let starts_there = |it: &Control| it.claim(self.settings).is_some_and(|it| it.from == cap);
        map.trust == Trust::Exact
            && self.trusted_prediction(map).is_some_and(is_safe)
            && !self.controls.is_empty()
            && self.controls.iter().all(starts_there)
    }

    /// The top of the highest predicted window, which may be real even if the minimum was wrong.
    pub(super) fn predicted_window_top(&self) -> Option<Mib> {
        Some(self.prediction.as_ref()?.windows.last()?.to + 1 - self.settings.step)
    }

    /// A cap for each of `prediction`'s edges that no trial covers.
    pub(super) fn predicted_edges(&self, map: &CapMap, prediction: &Prediction) -> Vec<Mib> {
        prediction.edges().filter(|&cap| !map.proven.covers(cap)).collect()
    }
}
