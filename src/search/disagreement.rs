//! Measures how far runs disagree, and tells a program that varies between runs from one that only
//! acts on the card's size.

use super::{Control, Observation, Settings, Span};
use crate::io::size::Mib;
use itertools::Itertools;

/// The signs that runs disagreed, and the facts that decide which of them count.
pub struct DisagreementSigns<'a> {
    /// Caps that have both passed and failed.
    pub mixed: Vec<Span>,
    /// Where a pass's span meets a failure's.
    pub overlaps: Vec<Span>,
    /// The spans that pass, sorted.
    pub passing: &'a [Span],
    /// Whether some run asked how much memory is free, which could explain a difference between
    /// caps.
    pub reads_free_size: bool,
    /// Whether some run passed after a refusal. If so, the heaviest might have done with less too.
    pub some_survived_a_refusal: bool,
}

/// How far the runs of a program disagree. Both figures are zero for a steady program.
#[derive(Default)]
pub struct Unsteadiness {
    /// The width of the range of caps at which runs disagreed.
    pub width: Mib,
    /// The lowest cap that holds what every run is known to have needed.
    pub refused_level: Mib,
}

impl DisagreementSigns<'_> {
    /// Decides which signs count, and measures the range of caps that they lie in.
    pub fn measure(
        self,
        settings: Settings,
        controls: &[Control],
        trials: &[Observation],
    ) -> Unsteadiness {
        let (mut disputed, mut heaviest_peak) = (self.mixed, 0);
        if !self.reads_free_size && varies(settings, controls, trials) {
            disputed.extend(self.overlaps);
            if let [lightest, .., heaviest] = self.passing
                && !self.some_survived_a_refusal
                && lightest.from + settings.step <= heaviest.from
            {
                disputed.push(Span { from: lightest.from, to: heaviest.from - settings.step });
                heaviest_peak = heaviest.from;
            }
        }
        let ends = disputed.iter().flat_map(|span| [span.from, span.to]);
        let Some((lowest, highest)) = ends.minmax().into_option() else {
            return Unsteadiness::default();
        };
        Unsteadiness {
            width: highest - lowest + settings.step,
            refused_level: cap_above_every_refusal(settings, trials).max(heaviest_peak),
        }
    }
}

/// The lowest cap that would have granted what each failed trial was refused, or zero if none was.
fn cap_above_every_refusal(settings: Settings, trials: &[Observation]) -> Mib {
    let failures = trials
        .iter()
        .filter(|trial| !trial.passed && trial.bounds.is_some_and(|bounds| !bounds.read_free_size));
    let tops = failures.map(|trial| trial.claim(settings).to).filter(|&top| top < settings.limit);
    tops.max().map_or(0, |top| settings.cap_above(top))
}

/// Whether two runs under one cap, or two controls, had different spans.
fn varies(settings: Settings, controls: &[Control], trials: &[Observation]) -> bool {
    let runs = (controls.iter().map(|control| (None, control.bounds)))
        .chain(trials.iter().map(|trial| (Some(trial.attempt.cap), trial.bounds)));
    let spans = runs.filter_map(|(cap, bounds)| Some((cap, bounds?.within(settings))));
    spans.into_group_map().values().any(|spans| !spans.iter().all_equal())
}
