//! Takes samples of a program whose need varies, since bisecting a coin toss never ends.
//!
//! A *sample* is one run's need. Runs with no cap give it, by their replay or else by their peak.
//! Where they do not, `capped_samples.rs` chooses a cap to take samples under.

use super::map::CapMap;
use super::{Attempt, Control, Needs, Observation, Reason, Search, Span};
use crate::io::size::Mib;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The fewest samples that an answer rests on, even if that takes more trials than are allowed.
pub const FEWEST_SAMPLES: usize = 8;
/// The same for samples that show only a pass or a failure. Fewer come too often by luck.
const FEWEST_PASSES_IN_A_ROW: usize = 16;
/// If this many samples are all the same, the need is steady although the work is not.
const AGREEING_SAMPLES: usize = 12;
/// How often the cap to ask for is run, while trials are left. One more is kept in case it fails.
const RUNS_OF_THE_CAP: usize = 2;

/// The samples so far, and what follows from them.
#[derive(Clone, Debug, PartialEq)]
pub struct Variation {
    pub needs: Needs,
    pub source: NeedSource,
    /// The most that any run is known to have needed, whether it is a sample or not.
    pub highest: Mib,
    /// The cap that is expected to cover 99 runs in 100. It is at least `highest`.
    pub covering: Mib,
    /// The least that each run needed which failed, but for those in windows.
    pub refused: Vec<Mib>,
}

/// Where the samples come from. Only a replay is exact: the others may be more than was needed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NeedSource {
    Replay,
    Peak,
    /// The caps that the runs had.
    Cap,
}

/// What a search that takes samples wants next.
pub enum SamplingStep {
    Controls(usize),
    Trials(Vec<Attempt>),
    Done(Variation),
    /// A run has failed under the highest cap that can be tried.
    OutOfRoom,
}

impl Search {
    /// Whether samples must run one at a time. A peak can depend on how busy the GPU is, and the
    /// replay of a run's tensors does not.
    pub(super) fn samples_alone(&self, map: &CapMap) -> bool {
        !self.has_replays() || self.samples_under_a_cap(map)
    }

    pub(super) fn must_sample(&self, map: &CapMap) -> bool {
        // Once samples with no cap prove void, the search goes back to its bracket.
        let has_begun = (self.controls.iter().any(|control| control.is_a_sample)
            && !self.gives_way(map))
            || self.trials.iter().any(|trial| trial.attempt.reason.is_of_sampling());
        if map.disagreement.over_a_cap || self.settings.outgrown.is_some() {
            return true;
        }
        // With no replay, it takes a trial to see whether the program gives way.
        let stand_for_the_need = !self.gives_way(map)
            && !self.may_fill_the_card(map)
            && (self.has_replays() || !self.trials.is_empty());
        let runs_differ = self.settings.work_varies || map.disagreement.in_peaks;
        (has_begun || (runs_differ && stand_for_the_need)) && !self.samples_agree(map)
    }

    /// Whether a search that has closed its bracket must still take samples.
    pub(super) fn must_sample_at_last(&self, map: &CapMap) -> bool {
        map.has_a_window_by_chance() || (self.settings.work_varies && !self.samples_agree(map))
    }

    pub(super) fn sampling_step(&self, map: &CapMap) -> SamplingStep {
        let (limit, runs) = (self.settings.limit, self.controls.len() + self.trials.len());
        if map.tally(limit).failures > 0 {
            return SamplingStep::OutOfRoom;
        }
        let (samples, left) = (self.samples(map), self.settings.most_trials.saturating_sub(runs));
        // Neither a peak nor a replay shows what a program would do without. Among only a few
        // samples, though, a trial under them would too often pass by luck.
        if let Some(attempt) = self.look_well_under(map)
            && (samples.len() >= FEWEST_SAMPLES || self.samples_under_a_cap(map))
        {
            return SamplingStep::Trials(vec![attempt]);
        }
        let too_few = match self.samples_under_a_cap(map) {
            true => FEWEST_PASSES_IN_A_ROW.saturating_sub(self.passes_in_a_row()),
            false => FEWEST_SAMPLES.saturating_sub(samples.len()),
        };
        let missing = too_few.max(left.saturating_sub(RUNS_OF_THE_CAP + 1));
        let Some(variation) = self.variation(map).filter(|_| missing == 0) else {
            return match self.samples_under_a_cap(map) {
                true => {
                    SamplingStep::Trials(vec![Reason::Sample.at(self.sampling_cap(map)); missing])
                }
                false => SamplingStep::Controls(missing),
            };
        };
        let cap = self.settings.recommended(variation.covering).min(limit);
        let passes = map.tally(cap).passes as usize;
        match RUNS_OF_THE_CAP.saturating_sub(passes).min(left).max(usize::from(passes == 0)) {
            0 => SamplingStep::Done(variation),
            runs => SamplingStep::Trials(vec![Reason::Cover.at(cap); runs]),
        }
    }

