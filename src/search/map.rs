//! Works out from the runs so far which caps pass, which fail, and which are unknown.

use super::claims::Claims;
use super::disagreement::{Disagreement, DisagreementSigns};
use super::{Control, Observation, Prediction, Settings, Span};
use crate::io::size::Mib;
use itertools::Itertools;
use std::collections::BTreeMap;

/// The counts of the trials that ran at one cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub passes: u32,
    pub failures: u32,
    /// How many of them ran with no other trial beside them.
    pub alone: u32,
}

/// How far a run's result can be trusted for the other caps in its span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// A run counts as a trial of every cap in its span.
    Exact,
    /// Spans show where to look, and prove nothing.
    Hint,
    /// Spans are ignored: they contradict each other or follow the free size, or the search is
    /// blind.
    Nothing,
}

/// What the runs so far say about every cap.
pub struct CapMap {
    /// The trials at each cap that was really run.
    pub tallies: BTreeMap<Mib, Tally>,
    pub trust: Trust,
    /// Whether some run asked how much memory is free.
    pub reads_free_size: bool,
    /// Whether the program takes more when more is free, so that its peak says nothing of its need.
    pub follows_free_size: bool,
    /// What the search steers by: whole spans, unless they are ignored.
    pub believed: Claims,
    /// What the search may report: whole spans if they are exact, and otherwise only the caps that
    /// ran.
    pub proven: Claims,
    pub disagreement: Disagreement,
    /// Whether there is a prediction, the runs agree with each other, and none contradicts it.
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

impl CapMap {
    /// Tallies the runs, decides how far to trust their spans, and whether they disagree.
    pub fn new(
        settings: Settings,
        controls: &[Control],
        trials: &[Observation],
        prediction: Option<&Prediction>,
    ) -> Self {
        let tallies = tallies_of(trials);
        let caps_run = claims_of_caps(&tallies);
        let spans = claims_of_spans(settings, controls, trials);
        let overlaps = spans.overlaps();

        let all_bounds = (controls.iter().map(|control| control.bounds))
            .chain(trials.iter().map(|trial| trial.bounds))
            .collect_vec();
        let reads_free_size = all_bounds.iter().flatten().any(|bounds| bounds.read_free_size);
        let passing = distinct_passing_spans(settings, controls, trials);
        let never_refused = passing.iter().filter(|span| span.to == settings.limit).count();
        let follows_free_size = reads_free_size && never_refused > 1;
        // A program that does the same given the same answers has spans that are equal or apart.
        let is_repeatable = passing.is_sorted_by(|lower, higher| lower.to < higher.from);
        let trust = if !settings.is_guided || !overlaps.is_empty() || follows_free_size {
            Trust::Nothing
        } else if !reads_free_size && is_repeatable && all_bounds.iter().all(Option::is_some) {
            Trust::Exact
        } else {
            Trust::Hint
        };

        let signs = DisagreementSigns {
            has_a_mixed_cap: has_a_mixed_cap(&tallies, trials),
            has_an_overlap: !overlaps.is_empty(),
            passing: &spans.passing,
            reads_free_size,
            some_survived_a_refusal: never_refused < passing.len(),
        };
        let disagreement = signs.weigh(settings, controls, trials);

        let believed = if trust == Trust::Nothing { caps_run.clone() } else { spans };
        let proven = if trust == Trust::Exact { believed.clone() } else { caps_run };
        let is_as_predicted = !disagreement.over_a_cap
            && !follows_free_size
            && prediction.is_some_and(|it| it.agrees_with(&believed));
        Self {
            tallies,
            trust,
            reads_free_size,
            follows_free_size,
            believed,
            proven,
            disagreement,
            is_as_predicted,
        }
    }

    /// Whether a window fails only by chance, so that no trial shows where it ends.
    pub fn has_a_window_by_chance(&self) -> bool {
        !self.disagreement.over_a_cap && self.tallies.values().any(|tally| tally.is_mixed())
    }

    /// The highest cap under which some run is known to fail.
    pub fn highest_failure(&self) -> Mib {
        self.believed.failure_under(Mib::MAX)
    }

    pub fn tally(&self, cap: Mib) -> Tally {
        self.tallies.get(&cap).copied().unwrap_or_default()
    }
}

/// Counts the trials at each cap.
fn tallies_of(trials: &[Observation]) -> BTreeMap<Mib, Tally> {
    let mut tallies = BTreeMap::<Mib, Tally>::new();
    for trial in trials {
        let tally = tallies.entry(trial.attempt.cap).or_default();
        tally.passes += u32::from(trial.passed);
        tally.failures += u32::from(!trial.passed);
        tally.alone += u32::from(trial.was_alone);
    }
    tallies
}

/// Whether some cap has both passed and failed, but for overruns in a window that comes and goes.
fn has_a_mixed_cap(tallies: &BTreeMap<Mib, Tally>, trials: &[Observation]) -> bool {
    let lowest_pass = tallies.iter().find(|(_, tally)| tally.passes > 0).map(|(&cap, _)| cap);
    let is_by_need = |it: &&Observation| {
        !it.passed && lowest_pass.is_some_and(|pass| !it.overran_well_above(pass))
    };
    trials.iter().filter(is_by_need).any(|failure| tallies[&failure.attempt.cap].is_mixed())
}

/// What the trials show of their own caps alone. A cap that has failed even once counts as failing.
fn claims_of_caps(tallies: &BTreeMap<Mib, Tally>) -> Claims {
    let mut claims = Claims::default();
    for (&cap, tally) in tallies {
        let list = if tally.failures > 0 { &mut claims.failing } else { &mut claims.passing };
        list.push(Span::at(cap));
    }
    claims
}

/// What the runs show if each stands for its whole span.
fn claims_of_spans(settings: Settings, controls: &[Control], trials: &[Observation]) -> Claims {
    let of_trials = |passed: bool| {
        trials.iter().filter(move |trial| trial.passed == passed).map(|trial| trial.claim(settings))
    };
    let of_controls = controls.iter().filter_map(|control| control.claim(settings));
    Claims {
        passing: of_trials(true).chain(of_controls).sorted().dedup().collect(),
        failing: of_trials(false).sorted().dedup().collect(),
    }
}

/// The different spans of the runs that passed, sorted. They are not rounded to the step.
fn distinct_passing_spans(
    settings: Settings,
    controls: &[Control],
    trials: &[Observation],
) -> Vec<Span> {
    let of_trials = trials.iter().filter(|trial| trial.passed).filter_map(|trial| trial.bounds);
    let of_controls = controls.iter().filter_map(|control| control.bounds);
    of_trials.chain(of_controls).map(|bounds| bounds.within(settings)).sorted().dedup().collect()
}
