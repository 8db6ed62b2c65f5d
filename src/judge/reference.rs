//! What a case's controls did, summed up so that a trial can be held against it.

use super::outcome::{Flaw, Unproved};
use super::traffic::{Difference, Direction, UsualTraffic};
use crate::io::size::Mib;
use crate::trial::{Counts, Evidence, Traffic, Usage};
use itertools::Itertools;
use statrs::statistics::{Data, Median};
use std::collections::BTreeMap;

/// The number of controls that it takes to show how far traffic varies.
pub const CONTROLS_FOR_A_SPREAD: usize = 8;

/// What the workload does with no cap.
#[derive(Clone)]
pub struct Reference {
    /// The counts of the control with the fewest launches. But the driver's refusals are the most
    /// of any control, and the bytes asked for are the fewest.
    pub counts: Counts,
    /// The median of each `--measure`.
    pub figures: BTreeMap<String, f64>,
    pub traffic: UsualTraffic,
    /// The lowest peak on each GPU.
    peaks: BTreeMap<Option<u32>, Mib>,
    /// The GPUs that a control copied to or from.
    gpus_with_traffic: Vec<Option<u32>>,
    /// The number of controls. If there are just two and their traffic differs, the first is not
    /// counted.
    controls: usize,
    /// Whether they copy the same bytes and launch as many kernels. `None` until two can be compared.
    are_identical: Option<bool>,
    /// Whether `--for` stopped them all.
    were_cut_short: bool,
}

impl Reference {
    /// Sums up `controls`. The first is left out once there are others: it may have filled a cache
    /// on disk, and so done more than any run after it.
    pub fn of(controls: &[Evidence]) -> Self {
        let later = &controls[usize::from(controls.len() > 1)..];
        let counts = || later.iter().map(|control| control.counts);
        let refusals = controls.iter().map(|control| control.counts.driver_refusals).max();
        let usages = || later.iter().flat_map(|control| &control.usages);
        let with_traffic = usages().filter(|usage| usage.traffic != Traffic::default());
        let peaks = usages().map(|usage| (usage.gpu_index, usage.peak)).into_grouping_map().min();
        // A first control that does as the others do shows that they are steady.
        let all = UsualTraffic::of(controls.iter().map(|control| control.counts.traffic));
        let is_first_apart = controls.len() == 2 && !all.is_steady();
        let work = |run: &Evidence| (run.counts.traffic, run.counts.launches);
        Self {
            counts: Counts {
                driver_refusals: refusals.unwrap_or(0),
                distinct_bytes: counts().map(|counts| counts.distinct_bytes).min().unwrap_or(0),
                asked_bytes: counts().map(|counts| counts.asked_bytes).min().unwrap_or(0),
                ..counts().min_by_key(|counts| counts.launches).unwrap_or_default()
            },
            figures: median_figures(later),
            traffic: UsualTraffic::of(counts().map(|counts| counts.traffic)),
            peaks: peaks.into_iter().collect(),
            gpus_with_traffic: with_traffic.map(|usage| usage.gpu_index).unique().collect(),
            controls: controls.len() - usize::from(is_first_apart),
            were_cut_short: controls.iter().all(Evidence::was_cut_short),
            are_identical: match controls {
                [] | [_] => None,
                [first, second] => (work(first) == work(second)).then_some(true),
                _ => Some(later.iter().map(work).all_equal()),
            },
        }
    }

    /// What shows that `trial` did not do the controls' job, if anything does.
    pub fn partial_job_of(&self, trial: &Evidence) -> Option<Flaw> {
        match &trial.loss {
            Some(loss) => Some(Flaw::WentWithout(loss.clone(), Some(self.unproved(trial)?))),
            None if self.has_ended_early(trial) => Some(Flaw::EndedEarly),
            None => self.change_of_job(trial).map(Flaw::Traffic),
        }
    }

    fn has_ended_early(&self, trial: &Evidence) -> bool {
        self.were_cut_short
            && trial.counts.launched_far_fewer_than(self.counts.launches)
            && (trial.counts.read_free_size || self.asked_for_more_than(trial))
    }

    /// Why `trial` has not proved the whole job, if it has not. More launches are only another way
    /// to do it, such as in tiles. Fewer show a skipped step that has no copy of its own.
    fn unproved(&self, trial @ Evidence { counts, startup, .. }: &Evidence) -> Option<Unproved> {
        if trial.was_cut_short() {
            return Some(Unproved::OnlyAPart);
        }
        if self.are_identical == Some(false) {
            return Some(Unproved::ControlsVary);
        }
        let under_load =
            startup.as_ref().is_some_and(|it| counts.refusals() > it.counts.refusals());
        if under_load && counts.gave_up() {
            return Some(Unproved::NothingAfter);
        }
        let missing = self.counts.launches.saturating_sub(counts.launches);
        (self.traffic.exact_difference(counts.traffic).map(Unproved::Traffic))
            .or((missing > 0).then_some(Unproved::FewerLaunches(missing)))
    }

