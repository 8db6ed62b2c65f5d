//! Finds the warnings that a search's measurement calls for. Their words are in `src/warnings/`.

use super::measurement::Measurement;
use crate::io::size::Mib;
use crate::judge::controls::is_far_above;
use crate::trial::Evidence;
use crate::warnings::{BallastFinding, Disagreeing, Warning};
use itertools::Itertools;

/// The minimum agrees with ballast's if it is at most this far under it, or this far over it.
const AGREES_UNDER: Mib = 4;
const AGREES_OVER: Mib = 8;

impl Measurement {
    /// Every warning that applies, in the order of the `warnings` column.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.warnings_on_the_job();
        warnings.extend(self.warnings_on_the_peak());
        warnings.extend(self.warnings_on_the_search());
        warnings.extend(self.warnings_on_what_went_unseen());
        warnings.extend(self.ballast_disagrees());
        warnings.extend(self.is_left_unverified.then_some(Warning::NotVerified));
        warnings
    }

    /// The signs that the workload does other work under a cap than with none, or on its first run.
    fn warnings_on_the_job(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        warnings.extend(self.part.map(Warning::OnlyAPart));
        if self.has_adapted() {
            warnings.push(Warning::Adapted { frameworks: self.control().frameworks });
        }
        if self.allows_partial {
            warnings.extend(Warning::of_partial_job(&self.at_minimum, &self.reference));
        }
        if let Some(curve) = &self.curve {
            warnings.push(Warning::FollowsTheCap { curve: curve.words() });
        }
        if self.may_have_squeezed_controls() {
            warnings.push(Warning::SqueezedControl);
        }
        if let Some(run) = &self.first_run {
            warnings
                .push(Warning::FirstRun { first: run.usages[0].peak, later: self.caps.minimum });
        }
        if let Some(factor) = self.speed.slowdown {
            warnings.push(Warning::Slower { factor });
        }
        if !self.has_adapted() && self.answer.variation.is_none() {
            warnings.extend(Warning::of_launches(&self.at_minimum, &self.reference));
        }
        warnings
    }

    /// The reasons to doubt the controls' peak.
    fn warnings_on_the_peak(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        // A cache also grows in a control. Only a leak still grows under the lowest cap that passes.
        if self.usage().was_rising && self.at_minimum.usages[0].was_rising {
            warnings.push(Warning::Rising);
        }
        if self.usage().is_by_card {
            warnings.push(Warning::WholeCard);
        }
        if self.max_may_have_lowered_the_peak() {
            warnings.push(Warning::PeakCapped);
        }
        warnings.extend(self.peak_varies());
        warnings
    }

    /// The ways in which trials did not simply fail under the minimum and pass above it.
    fn warnings_on_the_search(&self) -> Vec<Warning> {
        let Self { answer, anomalies, settings, .. } = self;
        let mut warnings = Vec::new();
        if !answer.windows.is_empty() {
            warnings.push(Warning::FailingWindow {
                windows: answer.windows.clone(),
                safe: answer.safe,
                are_exact: answer.is_exact,
                overrun: self.overrun.clone(),
            });
        }
        if let Some(variation) = &answer.variation {
            let passes = answer.recommended_passes;
            warnings.push(Warning::Unsteady(Disagreeing::Runs {
                variation: variation.clone(),
                passes,
            }));
        }
        if answer.recommended > settings.limit {
            warnings.push(Warning::RecommendedUntried { highest_cap: settings.limit });
        }
        if anomalies.flukes > 0 {
            warnings.push(Warning::Flaky { trials: anomalies.flukes as usize, at_value: None });
        }
        if anomalies.copies_collided {
            warnings.push(Warning::Collided { at_value: None });
        }
        if self.has_timeouts {
            warnings.push(Warning::Timeouts);
        }
        warnings
    }

    /// The signs that some of the workload's memory may have escaped measurement.
    fn warnings_on_what_went_unseen(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if self.controls.iter().any(|control| control.left_running) {
            warnings.push(Warning::LeftRunning);
        }
        if self.control().is_partial {
            warnings.push(Warning::Unobserved);
        }
        warnings
    }

    /// Whether the workload does less where less is free, and every control shared the card.
    fn may_have_squeezed_controls(&self) -> bool {
        let does_less = self.seen_below.iter().any(|(_, flaw)| flaw.difference().is_some());
        let saw_a_neighbour = |run: &Evidence| run.had_neighbour && run.counts.read_free_size;
        does_less && self.offer.cap().is_none() && self.controls.iter().all(saw_a_neighbour)
    }

    /// Whether a control ran into `--max`, or may have sized itself by it.
    fn max_may_have_lowered_the_peak(&self) -> bool {
        let has_met_max = |run: &Evidence| run.counts.was_hindered();
        let may_have_sized_itself =
            self.has_adapted() || (!self.method.abilities().sees_refusals && self.has_large_gap());
        self.offer.cap().is_some()
            && (self.controls.iter().any(has_met_max) || may_have_sized_itself)
    }

    fn peak_varies(&self) -> Option<Warning> {
        let peaks = self.controls.iter().map(|control| control.usages[0].peak);
        let (low, high) = peaks.minmax().into_option()?;
        (is_far_above(high, low) && self.answer.variation.is_none())
            .then_some(Warning::PeakVaries { low, high })
    }

    fn ballast_disagrees(&self) -> Option<Warning> {
        let (minimum, verification) = (self.answer.minimum, self.verification.clone()?);
        let agrees = match verification {
            BallastFinding::Minimum(it) => {
                it <= minimum + AGREES_UNDER && minimum <= it + AGREES_OVER
            }
            _ => matches!(verification, BallastFinding::PassesAt(_)),
        };
        (!agrees).then_some(Warning::BallastDisagrees(verification))
    }
}
