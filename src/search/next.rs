//! Decides whether a search goes on, and which of the trials that it asked for are still of use.

use super::map::Trust;
use super::provisional::ProvisionalAnswer;
use super::{Answer, Attempt, Search};
use crate::io::size::Mib;

/// What the search wants next: more trials, or nothing because it has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Trials to run at the same time. Never empty.
    Round(Vec<Attempt>),
    /// The search has ended with this answer.
    Found(Answer),
    /// The search has ended, because even the highest cap that it may try failed.
    NothingPasses,
}

impl Search {
    /// Chooses the next round, of at most `jobs` trials, or ends the search.
    pub fn next(&self, jobs: usize) -> Next {
        let (map, jobs) = (self.map(), jobs.max(1));
        let mut round = if let Some(round) = self.predicted_round(&map, jobs) {
            round
        } else if let Some(provisional) = ProvisionalAnswer::of(&map, self.settings) {
            let round = self.round(&map, &provisional, jobs);
            if round.is_empty() {
                return Next::Found(self.answer(&map, provisional));
            }
            round
        } else if let Some(round) = self.climbing_round(&map, jobs) {
            round
        } else {
            return Next::NothingPasses;
        };
        round.truncate(jobs);
        Next::Round(round)
    }

    /// Returns a test of whether a trial under a cap could still change or support the answer.
    pub fn matters(&self) -> impl Fn(Mib) -> bool {
        let (map, step) = (self.map(), self.settings.step);
        let provisional = ProvisionalAnswer::of(&map, self.settings);
        let predicted_ends = match self.held_prediction(&map) {
            Some(prediction) => prediction.ends(step).collect(),
            None => Vec::new(),
        };
        move |cap| {
            let Some(answer) = &provisional else {
                return true;
            };
            let is_an_end = |high: Mib| cap <= high && cap + step >= high;
            let neighbour =
                if map.proven.passes_at(cap) { cap.saturating_sub(step) } else { cap + step };
            !map.proven.covers(cap)
                || (map.trust == Trust::Exact && !map.proven.covers(neighbour))
                || is_an_end(answer.minimum)
                || is_an_end(answer.safe)
                || cap == answer.recommended
                || answer.doubtful.contains(&cap)
                || predicted_ends.contains(&cap)
        }
    }

    /// Whether the answer would stand if a trial failed under `cap`.
    pub fn can_ignore_failure_at(&self, cap: Mib) -> bool {
        let map = self.map();
        let lowest_pass = map.believed.pass_above(0).unwrap_or(Mib::MAX);
        cap + self.settings.step <= map.proven.failure_under(lowest_pass)
    }
}