    /// How `trial`'s traffic differs from the controls', if its cap may be the cause.
    fn change_of_job(&self, trial: &Evidence) -> Option<Difference> {
        let counts = &trial.counts;
        // With launches missing too, even a byte less than identical controls copy is missing work.
        let is_exact = self.are_identical != Some(false);
        let lack = |direction| {
            let has_fewer_launches = counts.launches < self.counts.launches;
            self.traffic.lack(direction, counts.traffic, is_exact).filter(|_| has_fewer_launches)
        };
        if trial.is_partial {
            None
        } else if self.asked_for_more_than(trial) || (counts.read_free_size && self.is_above(trial))
        {
            self.difference(trial).or(lack(Direction::Down)).or(lack(Direction::Up))
        } else {
            // A program that keeps filling its cache again is slower, and may run by the clock.
            let is_slowed = counts.asked_bytes / 2 >= self.counts.asked_bytes;
            let may_have_skipped = counts.retried_in_place && is_exact && !is_slowed;
            // It may hold as much as the controls, where a part that it did run sets the peak.
            lack(Direction::Down).filter(|_| counts.read_free_size || may_have_skipped)
        }
    }

    /// How `trial`'s traffic differs from the controls', for whatever reason.
    pub fn difference(&self, trial: &Evidence) -> Option<Difference> {
        self.traffic.difference(trial.counts.traffic).filter(|_| !trial.is_partial)
    }

    /// Whether every control asked for more than `trial`, which may go by the card's total size.
    /// One that was refused its cache or a workspace holds less, but has asked for at least as much.
    pub fn asked_for_more_than(&self, trial: &Evidence) -> bool {
        let counts = &trial.counts;
        let has_asked_for_less = match counts.was_hindered() {
            false => self.is_above(trial),
            true => counts.asked_bytes < self.counts.asked_bytes,
        };
        !counts.is_pinned
            && (has_asked_for_less || counts.distinct_bytes < self.counts.distinct_bytes)
    }

    /// Whether every control held more than `trial`.
    pub fn is_above(&self, trial: &Evidence) -> bool {
        let held = |gpu| trial.usage_on(gpu).map_or(0, |usage| usage.peak);
        self.peaks.iter().any(|(&gpu, &peak)| held(gpu) < peak)
    }

    /// Whether enough controls have run to say if the program always does the very same work.
    pub fn knows_if_it_is_steady(&self) -> bool {
        self.are_identical.is_some()
    }

    /// Whether there are enough controls to say that `difference` is not the usual variation. That
    /// is never so with fewer than `least`.
    pub fn is_enough_for(&self, difference: Difference, least: usize) -> bool {
        let is_steady = self.traffic.is_steady_in(difference.direction);
        let needed = if is_steady { 2 } else { CONTROLS_FOR_A_SPREAD };
        self.knows_if_it_is_steady() && self.controls >= needed.max(least)
    }

    /// Whether `runs` under one cap differ from each other: at all if the controls are identical,
    /// and otherwise clearly.
    pub fn shows_noise_in(&self, runs: &[Traffic]) -> bool {
        match self.are_identical {
            Some(true) => !runs.iter().all_equal(),
            _ => !UsualTraffic::of(runs.iter().copied()).is_steady(),
        }
    }

    /// A GPU that `trial` used and no control did, or where it copied data and no control did.
    pub fn other_gpu_of(&self, trial: &Evidence) -> Option<u32> {
        let is_new = |Usage { gpu_index, traffic, .. }: &&Usage| {
            let is_only_one = self.peaks.len() == 1;
            let has_new_copies =
                *traffic != Traffic::default() && !self.gpus_with_traffic.contains(gpu_index);
            !self.peaks.contains_key(gpu_index) || (has_new_copies && !is_only_one)
        };
        trial.usages.iter().filter(|_| !self.peaks.is_empty()).find(is_new)?.gpu_index
    }
}

/// The median of each figure that any of `runs` printed.
pub fn median_figures<'a>(runs: impl IntoIterator<Item = &'a Evidence>) -> BTreeMap<String, f64> {
    let all = runs.into_iter().flat_map(|run| run.figures.numbers()).into_group_map();
    all.into_iter().map(|(name, values)| (name, Data::new(values).median())).collect()
}
