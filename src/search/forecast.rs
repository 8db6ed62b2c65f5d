//! Estimates how many trials a search has left, for the progress display.

use super::Search;
use super::map::{CapMap, Trust};
use super::sampling::SamplingStep;
use crate::io::size::Mib;

/// A guided search mostly closes a bracket in this many trials.
const GUESSES: u32 = 3;
/// About so many trials follow a closed bracket where no replay stands in for them: the probes on both
/// sides, and the cap to ask for.
const PROBES: u32 = 5;

/// How far a search has come, and how much is left.
#[derive(Default)]
pub struct Forecast {
    /// The failure (or zero) and the pass that the minimum lies between.
    pub bracket: Option<(Mib, Mib)>,
    /// An estimate of the trials still to run.
    pub trials_left: u64,
    /// What that would be if a prediction that it counts on proves wrong.
    pub if_mispredicted: Option<u64>,
    /// How many of those are for `--thorough`.
    pub thorough_trials: u64,
    /// How many caps `--thorough` would have to try if each trial covered only its own.
    pub thorough_at_most: u64,
}

/// How many trials `--thorough` has left.
#[derive(Default)]
struct ThoroughTrials {
    likely: u64,
    at_most: u64,
}

impl Search {
    /// Estimates what is left, from the bracket's width and the caps that no trial covers.
    pub fn forecast(&self) -> Forecast {
        let (map, step, repeats) = (self.map(), self.settings.step, self.settings.repeats);
        if self.must_sample(&map) {
            let runs = self.controls.len() + self.trials.len();
            let at_least = match self.sampling_step(&map) {
                SamplingStep::Controls(count) => count + 1,
                SamplingStep::Trials(round) => round.len(),
                SamplingStep::Done(_) | SamplingStep::OutOfRoom => return Forecast::default(),
            };
            let trials_left = self.settings.most_trials.saturating_sub(runs).max(at_least) as u64;
            return Forecast { trials_left, ..Forecast::default() };
        }
        let answer = self.provisional(&map);
        let bracket = answer.as_ref().map(|answer| self.bracket_under(&map, answer.minimum));
        let safe = answer.as_ref().map_or(self.range(1).to, |answer| answer.safe);
        let width = bracket.map_or(safe, |bracket| bracket.high - bracket.low);
        let halvings = width.div_ceil(step).next_power_of_two().ilog2();
        let bisection = halvings + 2 * (repeats - 1) + PROBES;
        let predicted = self.predicted_round(&map, 1).filter(|_| !map.reads_free_size);
        let closing = match (&predicted, answer) {
            (Some(round), _) => round.len() as u32,
            (_, Some(answer)) if halvings == 0 => self.closing_trials(&map, &answer).len() as u32,
            // Until a trial has run, nothing says that the peak is not the minimum.
            _ if map.trust == Trust::Exact && self.trials.is_empty() => GUESSES + 2 * repeats,
            _ if map.trust == Trust::Exact && self.poor_guesses == 0 => {
                bisection - halvings.saturating_sub(GUESSES)
            }
            _ => bisection,
        };
        let thorough = self.thorough_trials(&map, safe);
        Forecast {
            bracket: bracket.map(|bracket| (bracket.low, bracket.high)),
            trials_left: u64::from(closing) + thorough.likely,
            if_mispredicted: predicted.map(|_| u64::from(bisection) + thorough.likely),
            thorough_trials: thorough.likely,
            thorough_at_most: thorough.at_most,
        }
    }

    fn thorough_trials(&self, map: &CapMap, safe: Mib) -> ThoroughTrials {
        if !self.settings.is_thorough {
            return ThoroughTrials::default();
        }
        if map.trust != Trust::Exact || self.trusted_whole_prediction(map).is_some() {
            let count = self.thorough_caps(map, safe, 1).len() as u64;
            return ThoroughTrials { likely: count, at_most: count };
        }
        // Each trial to come is taken to cover as many caps as the runs so far have on average.
        let (range, step) = (self.range(safe), self.settings.step);
        let spans = map.proven.passing.iter().chain(&map.proven.failing);
        let widths: Vec<_> =
            spans.filter_map(|span| span.overlap(range)).map(|span| span.caps(step)).collect();
        let mean_width = (widths.iter().sum::<u64>() / widths.len().max(1) as u64).max(1);
        let mut trials = ThoroughTrials::default();
        for stretch in map.proven.stretches(range, step) {
            trials.likely += stretch.caps(step).div_ceil(mean_width);
            trials.at_most += stretch.caps(step);
        }
        trials
    }
}
