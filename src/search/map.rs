//! Works out from the runs so far which caps pass, which fail, and which are unknown.

use super::disagreement::Disagreements;
use super::{Control, Observation, Prediction, Settings, Span};
use crate::io::size::Mib;
use itertools::Itertools;
use std::collections::BTreeMap;

/// The counts of the trials that ran at one cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub passes: u32,
    pub failures: u32,
    /// Runs with no other trial beside them.
    pub alone: u32,
}

/// How far a run's result can be trusted for the other caps in its span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// A run counts as a trial of every cap in its span.
    Exact,
    /// Spans show where to look, and prove nothing.
    Hint,
    /// Spans are ignored: they contradict each other or follow the free size, or the search is blind.
    Nothing,
}

/// The spans that pass and the spans that fail, each sorted. No cap is in both.
#[derive(Clone, Default)]
pub struct Claims {
    pub passing: Vec<Span>,
    pub failing: Vec<Span>,
}

/// What the runs so far say about every cap.
pub struct Map {
    /// The trials at each cap that was really run.
    pub tallies: BTreeMap<Mib, Tally>,
    pub trust: Trust,
    /// Some run asked how much memory is free.
    pub reads_free_size: bool,
    /// What the search steers by: whole spans, unless they are ignored.
    pub believed: Claims,
    /// What it may report: whole spans if they are exact, and otherwise only the caps that ran.
    pub proven: Claims,
    /// The width of the range of caps at which runs disagreed. Zero for a steady program.
    pub unsteady: Mib,
    /// The lowest cap that holds what every run is known to have needed. Zero unless runs disagreed
    /// about some cap.
    pub refused_level: Mib,
    /// There is a prediction, the runs agree with each other, and none contradicts it.
    pub is_as_predicted: bool,
}

impl Tally {
    pub fn runs(self) -> u32 {
        self.passes + self.failures
    }

    /// Whether the cap has both passed and failed.
    pub fn is_mixed(self) -> bool {
        self.passes > 0 && self.failures > 0
    }
}

impl Observation {
    /// The trial's span, cut down to the caps that the search can try. With no bounds, its own cap.
    pub fn claim(&self, Settings { step, limit, .. }: Settings) -> Span {
        let cap = self.attempt.cap;
        self.bounds.map_or(Span::at(cap), |bounds| Span {
            from: bounds.span.from.next_multiple_of(step).clamp(step.min(cap), cap),
            to: if bounds.span.to >= limit {
                limit
            } else {
                (bounds.span.to / step * step).max(cap)
            },
        })
    }
}

impl Control {
    /// The control's span, cut down to the caps that the search can try, if any are left.
    pub fn claim(&self, Settings { step, limit, .. }: Settings) -> Option<Span> {
        let span = self.bounds?.span.overlap(Span { from: 1, to: limit })?;
        let on_grid = Span { from: span.from.next_multiple_of(step).min(limit), to: limit };
        on_grid.overlap(Span {
            from: 0,
            to: if span.to == limit { limit } else { span.to / step * step },
        })
    }
}

