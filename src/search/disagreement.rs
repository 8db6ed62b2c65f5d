//! Tells a program that varies between runs from one that only acts on the card's size.

use super::{Control, Observation, Settings, Span};
use itertools::Itertools;

/// The signs that runs disagreed, and the facts that decide which of them count.
pub struct DisagreementSigns<'a> {
    /// Whether some cap has both passed and failed.
    pub has_a_mixed_cap: bool,
    /// Whether a pass's span meets a failure's.
    pub has_an_overlap: bool,
    /// The spans that pass, sorted.
    pub passing: &'a [Span],
    /// Whether some run asked how much memory is free, which could explain a difference between
    /// caps.
    pub reads_free_size: bool,
    /// Whether some run passed after a refusal. If so, the heaviest might have done with less too.
    pub some_survived_a_refusal: bool,
}

/// How the runs of a program disagree. Neither holds for a steady one.
#[derive(Clone, Copy)]
pub struct Disagreement {
    /// One run passes under a cap at which another fails.
    pub over_a_cap: bool,
    /// Runs that were refused nothing reached different peaks.
    pub in_peaks: bool,
}

impl DisagreementSigns<'_> {
    /// Decides which signs count.
    pub fn weigh(
        self,
        settings: Settings,
        controls: &[Control],
        trials: &[Observation],
    ) -> Disagreement {
        let varies = !self.reads_free_size && varies(settings, controls, trials);
        let are_apart = matches!(self.passing, [lightest, .., heaviest]
            if lightest.from + settings.step <= heaviest.from);
        Disagreement {
            over_a_cap: self.has_a_mixed_cap || (varies && self.has_an_overlap),
            in_peaks: varies && are_apart && !self.some_survived_a_refusal,
        }
    }
}

/// Whether two runs under one cap, or two controls, had spans that differ by half a step or more.
fn varies(settings: Settings, controls: &[Control], trials: &[Observation]) -> bool {
    let runs = (controls.iter().map(|control| (None, control.bounds)))
        .chain(trials.iter().map(|trial| (Some(trial.attempt.cap), trial.bounds)));
    let spans = runs.filter_map(|(cap, bounds)| Some((cap, bounds?.within(settings))));
    let differ = |(one, other): (&Span, &Span)| {
        2 * one.from.abs_diff(other.from).max(one.to.abs_diff(other.to)) >= settings.step
    };
    spans.into_group_map().values().any(|spans| spans.iter().tuple_combinations().any(differ))
}
