//! The answer of a search that has ended.

use super::map::{CapMap, Trust};
use super::provisional::ProvisionalAnswer;
use super::{NeedSource, Predicted, Search, Span, Variation};
use crate::io::size::Mib;

/// The result of a finished search.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The lowest cap that passed every repeat and never failed.
    pub minimum: Mib,
    /// The lowest cap that did so and is above every failure.
    pub safe: Mib,
    /// The safe cap, or what a first run needs, plus the margin.
    pub recommended: Mib,
    /// How many passes ran at the recommended cap or cover it. Zero if it is above the limit.
    pub recommended_passes: u32,
    /// The caps known to fail between the minimum and the safe cap.
    pub windows: Vec<Span>,
    /// The samples, if the need varies. The minimum is then the highest need that was seen, and the
    /// safe cap is the one that covers 99 runs in 100.
    pub variation: Option<Variation>,
    /// The caps worth trying: from what the first context took to the peak.
    pub range: Span,
    /// The caps in `range` that no trial covers.
    pub unknown: Vec<Span>,
    /// Whether each trial covers its whole span, and not only its own cap.
    pub is_exact: bool,
    /// What a replay had predicted, if there was one.
    pub predicted: Option<Predicted>,
}

impl Answer {
    pub fn rests_on_replayed_samples(&self) -> bool {
        self.variation.as_ref().is_some_and(|it| it.source == NeedSource::Replay)
    }

    /// The share of the caps in the range that the trials cover, rounded down to a thousandth.
    pub fn coverage(&self, step: Mib) -> f64 {
        let caps = self.range.caps(step);
        let unknown: u64 = self.unknown.iter().map(|stretch| stretch.caps(step)).sum();
        (caps.saturating_sub(unknown) * 1000 / caps) as f64 / 1000.0
    }
}

impl Search {
    /// Makes the `provisional` answer final, by adding which caps the trials cover.
    pub(super) fn answer(&self, map: &CapMap, provisional: ProvisionalAnswer) -> Answer {
        let ProvisionalAnswer { minimum, safe, recommended, windows, .. } = provisional;
        let range = self.range(safe);
        Answer {
            minimum,
            safe,
            recommended,
            recommended_passes: self.passes_covering(map, recommended),
            windows,
            variation: None,
            range,
            unknown: map.proven.stretches(range, self.settings.step),
            is_exact: map.trust == Trust::Exact,
            predicted: self.predicted(map),
        }
    }

    /// The answer for a need that varies.
    pub(super) fn varying_answer(&self, map: &CapMap, variation: Variation) -> Answer {
        let recommended = self.settings.recommended(variation.covering);
        let mut windows = self.windows_above_the_need(map);
        windows.retain(|window| window.from > variation.highest);
        Answer {
            minimum: variation.highest,
            safe: variation.covering,
            recommended,
            recommended_passes: map.tally(recommended).passes,
            windows,
            range: self.range(variation.highest),
            variation: Some(variation),
            unknown: Vec::new(),
            is_exact: false,
            predicted: None,
        }
    }

    /// Counts the runs that passed at `cap` or, if spans are exact, have it in their span.
    fn passes_covering(&self, map: &CapMap, cap: Mib) -> u32 {
        if map.trust != Trust::Exact {
            return map.tally(cap).passes;
        }
        let passes = self.trials.iter().filter(|trial| trial.passed);
        let of_trials = passes.map(|trial| trial.claim(self.settings));
        let of_controls = self.controls.iter().filter_map(|control| control.claim(self.settings));
        of_trials.chain(of_controls).filter(|span| span.contains(cap)).count() as u32
    }
}
