//! Tries the stretches of caps that no trial covers, since success is not monotonic.

use super::map::{Map, Trust};
use super::observation::spread;
use super::{Attempt, Reason, Search, Settings, Span};
use crate::io::size::Mib;
use itertools::Itertools;
use std::cmp::Reverse;

/// How many trials a search may spend on looking for a failure above the minimum.
const PROBES_ABOVE: usize = 4;
/// The caps to try above the peak of a program that reads the free size, in halves of that peak.
const HALVES_OF_THE_PEAK: [u64; 3] = [4, 3, 8];
/// So many of those are always tried.
const PROBES_OVER_THE_PEAK: usize = 2;
/// Such a program gets other probes only until so many caps have been tried. Its bracket takes
/// bisection, which has tried caps on both sides already.
const CAPS_FOR_A_READER: usize = 13;
/// Where spans prove nothing, `--thorough` leaves no gap wider than the range divided by this.
const EVEN_CAPS: u64 = 64;

impl Search {
    /// The caps worth trying: from the first context to the controls' peak, or to `pass` if higher.
    pub(super) fn range(&self, pass: Mib) -> Span {
        let peak = self.controls.iter().map(|control| control.peak).max().unwrap_or(0);
        let to = peak.next_multiple_of(self.settings.step).max(pass).min(self.settings.limit);
        let from = self.controls.iter().map(|control| control.first_level).min().unwrap_or(0);
        Span { from: from.clamp(1, to), to }
    }

    /// The stretches from `from` to `to` that no trial covers. Empty if none is to be probed.
    fn stretches(&self, map: &Map, from: Mib, to: Mib) -> Vec<Span> {
        if self.settings.is_guided && !self.has_spent_its_probes(map) {
            map.proven.stretches(Span { from, to }, self.settings.step)
        } else {
            Vec::new()
        }
    }

    fn has_spent_its_probes(&self, map: &Map) -> bool {
        map.reads_free_size && map.tallies.len() >= CAPS_FOR_A_READER
    }

    /// Trials above the peak and the `minimum`, for a program that reads the free size. It may keep
    /// a larger reserve on a larger card, and so fail there with nothing refused.
    pub(super) fn probes_over_the_peak(&self, map: &Map, minimum: Mib) -> Vec<Attempt> {
        let (Settings { step, limit, .. }, peak) = (self.settings, self.range(minimum).to);
        let count = match self.has_spent_its_probes(map) {
            true => PROBES_OVER_THE_PEAK,
            false => HALVES_OF_THE_PEAK.len(),
        };
        let caps = HALVES_OF_THE_PEAK[..count].iter().map(|halves| peak * halves / 2 / step * step);
        caps.filter(|&cap| map.reads_free_size && cap < limit && map.tally(cap).runs() == 0)
            .dedup()
            .map(|cap| Reason::OverThePeak.at(cap))
            .collect()
    }

    /// Trials that look for a pass under `failure`: at the top of the stretch that adjoins its
    /// span, and in the middle of one that is over half the range. A prediction names its own.
    pub(super) fn probes_below(&self, map: &Map, failure: Mib) -> Vec<Attempt> {
        if let Some(prediction) = self.trusted_prediction(map) {
            let untried =
                prediction.doubt.map(|band| band.to).filter(|&cap| !map.proven.covers(cap));
            return Vec::from_iter(untried.map(|cap| Reason::Below.at(cap)));
        }
        let (bottom, step) = (self.range(failure).from, self.settings.step);
        let stretches = self.stretches(map, bottom, failure);
        let own_span = map.proven.failing.iter().find(|span| span.contains(failure));
        let nearest = (stretches.last().zip(own_span))
            .filter(|(stretch, own)| map.trust == Trust::Exact && stretch.to + step >= own.from);
        let wide =
            stretches.iter().find(|stretch| 2 * (stretch.to - stretch.from) > failure - bottom);
        let caps = nearest
            .map(|(stretch, _)| stretch.to)
            .into_iter()
            .chain(wide.map(|&wide| middle(wide, step)));
        caps.dedup().map(|cap| Reason::Below.at(cap)).collect()
    }

    /// Trials that look for a failure in each stretch above `minimum`, the likeliest to fail first.
    /// Those past the allowance of [`PROBES_ABOVE`] are spares. Caps that are predicted get none.
    pub(super) fn probes_above(&self, map: &Map, minimum: Mib, safe: Mib) -> Vec<Attempt> {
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
        // With jobs to spare, the whole allowance goes into one round.
        if let Some(widest) = widest_first().next() {
            caps.extend(spread(
                widest.from,
                widest.to,
                PROBES_ABOVE.saturating_sub(made + caps.len()),
                step,
            ));
        }
        let reason = |number| if number < PROBES_ABOVE { Reason::Above } else { Reason::Spare };
        (made..)
            .zip(caps.into_iter().unique())
            .map(|(number, cap)| reason(number).at(cap))
            .collect()
    }

    /// The caps that `--thorough` has left to try. One trial may cover many of them.
    pub(super) fn thorough_caps(&self, map: &Map, safe: Mib, jobs: usize) -> Vec<Mib> {
        let Settings { is_thorough, tries_every_edge, .. } = self.settings;
        match self.trusted_whole_prediction(map) {
            Some(it) if is_thorough || tries_every_edge => return self.predicted_edges(map, it),
            _ if !is_thorough => return Vec::new(),
            _ => {}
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
