//! Finds the warnings that a search's measurement calls for. Their words are in `src/warnings/`.

use super::measurement::Measurement;
use crate::io::size::Mib;
use crate::judge::controls::is_far_above;
use crate::results::failure_bound;
use crate::trial::Evidence;
use crate::warnings::{BallastFinding, Disagreeing, Warning};
use itertools::Itertools;

/// How far interception may lie under, and over, ballast's minimum and still agree with it.
const AGREES_UNDER: Mib = 4;
const AGREES_OVER: Mib = 8;

impl Measurement {
    /// Every warning that applies, in the order of the `warnings` column.
    pub fn warnings(&self) -> Vec<Warning> {
        let Self { answer, anomalies, settings, .. } = self;
        let all = [
            self.has_adapted()
                .then_some(Warning::Adapted { frameworks: self.control().frameworks }),
            Warning::of_partial_job(&self.at_minimum, &self.reference)
                .filter(|_| self.allows_partial),
            self.curve.as_ref().map(|curve| Warning::FollowsTheCap { curve: curve.words() }),
            self.squeezed_control(),
            self.first_run.as_ref().map(|run| Warning::FirstRun {
                first: run.usages[0].peak,
                later: self.caps.minimum,
            }),
            self.speed.slowdown.map(|factor| Warning::Slower { factor }),
            Warning::of_launches(&self.at_minimum, &self.reference).filter(|_| !self.has_adapted()),
            // A cache rises too, but not under the lowest cap.
            (self.usage().was_rising && self.at_minimum.usages[0].was_rising)
                .then_some(Warning::Rising),
            self.usage().is_by_card.then_some(Warning::WholeCard),
            self.peak_capped(),
            self.peak_varies(),
            (!answer.windows.is_empty()).then(|| Warning::FailingWindow {
                windows: answer.windows.clone(),
                safe: answer.safe,
                are_exact: answer.is_exact,
                overrun: self.overrun.clone(),
            }),
            (answer.unsteady > 0).then_some(Warning::Unsteady(Disagreeing::Caps {
                width: answer.unsteady,
                passes: answer.recommended_passes,
                failure_bound: failure_bound(answer.recommended_passes),
                ran_in_copies: self.ran_in_copies,
            })),
            (answer.recommended > settings.limit)
                .then_some(Warning::RecommendedUntried { highest_cap: settings.limit }),
            (anomalies.flukes > 0)
                .then_some(Warning::Flaky { trials: anomalies.flukes as usize, at_value: None }),
            anomalies.copies_collided.then_some(Warning::Collided { at_value: None }),
            self.has_timeouts.then_some(Warning::Timeouts),
            self.controls
                .iter()
                .any(|control| control.left_running)
                .then_some(Warning::LeftRunning),
            self.control().is_partial.then_some(Warning::Unobserved),
            self.ballast_disagrees(),
        ];
        all.into_iter().flatten().collect()
    }

    fn squeezed_control(&self) -> Option<Warning> {
        let does_less = self.seen_below.iter().any(|(_, flaw)| flaw.difference().is_some());
        let saw_one = |run: &Evidence| run.had_neighbour && run.counts.read_free_size;
        let is_free = self.offer.cap().is_none();
        (does_less && is_free && self.controls.iter().all(saw_one))
            .then_some(Warning::SqueezedControl)
    }

    fn peak_capped(&self) -> Option<Warning> {
        let has_met_it =
            |control: &Evidence| control.counts.refusals() + control.counts.reclaims > 0;
        let may_have =
            self.has_adapted() || (!self.method.abilities().sees_refusals && self.has_large_gap());
        let has_max = self.offer.cap().is_some();
        (has_max && (self.controls.iter().any(has_met_it) || may_have))
            .then_some(Warning::PeakCapped)
    }

    fn peak_varies(&self) -> Option<Warning> {
        let peaks = self.controls.iter().map(|control| control.usages[0].peak);
        let (low, high) = peaks.minmax().into_option()?;
        is_far_above(high, low).then_some(Warning::PeakVaries { low, high })
    }

    fn ballast_disagrees(&self) -> Option<Warning> {
        let (minimum, verification) = (self.answer.minimum, self.verification.clone()?);
        let agrees = matches!(verification, BallastFinding::Minimum(ballast)
            if ballast <= minimum + AGREES_UNDER && minimum <= ballast + AGREES_OVER);
        (!agrees).then_some(Warning::BallastDisagrees(verification))
    }
}
