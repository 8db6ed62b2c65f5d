//! Chooses which caps to try next. It is pure: observations in, caps out, and no processes or CUDA.
//!
//! The caller gives a [`Search`] each finished run, and asks it for the [`Next`] round until there
//! is an [`Answer`]. A run's *span* is the range of caps under which each of its requests would
//! have been granted or refused alike. Where spans can be trusted, a run *covers* all of its span.
//!
//! | file | job |
//! | --- | --- |
//! | `observation.rs` | the types that go in and out |
//! | `map.rs` | works out from the runs which caps pass and which fail |
//! | `disagreement.rs` | measures how far the runs disagree |
//! | `reading.rs` | reads the answer so far off that map |
//! | `prediction.rs` | tries what a replay predicts first, and says when that can be trusted |
//! | `round.rs` | chooses a round's trials, with `bracket.rs` and `probes.rs` |
//! | `bracket.rs` | finds a pass, and narrows the gap between it and a failure |
//! | `probes.rs` | tries caps that no run covers, since a higher cap can fail too |
//! | `forecast.rs` | estimates how many trials are left |
//! | `largest/` | a search of its own, for `fit`: chooses values of a parameter under one cap |

mod bracket;
mod disagreement;
mod forecast;
pub mod largest;
mod map;
mod observation;
mod prediction;
mod probes;
mod reading;
mod round;
#[cfg(test)]
mod tests;

pub use forecast::Forecast;
pub use map::Tally;
pub use observation::{Attempt, CapBounds, Control, Observation, Reason, Span};
pub use prediction::{Predicted, Prediction};

use crate::io::size::Mib;
use bracket::MOST_SPARES;
use map::{Map, Trust};
use observation::spread;
use reading::Reading;

/// Once runs have disagreed, an answer needs this many passes.
const PASSES_WHEN_UNSTEADY: u32 = 6;

/// The options that shape a search.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The search's resolution: the caps that it chooses are multiples of this.
    pub step: Mib,
    /// How often each end of the final bracket is run.
    pub repeats: u32,
    /// No cap above this is tried.
    pub limit: Mib,
    /// What is added to the safe cap to give the recommended one.
    pub margin: Mib,
    /// What a first run needs, if that is more than later ones do. The margin is counted from it.
    pub first_run: Mib,
    /// Whether to use what the runs' allocations show, and to look for windows.
    pub is_guided: bool,
    /// Whether to go on to try the caps that no trial covers (`--thorough`).
    pub is_thorough: bool,
    /// Whether to try the edges of every predicted window even without that.
    pub tries_every_edge: bool,
}

/// Where the search begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// The controls' peak: search under it, or double it if it fails.
    Peak(Mib),
    /// Another method's minimum: try it and one step under, then stride away from it.
    Guess(Mib),
}

/// The result of a finished search.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The lowest cap that passed every repeat and never failed.
    pub minimum: Mib,
    /// The lowest such cap above every failure.
    pub safe: Mib,
    /// The safe cap, or what a first run needs, plus the margin.
    pub recommended: Mib,
    /// How many passes ran at the recommended cap or cover it. Zero if it is above the limit.
    pub recommended_passes: u32,
    /// The caps known to fail between the minimum and the safe cap.
    pub windows: Vec<Span>,
    /// The width of the range of caps at which runs disagreed. Zero for a steady program.
    pub unsteady: Mib,
    /// The caps worth trying: from what the first context took to the peak.
    pub range: Span,
    /// The caps in `range` that no trial covers.
    pub unknown: Vec<Span>,
    /// Whether each trial covers its whole span, and not only its own cap.
    pub is_exact: bool,
    pub predicted: Option<Predicted>,
}

/// What the search wants next: more trials, or nothing because it has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Trials to run at the same time. Never empty.
    Round(Vec<Attempt>),
    Found(Answer),
    /// Even the limit failed.
    NothingPasses,
}

/// One search in progress: the runs so far, from which each round is worked out afresh.
pub struct Search {
    settings: Settings,
    start: Start,
    controls: Vec<Control>,
    trials: Vec<Observation>,
    /// What a replay expects, for the multiples of the step.
    prediction: Option<Prediction>,
    /// How many guesses at the open bracket did not halve it.
    poor_guesses: u32,
}

impl Settings {
    /// The next multiple of the step above `cap`, or the limit if that is lower.
    fn cap_above(self, cap: Mib) -> Mib {
        (cap + 1).next_multiple_of(self.step).min(self.limit)
    }

    /// The cap to ask for, given the `safe` one.
    fn recommended(self, safe: Mib) -> Mib {
        safe.max(self.first_run) + self.margin
    }
}

impl Search {
    pub fn new(settings: Settings, start: Start) -> Self {
        Self {
            settings,
            start,
            controls: Vec::new(),
            trials: Vec::new(),
            prediction: None,
            poor_guesses: 0,
        }
    }

    /// Records an uncapped run. A blind search drops its bounds.
    pub fn observe_control(&mut self, control: Control) {
        self.controls.push(Control {
            bounds: control.bounds.filter(|_| self.settings.is_guided),
            ..control
        });
    }

