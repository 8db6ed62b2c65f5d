//! What a reader must know before acting on an answer.

use super::Measurement;
use crate::size::Mib;

/// How far interception may lie under, and over, ballast's minimum and still agree with it.
const AGREES_UNDER: Mib = 4;
const AGREES_OVER: Mib = 8;

pub struct Warning {
    /// For the `warnings` column.
    pub code: &'static str,
    pub text: String,
}

impl Measurement<'_> {
    /// Whether the workload took far less at the minimum than it does with no cap.
    pub fn has_large_gap(&self) -> bool {
        let (peak, minimum) = (self.usage().peak, self.found.answer.minimum);
        peak.saturating_sub(minimum) > (peak / 10).max(64)
    }

    /// A program that only drops a cache asks for the same blocks, and meets the cap on the way.
    pub fn has_adapted(&self) -> bool {
        let (capped, control) = (&self.found.at_minimum.counts, &self.control().counts);
        let asked_for_less =
            capped.refusals() + capped.reclaims == 0 || capped.largest_request < control.largest_request;
        self.has_large_gap() && !self.control().is_partial && asked_for_less
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let found = &self.found;
        let answer = &found.answer;
        let mut warnings = Vec::new();
        let mut warn = |code, text| warnings.push(Warning { code, text });
        if self.has_adapted() {
            let slowdown = found.at_minimum.wall.as_secs_f64() / self.control().wall.as_secs_f64();
            warn(
                "adapted",
                format!(
                    "the workload sizes its requests to the memory that it sees. At the minimum it took {slowdown:.1} \
                 times as long; check that it still does the work that you need."
                ),
            );
        }
        if answer.safe > answer.minimum {
            warn(
                "failing_window",
                format!(
                    "the workload also failed above its minimum, just under {} MiB. The cap to ask for is counted from there.",
                    answer.safe
                ),
            );
        }
        if answer.unsteady > 0 {
            warn(
                "unsteady",
                format!(
                    "runs under the same cap disagreed, over a width of {} MiB. More --repeats give a firmer answer.",
                    answer.unsteady
                ),
            );
        }
        if answer.recommended > found.settings.limit {
            warn(
                "recommended_untried",
                format!(
                    "the cap to ask for was not run: it is above the {} MiB that could be tried here.",
                    found.settings.limit
                ),
            );
        }
        if found.flukes > 0 {
            warn(
                "flaky",
                format!(
                    "{} of the trials failed with no memory refused, then passed under the same cap. They were not \
                 counted; trials.csv has their logs.",
                    found.flukes
                ),
            );
        }
        if found.timeouts > 0 {
            warn(
                "timeouts",
                "caps that timed out twice count as too small. If they were only slow, raise --timeout."
                    .into(),
            );
        }
        if self.control().left_running {
            warn(
                "left_running",
                "a process still held GPU memory when the command exited, and was stopped. If it had more work \
                 to do, the minimum is too low: make the command wait for it."
                    .into(),
            );
        }
        if self.control().is_partial {
            warn(
                "unobserved",
                "minvram's library could not enter the workload, so the peak is only sampled, and a \
                                fall back to the CPU may pass unnoticed."
                    .into(),
            );
        }
        if let Some(ballast) = self.ballast.as_ref().map(|ballast| ballast.answer.minimum)
            && (answer.minimum + AGREES_UNDER < ballast || answer.minimum > ballast + AGREES_OVER)
        {
            warn(
                "ballast_disagrees",
                format!(
                    "with the rest of the card really held, the minimum is {ballast} MiB. Plan with the higher figure. \
                 Ballast does not shrink the card's total, which matters to a program that takes a share of it."
                ),
            );
        }
        warnings
    }
}
