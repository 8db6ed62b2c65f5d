//! Decides whether a search goes on, and which of the trials that it asked for are still of use.

use super::map::{CapMap, Trust};
use super::sampling::SamplingStep;
use super::{Answer, Attempt, Search, Span};
use crate::io::size::Mib;

/// What the search wants next: more trials, or nothing because it has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Trials to run at the same time. Never empty.
    Round(Vec<Attempt>),
    /// So many runs with no cap at the same time, as samples of a need that varies. Never zero.
    Samples(usize),
    /// The search has ended with this answer.
    Found(Answer),
    /// The search has ended, because even the highest cap that it may try failed.
    NothingPasses,
}

impl Search {
    /// Chooses the next round, of at most `jobs` trials, or ends the search.
    pub fn next(&self, jobs: usize) -> Next {
        let (map, jobs) = (self.map(), jobs.max(1));
        let mut round = if self.must_sample(&map) {
            return self.next_sample(&map, jobs);
        } else if let Some(round) = self.predicted_round(&map, jobs) {
            round
        } else if let Some(provisional) = self.provisional(&map) {
            match self.round(&map, &provisional, jobs) {
                round if !round.is_empty() => round,
                _ if self.must_sample_at_last(&map) => return self.next_sample(&map, jobs),
                _ => return Next::Found(self.answer(&map, provisional)),
            }
        } else if let Some(round) = self.climbing_round(&map, jobs) {
            round
        } else {
            return Next::NothingPasses;
        };
        round.truncate(jobs);
        Next::Round(round)
    }

    /// Whether the search has given up its bracket, and takes samples.
    pub fn is_sampling(&self) -> bool {
        self.must_sample(&self.map())
            || match self.next(1) {
                Next::Round(round) => round[0].reason.is_of_sampling(),
                next => matches!(next, Next::Samples(_)),
            }
    }

    fn next_sample(&self, map: &CapMap, jobs: usize) -> Next {
        let jobs = if self.samples_alone(map) { 1 } else { jobs };
        match self.sampling_step(map) {
            SamplingStep::Controls(count) => Next::Samples(count.min(jobs)),
            SamplingStep::Trials(round) => Next::Round(round.into_iter().take(jobs).collect()),
            SamplingStep::Done(variation) => Next::Found(self.varying_answer(map, variation)),
            SamplingStep::OutOfRoom => Next::NothingPasses,
        }
    }

    /// The lowest cap that has been run, has passed, and is above every failure. `None` if the need
    /// varies, since one pass then says little.
    pub fn upper_bound(&self) -> Option<Mib> {
        let map = self.map();
        let mut above = map.tallies.range(map.highest_failure() + 1..);
        let is_steady = !self.must_sample(&map) && !self.settings.work_varies;
        above.find(|(_, tally)| tally.passes > 0).map(|(&cap, _)| cap).filter(|_| is_steady)
    }

    /// The lowest cap above every failure that any replay expects, or zero.
    pub fn predicted_safe(&self) -> Mib {
        self.suspected_failures().next().map_or(0, |cap| cap + self.settings.step)
    }

    /// Returns a test of whether a trial under a cap could still change or support the answer.
    pub fn matters(&self) -> impl Fn(Mib) -> bool {
        let (map, step) = (self.map(), self.settings.step);
        let provisional = self.provisional(&map).filter(|_| !self.must_sample(&map));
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

    /// The windows that a search which takes samples leaves out of the need.
    pub fn windows(&self) -> Vec<Span> {
        self.windows_above_the_need(&self.map())
    }

    /// Whether the answer would stand if a trial failed under `cap`.
    pub fn can_ignore_failure_at(&self, cap: Mib) -> bool {
        let map = self.map();
        if self.must_sample(&map) {
            return cap < self.highest_uncapped_sample(&map);
        }
        let lowest_pass = map.believed.pass_above(0).unwrap_or(Mib::MAX);
        cap + self.settings.step <= map.proven.failure_under(lowest_pass)
    }
}