    /// The highest need of a run with no cap that stands as a sample, or zero.
    pub(super) fn highest_uncapped_sample(&self, map: &CapMap) -> Mib {
        self.sampled_controls(map).map(|control| control.need()).max().unwrap_or(0)
    }

    fn variation(&self, map: &CapMap) -> Option<Variation> {
        let (needs, step) = (Needs::of(self.samples(map))?, self.settings.step);
        let controls = self.controls_that_show_the_need(map);
        let windows = self.windows_above_the_need(map);
        let mut refused = self.refused_levels(&windows);
        refused.extend(self.settings.outgrown);
        let known = controls.iter().map(Control::need).chain(refused.iter().copied());
        let highest = known.fold(needs.highest(), Mib::max);
        // A run may also fail in a window above its own minimum.
        let replayed = controls.iter().filter_map(|control| Some(control.replayed?.safe));
        let seen = self.trials.iter().filter(|it| !it.passed).map(|it| self.cap_above(it));
        // A window that fails only by chance may reach up to any cap that holds the program back.
        let is_by_chance = |it: &Span| map.tallies.range(it.from..=it.to).any(|it| it.1.is_mixed());
        let is_open = windows.iter().any(is_by_chance);
        let tops = replayed.chain(seen).chain(is_open.then(|| self.range(highest).to));
        let source = if self.samples_under_a_cap(map) {
            NeedSource::Cap
        } else if self.sampled_controls(map).any(|control| control.replayed.is_none()) {
            NeedSource::Peak
        } else {
            NeedSource::Replay
        };
        Some(Variation {
            source,
            covering: tops.fold(needs.covering().max(highest), Mib::max).next_multiple_of(step),
            highest,
            needs,
            refused,
        })
    }

    /// The need of each run that stands as a sample. A run that failed needed at least its figure.
    fn samples(&self, map: &CapMap) -> Vec<Mib> {
        let of_trial = |trial: &Observation| match (trial.attempt.reason, trial.passed) {
            (Reason::Sample | Reason::Cover, false) => Some(self.cap_above(trial)),
            (Reason::Sample, true) => Some(trial.attempt.cap),
            _ => None,
        };
        // Caps under which nothing has passed show only how the search climbed, and no spread.
        let least = self.lowest_pass().filter(|_| self.samples_under_a_cap(map)).unwrap_or(0);
        let of_trials = self.trials.iter().filter_map(of_trial).filter(|&mib| mib >= least);
        let of_controls = self.sampled_controls(map).map(Control::need);
        of_controls.chain(of_trials).chain(self.settings.outgrown).collect()
    }

    /// All the controls, or none if samples must be taken under a cap.
    fn controls_that_show_the_need(&self, map: &CapMap) -> &[Control] {
        if self.samples_under_a_cap(map) { &[] } else { &self.controls }
    }

    /// The controls that are samples: those with a replay, and those that ran alone.
    fn sampled_controls(&self, map: &CapMap) -> impl Iterator<Item = &Control> {
        let all = self.controls_that_show_the_need(map).iter().enumerate();
        all.filter(|&(at, it)| at == 0 || it.is_a_sample || it.replayed.is_some()).map(|it| it.1)
    }

    /// Whether enough samples had the same need or, under a cap, all passed.
    fn samples_agree(&self, map: &CapMap) -> bool {
        let needs = || self.controls.iter().map(Control::need);
        let capped = || self.trials.iter().filter(|trial| trial.attempt.reason.is_of_sampling());
        let all_passed = capped().count() >= AGREEING_SAMPLES
            && capped().all(|it| it.passed)
            && !map.has_a_window_by_chance();
        (self.sampled_controls(map).count() >= AGREEING_SAMPLES && needs().all_equal())
            || all_passed
    }

    pub(super) fn has_replays(&self) -> bool {
        self.controls.first().is_some_and(|control| control.replayed.is_some())
    }

    /// Whether the program may have taken its share of the card, and need far less.
    fn may_fill_the_card(&self, map: &CapMap) -> bool {
        let has_filled = |it: &Control| it.had_neighbour || it.peak > self.settings.limit / 2;
        map.reads_free_size && self.controls.iter().any(has_filled)
    }
}
