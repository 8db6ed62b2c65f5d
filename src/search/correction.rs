//! Corrects a prediction that a run has contradicted, in place of dropping it.
//!
//! Under a cap, a program does some things that its control did not: cuDNN takes smaller workspaces
//! and loads other kernels, and blocks lie elsewhere. So the replay of a capped pass is a better
//! guide to the caps under it. And a prediction that is wrong is mostly a *near miss*.

use super::bracket::Bracket;
use super::map::CapMap;
use super::{Observation, Prediction, Search, Span};
use crate::io::size::Mib;
use itertools::Itertools;

/// A miss is near if it is within this size, or within the minimum divided by this.
const NEAR: Mib = 32;
const NEAR_ONE_IN: Mib = 100;

impl Search {
    /// The control's prediction, and then those of the capped passes.
    fn replays(&self) -> impl Iterator<Item = &Prediction> {
        self.prediction.iter().chain(self.corrections.values())
    }

    /// Whether any replay expects `cap` to fail.
    pub(super) fn expects_a_failure_at(&self, cap: Mib) -> bool {
        self.replays().any(|replay| replay.fails_at(cap))
    }

    /// Whether a replay of a pass under `cap` would tell the search something new.
    pub fn wants_a_replay_at(&self, cap: Mib) -> bool {
        let map = self.map();
        let is_expected = self.held_prediction(&map).is_some_and(|it| !it.fails_at(cap));
        self.prediction.is_some() && !is_expected && !map.reads_free_size && !self.must_sample(&map)
    }

    /// The replay of the nearest pass from `cap` up.
    pub(super) fn nearest_correction(&self, cap: Mib) -> Option<&Prediction> {
        Some(self.corrections.range(cap..).next()?.1)
    }

    /// The bottom of the doubted band, which is the likely minimum once a cap under the predicted
    /// one has passed.
    pub(super) fn doubted_minimum(&self) -> Option<Mib> {
        let Prediction { minimum, doubt, .. } = self.prediction.as_ref()?;
        let has_passed = self.trials.iter().any(|it| it.passed && it.attempt.cap < *minimum);
        doubt.filter(|_| has_passed).map(|band| band.from)
    }

    /// Whether the bracket starts at a failure near the predicted minimum. A run that failed long before
    /// it had filled its cap was nowhere near a pass.
    pub(super) fn has_just_missed(&self, low: Mib) -> bool {
        let Some(near) = self.prediction.as_ref().map(|it| near_to(it.minimum)) else {
            return false;
        };
        let was_close = |trial: &Observation| {
            !trial.passed && near.contains(trial.attempt.cap) && trial.peak >= low - low / 10
        };
        near.contains(low) && self.trials.iter().any(was_close)
    }

    /// The cap at the edge of a near miss, if that leaves a narrower bracket than bisection would.
    pub(super) fn step_outward(&self, map: &CapMap, Bracket { low, high }: Bracket) -> Option<Mib> {
        let (near, step) = (near_to(self.prediction.as_ref()?.minimum), self.settings.step);
        if self.has_just_missed(low) {
            Some(near.to.next_multiple_of(step))
                .filter(|&cap| low < cap && cap < low.midpoint(high))
        } else {
            let is_near = near.contains(high) && !map.reads_free_size;
            Some(near.from / step * step)
                .filter(|&cap| is_near && low.midpoint(high) < cap && cap < high)
        }
    }

    /// Whether the replays account for the runs, though the control's was wrong in part: one of them
    /// is near the `minimum`, and each failure far above that was expected. They then choose the probes.
    pub(super) fn is_corrected(&self, map: &CapMap, minimum: Mib) -> bool {
        let is_near = |it: &Prediction| {
            let mut expected = it.doubt.map(|band| band.from).into_iter().chain([it.minimum]);
            expected.any(|cap| near_to(minimum).contains(cap))
        };
        let mut failures =
            self.trials.iter().filter(|it| !it.passed && it.attempt.cap > near_to(minimum).to);
        self.prediction.as_ref().is_some_and(|it| it.known_to == Mib::MAX)
            && !map.is_as_predicted
            && !map.reads_free_size
            && self.replays().any(is_near)
            && failures.all(|trial| self.expects_a_failure_at(trial.attempt.cap))
    }

    /// The highest cap that the control's replay expects to fail, and the top of each capped pass's
    /// highest window. Highest first.
    pub(super) fn suspected_failures(&self) -> impl Iterator<Item = Mib> {
        // A capped pass has dropped its cache at other moments, so its minimum may be a little high.
        let with_windows = self.corrections.values().filter(|it| !it.windows.is_empty());
        let tops =
            self.prediction.iter().chain(with_windows).map(|it| it.safe() - self.settings.step);
        tops.sorted().rev().dedup()
    }

    /// The lowest caps that may pass, by the replays of the control and of the nearest pass from
    /// `minimum` up. Highest first.
    pub(super) fn suspected_passes(&self, minimum: Mib) -> impl Iterator<Item = Mib> {
        let each = |it: &Prediction| it.doubt.map(|band| band.to).into_iter().chain([it.minimum]);
        self.prediction.iter().chain(self.nearest_correction(minimum)).flat_map(each).sorted().rev()
    }
}

fn near_to(cap: Mib) -> Span {
    let distance = NEAR.max(cap / NEAR_ONE_IN);
    Span { from: cap.saturating_sub(distance), to: cap + distance }
}
