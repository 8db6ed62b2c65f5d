//! Chooses a round's trials, once some cap above every failure is taken to pass.

use super::bracket::{Bracket, MOST_SPARES};
use super::map::{Map, Trust};
use super::reading::Reading;
use super::{Attempt, PASSES_WHEN_UNSTEADY, Reason, Search};
use crate::io::size::Mib;
use itertools::Itertools;
use std::iter::repeat_n;

impl Search {
    /// Chooses the next trials, the most useful first. Empty once the answer stands.
    pub(super) fn round(&self, map: &Map, reading: &Reading, jobs: usize) -> Vec<Attempt> {
        let (&Reading { minimum, safe, .. }, step) = (reading, self.settings.step);
        let under_safe = self.bracket_under(map, safe);
        let brackets = [
            self.bracket_under(map, minimum),
            Bracket {
                low: under_safe.low.max(map.refused_level.saturating_sub(step)),
                ..under_safe
            },
        ];
        if let Some(bracket) =
            brackets.into_iter().find(|bracket| bracket.high - bracket.low > step)
        {
            // A pass under a level that another run needed may be luck, so it is repeated first.
            let repeats = self.missing_passes(map, bracket.high);
            if bracket.high <= map.refused_level && repeats > 0 {
                return vec![Reason::Confirm.at(bracket.high); repeats];
            }
            let mut round = self.narrow(map, bracket, jobs);
            round.extend(
                self.probes_above(map, bracket.high, safe).into_iter().filter(Attempt::is_needed),
            );
            if self.guess(map, bracket).is_some_and(|guess| guess.high - bracket.low <= step) {
                round.extend(self.probes_below(map, bracket.low));
            }
            return round;
        }

        let mut round = self.closing_trials(map, reading);
        let thorough = self.thorough_caps(map, safe, jobs.saturating_sub(round.len()));
        let is_new = |round: &[Attempt], cap| round.iter().all(|attempt| attempt.cap != cap);
        let thorough = thorough.into_iter().filter(|&cap| is_new(&round, cap)).collect_vec();
        round.extend(thorough.into_iter().map(|cap| Reason::Thorough.at(cap)));
        if round.is_empty() {
            return self
                .end_to_run_alone(map, reading)
                .map(|cap| Reason::Confirm.at(cap))
                .into_iter()
                .collect();
        }
        let spares = self
            .probes_above(map, minimum, safe)
            .into_iter()
            .filter(|probe| is_new(&round, probe.cap));
        round.extend(spares.take(MOST_SPARES.saturating_sub(round.len())).collect_vec());
        round
    }

    /// The trials that are left once the brackets are closed: their ends, doubtful failures, the
    /// recommended cap and probes. Repeats come last, as the rest may move them.
    pub(super) fn closing_trials(&self, map: &Map, reading: &Reading) -> Vec<Attempt> {
        let (&Reading { minimum, safe, recommended, .. }, step) = (reading, self.settings.step);
        let mut wanted: Vec<(Mib, usize)> = Vec::new();
        for (cap, is_high) in self.ends(map, reading) {
            let runs_left = self.settings.repeats.saturating_sub(map.tally(cap).runs()) as usize;
            wanted.push((cap, if is_high { self.missing_passes(map, cap) } else { runs_left }));
        }
        wanted.extend(reading.doubtful.iter().map(|&cap| (cap, 1)));
        if recommended <= self.settings.limit && !map.proven.passes_at(recommended) {
            wanted.push((recommended, 1));
        } else if recommended <= self.settings.limit && map.unsteady > 0 {
            wanted.push((recommended, self.missing_passes(map, recommended)));
        }
        let is_unrun = |cap: Mib| cap != recommended && map.tally(cap).runs() == 0;
        wanted.retain(|&(_, runs)| runs > 0);
        let wanted = wanted.into_iter().unique_by(|&(cap, _)| cap).collect_vec();
        let firsts = wanted.iter().map(|&(cap, _)| cap).filter(|&cap| is_unrun(cap));
        let repeats =
            wanted.iter().flat_map(|&(cap, runs)| repeat_n(cap, runs - usize::from(is_unrun(cap))));
        let probes = (self.probes_over_the_peak(map, minimum).into_iter())
            .chain(self.probes_below(map, minimum.saturating_sub(step)))
            .chain(self.probes_above(map, minimum, safe))
            .filter(|probe| probe.is_needed() && wanted.iter().all(|&(cap, _)| cap != probe.cap));
        let confirm = |cap| Reason::Confirm.at(cap);
        firsts.map(confirm).chain(probes).chain(repeats.map(confirm)).collect()
    }

    /// The brackets' ends, which must really be run, each with whether it should pass.
    fn ends(&self, map: &Map, reading: &Reading) -> Vec<(Mib, bool)> {
        let step = self.settings.step;
        let mut ends = vec![(reading.minimum, true), (reading.minimum.saturating_sub(step), false)];
        ends.push((reading.safe, true));
        if reading.safe != map.refused_level {
            ends.push((reading.safe.saturating_sub(step), false));
        }
        ends.retain(|&(cap, _)| cap > 0 && !self.controls_stand_for(map, cap));
        ends
    }

    /// How many more times `cap` must pass before it can be part of the answer.
    fn missing_passes(&self, map: &Map, cap: Mib) -> usize {
        let least = if map.unsteady > 0 { PASSES_WHEN_UNSTEADY } else { 1 };
        self.settings.repeats.max(least).saturating_sub(map.tally(cap).passes) as usize
    }

    /// An end of a bracket that has yet to run with no other trial beside it, if that may matter.
    /// A busy GPU changes what some programs need: cuDNN's benchmark mode times its algorithms.
    /// Exact spans show that the other trials made no difference, and so does agreement with a
    /// prediction, which comes from a run that was alone.
    fn end_to_run_alone(&self, map: &Map, reading: &Reading) -> Option<Mib> {
        let mut all_bounds = self.trials.iter().filter_map(|trial| trial.bounds);
        let is_unproven = map.trust != Trust::Exact && self.trusted_prediction(map).is_none();
        let may_differ = is_unproven || all_bounds.any(|bounds| bounds.depends_on_timing);
        let mut caps = self.ends(map, reading).into_iter().map(|(cap, _)| cap);
        caps.find(|&cap| may_differ && map.tally(cap).alone == 0)
    }
}

impl Attempt {
    /// Whether it is worth running even with no job to spare.
    fn is_needed(&self) -> bool {
        self.reason != Reason::Spare
    }
}