    /// Records a finished trial. A blind search drops its bounds.
    pub fn observe(&mut self, trial: Observation) {
        let trial =
            Observation { bounds: trial.bounds.filter(|_| self.settings.is_guided), ..trial };
        match trial.attempt.reason {
            Reason::Guess { low, high } => {
                let Span { from, to } = trial.claim(self.settings);
                let left =
                    if trial.passed { from.saturating_sub(low) } else { high.saturating_sub(to) };
                self.poor_guesses += u32::from(2 * left > high - low);
            }
            // These are tried once the brackets are closed, and may open a new one.
            Reason::Confirm | Reason::Thorough => self.poor_guesses = 0,
            Reason::Below if trial.passed => self.poor_guesses = 0,
            Reason::Above | Reason::OverThePeak if !trial.passed => self.poor_guesses = 0,
            _ => {}
        }
        self.trials.push(trial);
    }

    /// Counts the trials that ran at exactly `cap`.
    pub fn tally(&self, cap: Mib) -> Tally {
        self.map().tally(cap)
    }

    /// Chooses the next round, of at most `jobs` trials, or ends the search.
    pub fn next(&self, jobs: usize) -> Next {
        let (map, jobs) = (self.map(), jobs.max(1));
        let mut round = match (self.predicted_round(&map, jobs), Reading::of(&map, self.settings)) {
            (Some(round), _) => round,
            (None, None) => {
                let Some(attempt) = self.climb(&map) else {
                    return Next::NothingPasses;
                };
                let count = (jobs - 1).min(2 * MOST_SPARES);
                let spares = spread(map.highest_failure(), attempt.cap, count, self.settings.step);
                [attempt]
                    .into_iter()
                    .chain(spares.into_iter().map(|cap| Reason::Spare.at(cap)))
                    .collect()
            }
            (None, Some(reading)) => match self.round(&map, &reading, jobs) {
                round if round.is_empty() => return Next::Found(self.answer(&map, reading)),
                round => round,
            },
        };
        round.truncate(jobs);
        Next::Round(round)
    }

    /// Returns a test of whether a trial under a cap could still change or support the answer.
    pub fn matters(&self) -> impl Fn(Mib) -> bool {
        let map = self.map();
        let reading = Reading::of(&map, self.settings);
        let ends = self.held_prediction(&map).map(|it| it.ends(self.settings.step));
        let predicted = Vec::from_iter(ends.into_iter().flatten());
        move |cap| {
            let Some(&Reading { minimum, safe, recommended, ref doubtful, .. }) = reading.as_ref()
            else {
                return true;
            };
            let (proven, step) = (&map.proven, self.settings.step);
            let is_an_end = |high: Mib| cap <= high && cap + step >= high;
            let borders_on_the_unknown = match proven.passes_at(cap) {
                true => !proven.covers(cap.saturating_sub(step)),
                false => !proven.covers(cap + step),
            };
            !proven.covers(cap)
                || (map.trust == Trust::Exact && borders_on_the_unknown)
                || is_an_end(minimum)
                || is_an_end(safe)
                || cap == recommended
                || doubtful.contains(&cap)
                || predicted.contains(&cap)
        }
    }

    /// Whether the answer would stand if a trial failed under `cap`.
    pub fn can_ignore_failure_at(&self, cap: Mib) -> bool {
        let map = self.map();
        cap + self.settings.step
            <= map.proven.failure_under(map.believed.pass_above(0).unwrap_or(Mib::MAX))
    }

    fn map(&self) -> Map {
        Map::new(self.settings, &self.controls, &self.trials, self.prediction.as_ref())
    }

    /// The starting point, with a peak raised to the highest that any control has reached.
    fn start(&self) -> Start {
        match self.start {
            Start::Peak(first) => Start::Peak(
                self.controls.iter().fold(first, |peak, control| peak.max(control.peak)),
            ),
            guess => guess,
        }
    }

    /// Completes the final reading with what the trials cover.
    fn answer(
        &self,
        map: &Map,
        Reading { minimum, safe, recommended, windows, .. }: Reading,
    ) -> Answer {
        let (range, is_exact) = (self.range(safe), map.trust == Trust::Exact);
        let passes =
            self.trials.iter().filter(|trial| trial.passed).map(|trial| trial.claim(self.settings));
        let claims =
            passes.chain(self.controls.iter().filter_map(|control| control.claim(self.settings)));
        let recommended_passes = match is_exact {
            true => claims.filter(|span| span.contains(recommended)).count() as u32,
            false => map.tally(recommended).passes,
        };
        let unknown = map.proven.stretches(range, self.settings.step);
        Answer {
            minimum,
            safe,
            recommended,
            recommended_passes,
            windows,
            unsteady: map.unsteady,
            range,
            unknown,
            is_exact,
            predicted: self.predicted(map),
        }
    }
}

impl Answer {
    /// The share of the caps in the range that the trials cover, rounded down to a thousandth.
    pub fn coverage(&self, step: Mib) -> f64 {
        let caps = self.range.caps(step);
        let unknown: u64 = self.unknown.iter().map(|stretch| stretch.caps(step)).sum();
        (caps.saturating_sub(unknown) * 1000 / caps) as f64 / 1000.0
    }
}
