//! Spots a program that *gives way*: one that does with less than its peak when it must.
//!
//! Runs with no cap say nothing of its need, nor does a failure in a window above that need. cuDNN's
//! benchmark mode is the usual case: it tries the largest workspaces that fit, and keeps none of them.

use super::map::CapMap;
use super::observation::well_under;
use super::provisional::FAILURES_FOR_A_WINDOW;
use super::{Attempt, Control, Observation, Reason, Search, Span, Start};
use crate::io::size::Mib;
use std::iter::successors;

impl Search {
    /// Whether it has passed with less than any run with no cap seemed to need, and not by luck.
    pub(super) fn gives_way(&self, map: &CapMap) -> bool {
        let lowest = self.controls.iter().map(Control::need).min().unwrap_or(Mib::MAX);
        // A replay allows for a cache that is dropped, so a pass just under it is only luck.
        let lowest = if self.has_replays() { well_under(lowest) } else { lowest };
        let has_met_its_cap = |trial: &Observation| {
            map.reads_free_size || trial.bounds.is_none_or(|it| it.span.to < Mib::MAX)
        };
        let passes_under = || self.trials.iter().filter(|it| it.passed && it.attempt.cap < lowest);
        // One pass that never met its cap may be luck, but two are not. We cannot see whether a
        // program sizes itself by the card's total.
        let looks = passes_under().filter(|trial| trial.attempt.reason == Reason::Below);
        // Another method's controls say nothing of the caps that are tried now.
        matches!(self.start, Start::Guess(_))
            || self.trials.iter().any(|trial| trial.attempt.reason == Reason::Sample)
            || passes_under().any(has_met_its_cap)
            || looks.count() > 1
    }

    /// A trial well under all that has been enough so far. `None` once one has failed near there,
    /// which shows that samples are not taken far above the need.
    pub(super) fn look_well_under(&self, map: &CapMap) -> Option<Attempt> {
        // A pass that may be luck is run again. A look that overran had no chance to do with less, so
        // the next goes lower.
        let gives_way = self.gives_way(map);
        let may_do_with_less = |it: &&Observation| {
            (it.passed && gives_way) || (it.has_overrun() && it.attempt.reason == Reason::Below)
        };
        let caps = self.trials.iter().filter(may_do_with_less).map(|trial| trial.attempt.cap);
        let lowest = self.controls.iter().map(Control::need).chain(caps).min()?;
        let cap = well_under(lowest).saturating_sub(1) / self.settings.step * self.settings.step;
        // This reaches above the cap, so that a slightly lower sample does not call for another look.
        let near = Span { from: well_under(cap), to: cap.midpoint(lowest) };
        let mut failures = self.trials.iter().filter(|it| !it.passed && !it.has_overrun());
        let has_failed = failures.any(|trial| near.contains(trial.attempt.cap));
        (!has_failed && cap > self.range(lowest).from).then(|| Reason::Below.at(cap))
    }

    /// The stretches of failing caps that say nothing of the need. They lie well above a pass, and
    /// either always fail, or fail only by overruns. A sample that fails there shows otherwise.
    pub(super) fn windows_above_the_need(&self, map: &CapMap) -> Vec<Span> {
        let Some(pass) = self.lowest_pass().filter(|_| self.gives_way(map)) else {
            return Vec::new();
        };
        let is_a_window = |stretch: &Span| {
            let trials = || self.trials.iter().filter(|it| stretch.contains(it.attempt.cap));
            let always_fails = trials().count() >= FAILURES_FOR_A_WINDOW as usize
                && trials().all(|it| !it.passed && !it.attempt.reason.is_of_sampling());
            let only_overruns = trials().all(|it| it.passed || it.overran_well_above(pass));
            pass < well_under(stretch.from) && (always_fails || only_overruns)
        };
        successors(map.proven.failures_above(pass), |lower| map.proven.failures_above(lower.to))
            .filter(is_a_window)
            .collect()
    }
}
