//! Estimates how many trials a search has left, for the progress display.

use super::map::Trust;
use super::reading::Reading;
use super::{Search, Span};
use crate::io::size::Mib;

/// A guided search mostly closes a bracket in this many trials.
const GUESSES: u32 = 3;

/// How far a search has come, and how much is left.
pub struct Forecast {
    /// The failure (or zero) and the pass that the minimum lies between.
    pub bracket: Option<(Mib, Mib)>,
    /// An estimate of the trials still to run, if the program is steady.
    pub trials_left: u64,
    /// How many of those are for `--thorough`.
    pub thorough_trials: u64,
    /// How many caps `--thorough` would have to try if each trial covered only its own.
    pub thorough_at_most: u64,
}

impl Search {
    /// Estimates what is left, from the bracket's width and the caps that no trial covers.
    pub fn forecast(&self) -> Forecast {
        let (map, step, repeats) = (self.map(), self.settings.step, self.settings.repeats);
        let reading = Reading::of(&map, self.settings);
        let bracket = reading.as_ref().map(|reading| self.bracket_under(&map, reading.minimum));
        let safe = reading.as_ref().map_or(self.range(1).to, |reading| reading.safe);
        let width = bracket.map_or(safe, |bracket| bracket.high - bracket.low);
        let halvings = width.div_ceil(step).next_power_of_two().ilog2();
        let closing = match (self.predicted_round(&map, 1), reading) {
            (Some(round), _) => round.len() as u32,
            (_, Some(reading)) if halvings == 0 => self.closing_trials(&map, &reading).len() as u32,
            _ if map.trust == Trust::Exact => halvings.min(GUESSES) + 2 * repeats,
            _ => halvings + 2 * repeats,
        };

        let (mut thorough, mut thorough_at_most) = (0, 0);
        let is_predicted = self.trusted_whole_prediction(&map).is_some();
        if self.settings.is_thorough && map.trust == Trust::Exact && !is_predicted {
            let (range, claims) = (self.range(safe), &map.proven);
            let spans =
                claims.passing.iter().chain(&claims.failing).filter_map(|span| span.overlap(range));
            let widths: Vec<_> = spans.map(|span| span.caps(step)).collect();
            let usual = (widths.iter().sum::<u64>() / widths.len().max(1) as u64).max(1);
            let stretches = claims.stretches(range, step);
            let caps = || stretches.iter().map(|&stretch: &Span| stretch.caps(step));
            (thorough, thorough_at_most) =
                (caps().map(|caps| caps.div_ceil(usual)).sum(), caps().sum());
        } else if self.settings.is_thorough {
            thorough = self.thorough_caps(&map, safe, 1).len() as u64;
            thorough_at_most = thorough;
        }
        let bracket = bracket.map(|bracket| (bracket.low, bracket.high));
        Forecast {
            bracket,
            trials_left: u64::from(closing) + thorough,
            thorough_trials: thorough,
            thorough_at_most,
        }
    }
}
