//! Chooses *probes*: trials of caps that no run covers. A cap under a failure may still pass, and
//! one above a pass may still fail.

use super::map::{CapMap, Trust};
use super::observation::spread;
use super::{Attempt, Observation, Reason, Search, Settings, Span};
use crate::io::size::Mib;
use itertools::Itertools;
use std::cmp::Reverse;

/// How many trials a search may spend on looking for a failure above the minimum.
const PROBES_ABOVE: usize = 4;
/// The caps to try above the peak of a program that reads the free size, in halves of that peak.
const HALVES_OF_THE_PEAK: [u64; 3] = [4, 3, 8];
/// How many of those caps are tried even once the program's probes are spent.
const PROBES_OVER_THE_PEAK: usize = 2;
/// A program that reads the free size gets other probes only until this many caps have been tried.
/// Its bracket takes bisection, which has tried caps on both sides already.
const CAPS_IF_FREE_SIZE_IS_READ: usize = 13;
/// Where spans prove nothing, `--thorough` leaves no gap wider than the range divided by this.
const EVEN_CAPS: u64 = 64;

impl Search {
    /// The stretches from `from` to `to` that no trial covers. Empty if none is to be probed.
    fn stretches(&self, map: &CapMap, from: Mib, to: Mib) -> Vec<Span> {
        if self.settings.is_guided && !self.has_spent_its_probes(map) {
            map.proven.stretches(Span { from, to }, self.settings.step)
        } else {
            Vec::new()
        }
    }

    fn has_spent_its_probes(&self, map: &CapMap) -> bool {
        map.reads_free_size && map.tallies.len() >= CAPS_IF_FREE_SIZE_IS_READ
    }

    /// Trials above the peak and the `minimum`, for a program that reads the free size. It may keep
    /// a larger reserve on a larger card, and so fail there with nothing refused.
    pub(super) fn probes_over_the_peak(&self, map: &CapMap, minimum: Mib) -> Vec<Attempt> {
        let Settings { step, limit, .. } = self.settings;
        let peak = if map.follows_free_size { minimum } else { self.range(minimum).to };
        if !map.reads_free_size {
            return Vec::new();
        }
        let count = if self.has_spent_its_probes(map) {
            PROBES_OVER_THE_PEAK
        } else {
            HALVES_OF_THE_PEAK.len()
        };
        let caps = HALVES_OF_THE_PEAK[..count].iter().map(|halves| peak * halves / 2 / step * step);
        // The bracket's own trials may have come close enough.
        let is_untried =
            |cap: Mib| map.tallies.range(cap - cap / 8..=cap + cap / 8).next().is_none();
        caps.filter(|&cap| cap < limit && is_untried(cap))
            .dedup()
            .map(|cap| Reason::OverThePeak.at(cap))
            .collect()
    }

    /// Trials that look for a pass under `failure`: at the top of the stretch that adjoins its
    /// span, and in the middle of one that is over half the range. With a trusted prediction, the
    /// only one is at the top of the doubted band. With a corrected one, it is the next cap that any
    /// replay expects to pass.
    pub(super) fn probes_below(&self, map: &CapMap, failure: Mib) -> Vec<Attempt> {
        if let Some(prediction) = self.trusted_prediction(map) {
            let untried =
                prediction.doubt.map(|band| band.to).filter(|&cap| !map.proven.covers(cap));
            return Vec::from_iter(untried.map(|cap| Reason::Below.at(cap)));
        }
        let (bottom, step) = (self.range(failure).from, self.settings.step);
        let stretches = self.stretches(map, bottom, failure);
        let is_corrected = self.is_corrected(map, failure + step);
        let is_untried = |&cap: &Mib| stretches.iter().any(|stretch| stretch.contains(cap));
        let mut caps = Vec::from_iter(
            self.suspected_passes(failure + step).find(is_untried).filter(|_| is_corrected),
        );
        // A program may get over a refusal, which a replay cannot know. An overrun has not tested that.
        let at_the_failure = self.trials.iter().filter(|trial| trial.attempt.cap == failure);
        let goes_by_replays =
            is_corrected && !at_the_failure.into_iter().any(Observation::has_overrun);
        if map.trust == Trust::Exact
            && let Some(own_span) = map.proven.failing.iter().find(|span| span.contains(failure))
            && let Some(nearest) = stretches.last()
            && nearest.to + step >= own_span.from
            // Just above a predicted minimum, single caps pass and fail in turn.
            && (!goes_by_replays || self.prediction.iter().any(|it| !it.fails_at(nearest.to)))
        {
            caps.push(nearest.to);
        }
        let is_wide = |stretch: &&Span| 2 * (stretch.to - stretch.from) > failure - bottom;
        let wide = stretches.iter().find(is_wide).filter(|_| !goes_by_replays);
        caps.extend(wide.map(|&wide| middle(wide, step)));
        caps.into_iter().unique().map(|cap| Reason::Below.at(cap)).collect()
    }