impl Map {
    /// Tallies the runs, decides how far to trust their spans, and measures their disagreement.
    pub fn new(
        settings: Settings,
        controls: &[Control],
        trials: &[Observation],
        prediction: Option<&Prediction>,
    ) -> Self {
        let mut tallies = BTreeMap::<Mib, Tally>::new();
        for trial in trials {
            let tally = tallies.entry(trial.attempt.cap).or_default();
            *(if trial.passed { &mut tally.passes } else { &mut tally.failures }) += 1;
            tally.alone += u32::from(trial.was_alone);
        }
        let run_caps = |has_failed: bool| {
            let caps = tallies.iter().filter(|(_, tally)| (tally.failures > 0) == has_failed);
            caps.map(|(&cap, _)| Span::at(cap)).collect()
        };
        let points = Claims { passing: run_caps(false), failing: run_caps(true) };
        let claims = |passed: bool| {
            trials
                .iter()
                .filter(move |trial| trial.passed == passed)
                .map(|trial| trial.claim(settings))
        };
        let by_controls = controls.iter().filter_map(|control| control.claim(settings));
        let spans = Claims {
            passing: claims(true).chain(by_controls).sorted().dedup().collect(),
            failing: claims(false).sorted().dedup().collect(),
        };

        let pairs = spans.passing.iter().cartesian_product(&spans.failing);
        let disputed = pairs.filter_map(|(pass, failure)| pass.overlap(*failure)).collect_vec();
        let all_bounds = || {
            (controls.iter().map(|control| control.bounds))
                .chain(trials.iter().map(|trial| trial.bounds))
        };
        let none_read_free_size = all_bounds().flatten().all(|bounds| !bounds.read_free_size);
        // A program that does the same given the same answers has spans that are equal or apart.
        let passes = trials.iter().filter(|trial| trial.passed).filter_map(|trial| trial.bounds);
        let of_controls = controls.iter().filter_map(|control| control.bounds);
        let distinct = passes
            .chain(of_controls)
            .map(|bounds| bounds.within(settings))
            .sorted()
            .dedup()
            .collect_vec();
        let is_repeatable = distinct.is_sorted_by(|lower, higher| lower.to < higher.from);
        // What such a program holds says nothing of the cap that it needs.
        let unrefused = distinct.iter().filter(|span| span.to == settings.limit);
        let follows_free_size = !none_read_free_size && unrefused.count() > 1;
        let trust = match () {
            () if !settings.is_guided || !disputed.is_empty() || follows_free_size => {
                Trust::Nothing
            }
            () if none_read_free_size
                && is_repeatable
                && all_bounds().all(|bounds| bounds.is_some()) =>
            {
                Trust::Exact
            }
            () => Trust::Hint,
        };

        let mixed =
            tallies.iter().filter(|(_, tally)| tally.is_mixed()).map(|(&cap, _)| Span::at(cap));
        let none_survived_a_refusal = distinct.iter().all(|span| span.to == settings.limit);
        let disagreements = Disagreements {
            mixed: mixed.collect(),
            overlaps: disputed,
            passing: &spans.passing,
            none_read_free_size,
            none_survived_a_refusal,
        };
        let (unsteady, refused_level) = disagreements.measure(settings, controls, trials);

        let believed = if trust == Trust::Nothing { points.clone() } else { spans };
        let proven = if trust == Trust::Exact { believed.clone() } else { points };
        let reads_free_size = !none_read_free_size;
        let is_as_predicted =
            unsteady == 0 && prediction.is_some_and(|it| it.agrees_with(&believed));
        Self {
            tallies,
            trust,
            reads_free_size,
            believed,
            proven,
            unsteady,
            refused_level,
            is_as_predicted,
        }
    }

    pub fn tally(&self, cap: Mib) -> Tally {
        self.tallies.get(&cap).copied().unwrap_or_default()
    }
}

impl Claims {
    /// The lowest passing cap above a failure, or above zero.
    pub fn pass_above(&self, failure: Mib) -> Option<Mib> {
        self.passing.iter().map(|span| span.from).find(|&cap| cap > failure)
    }

    /// The highest failing cap under a pass, or else zero, which fails with no need of a trial.
    pub fn failure_under(&self, pass: Mib) -> Mib {
        self.failing.iter().map(|span| span.to).filter(|&cap| cap < pass).max().unwrap_or(0)
    }

    /// The span from the first failure above `pass` to the last one under the next pass.
    pub fn failures_above(&self, pass: Mib) -> Option<Span> {
        let from = self.failing.iter().map(|span| span.from).find(|&cap| cap > pass)?;
        Some(Span { from, to: self.failure_under(self.pass_above(from).unwrap_or(Mib::MAX)) })
    }

    pub fn passes_at(&self, cap: Mib) -> bool {
        self.passing.iter().any(|span| span.contains(cap))
    }

    /// Whether `cap` is in any span, passing or failing.
    pub fn covers(&self, cap: Mib) -> bool {
        self.passes_at(cap) || self.failing.iter().any(|span| span.contains(cap))
    }

    /// The stretches of caps within `range` that no span covers, lowest first.
    pub fn stretches(&self, range: Span, step: Mib) -> Vec<Span> {
        let (mut stretches, mut from) = (Vec::new(), range.from.next_multiple_of(step));
        let end = Span::at(range.to + 1);
        for span in self.passing.iter().merge(&self.failing).chain([&end]) {
            let to = span.from.saturating_sub(1).min(range.to) / step * step;
            if from <= to {
                stretches.push(Span { from, to });
            }
            from = from.max((span.to / step + 1) * step);
        }
        stretches
    }
}
