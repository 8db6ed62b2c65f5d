//! Measures how far runs disagree, and tells a program that varies between runs from one that only
//! acts on the card's size.

use super::{CapBounds, Control, Observation, Settings, Span};
use crate::io::size::Mib;
use itertools::Itertools;

/// The signs that runs disagreed, and the facts that decide which of them count.
pub struct Disagreements<'a> {
    /// Caps that have both passed and failed.
    pub mixed: Vec<Span>,
    /// Where a pass's span meets a failure's.
    pub overlaps: Vec<Span>,
    /// The spans that pass, sorted.
    pub passing: &'a [Span],
    /// No run asked how much memory is free, which could explain a difference between caps.
    pub none_read_free_size: bool,
    /// No run passed after a refusal, so nothing says that the heaviest could have done with less.
    pub none_survived_a_refusal: bool,
}

impl CapBounds {
    /// Its span, cut off at the highest cap that could be tried.
    pub fn within(self, settings: Settings) -> Span {
        Span { to: self.span.to.min(settings.limit), ..self.span }
    }
}

impl Disagreements<'_> {
    /// Returns the width of the range of caps at which runs disagreed, and the lowest cap that
    /// holds what every run is known to have needed. Both are zero for a steady program.
    pub fn measure(
        self,
        settings: Settings,
        controls: &[Control],
        trials: &[Observation],
    ) -> (Mib, Mib) {
        let (mut disputed, mut heaviest) = (self.mixed, 0);
        if self.none_read_free_size && varies(settings, controls, trials) {
            disputed.extend(self.overlaps);
            if let [lightest, .., last] = self.passing
                && self.none_survived_a_refusal
                && lightest.from + settings.step <= last.from
            {
                disputed.push(Span { from: lightest.from, to: last.from - settings.step });
                heaviest = last.from;
            }
        }
        let Some((lowest, highest)) =
            disputed.iter().flat_map(|span| [span.from, span.to]).minmax().into_option()
        else {
            return (0, 0);
        };
        let refused = trials.iter().filter(|trial| {
            !trial.passed && trial.bounds.is_some_and(|bounds| !bounds.read_free_size)
        });
        let tops =
            refused.map(|trial| trial.claim(settings).to).filter(|&top| top < settings.limit);
        (
            highest - lowest + settings.step,
            tops.max().map_or(0, |top| settings.cap_above(top)).max(heaviest),
        )
    }
}

/// Whether two runs under one cap, or two controls, had different spans.
fn varies(settings: Settings, controls: &[Control], trials: &[Observation]) -> bool {
    let runs = (controls.iter().map(|control| (None, control.bounds)))
        .chain(trials.iter().map(|trial| (Some(trial.attempt.cap), trial.bounds)));
    let spans = runs.filter_map(|(cap, bounds)| Some((cap, bounds?.within(settings))));
    spans.into_group_map().values().any(|spans| !spans.iter().all_equal())
}