    /// Trials that look for a failure in each stretch above `minimum`, the likeliest to fail first.
    /// Those past the allowance of [`PROBES_ABOVE`] are spares. Caps that are predicted get none,
    /// and a corrected prediction gets only those that a replay suspects.
    pub(super) fn probes_above(&self, map: &CapMap, minimum: Mib, safe: Mib) -> Vec<Attempt> {
        let step = self.settings.step;
        let known_to = self.trusted_prediction(map).map_or(0, |prediction| prediction.known_to);
        let top = self.range(safe).to;
        let stretches = self.stretches(map, minimum.max(known_to.min(top) + 1), top);
        let widest_first = || {
            stretches
                .iter()
                .sorted_by_key(|stretch| (stretch.to < safe, Reverse(stretch.caps(step))))
        };
        let mut caps = match map.trust {
            // A program is fullest just under a level that it reaches when it may.
            Trust::Exact => (stretches.iter().rev().map(|stretch| stretch.to))
                .sorted_by_key(|&top| (top < safe, !map.proven.passes_at(top + step)))
                .collect_vec(),
            _ => widest_first().map(|&stretch| middle(stretch, step)).collect_vec(),
        };
        let is_untried = |&cap: &Mib| stretches.iter().any(|stretch| stretch.contains(cap));
        caps.splice(..0, self.predicted_window_top().filter(is_untried));
        let made = self.trials.iter().filter(|trial| trial.attempt.reason == Reason::Above).count();
        if self.is_corrected(map, minimum) {
            caps = self.suspected_failures().filter(|&cap| cap > safe).filter(is_untried).collect();
        } else if let Some(widest) = widest_first().next() {
            // With jobs to spare, the whole allowance goes into one round.
            let left = PROBES_ABOVE.saturating_sub(made + caps.len());
            caps.extend(spread(widest.from, widest.to, left, step));
        }
        let reason = |number| if number < PROBES_ABOVE { Reason::Above } else { Reason::Spare };
        (made..)
            .zip(caps.into_iter().unique())
            .map(|(number, cap)| reason(number).at(cap))
            .collect()
    }

    /// The caps that `--thorough` has left to try. One trial may cover many of them.
    pub(super) fn thorough_caps(&self, map: &CapMap, safe: Mib, jobs: usize) -> Vec<Mib> {
        let Settings { is_thorough, budget, .. } = self.settings;
        if let Some(prediction) = self.trusted_whole_prediction(map)
            && (is_thorough || budget.is_some())
        {
            return self.predicted_edges(map, prediction);
        }
        if !is_thorough {
            return Vec::new();
        }
        let (range, step) = (self.range(safe), self.settings.step);
        let stretches = map.proven.stretches(range, step);
        let within = |stretch: &Span, count| {
            spread(stretch.from.saturating_sub(step), stretch.to + step, count as usize, step)
        };
        if map.trust != Trust::Exact {
            let widest_gap = (range.caps(step) / EVEN_CAPS).max(1);
            return stretches
                .iter()
                .rev()
                .flat_map(|stretch| within(stretch, stretch.caps(step) / widest_gap))
                .collect();
        }
        let idle = jobs.saturating_sub(stretches.len()) as u64;
        let caps: u64 = stretches.iter().map(|stretch| stretch.caps(step)).sum();
        let inner =
            stretches.iter().flat_map(|stretch| within(stretch, idle * stretch.caps(step) / caps));
        stretches.iter().rev().map(|stretch| stretch.to).chain(inner).unique().collect()
    }
}

/// The multiple of `step` at or just under the middle of `stretch`.
fn middle(stretch: Span, step: Mib) -> Mib {
    stretch.from.midpoint(stretch.to) / step * step
}
