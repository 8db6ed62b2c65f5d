//! What a case's controls did, summed up so that a trial can be held against it.

use super::traffic::{Difference, Direction, UsualTraffic};
use super::{Counts, Evidence, Traffic, Usage};
use crate::io::size::Mib;
use itertools::Itertools;
use statrs::statistics::{Data, Median};
use std::collections::BTreeMap;

/// So many controls show how far traffic varies.
pub const CONTROLS_FOR_A_SPREAD: usize = 8;

/// What the workload does with no cap.
#[derive(Clone)]
pub struct Reference {
    /// Those of the control with the fewest launches, but for the most refusals by the driver.
    pub counts: Counts,
    /// The fewest launches after a server was ready.
    pub launches_under_load: u64,
    /// The median of each `--measure`.
    pub figures: BTreeMap<String, f64>,
    pub traffic: UsualTraffic,
    /// The lowest peak on each GPU.
    peaks: BTreeMap<Option<u32>, Mib>,
    /// The GPUs that a control copied to or from.
    gpus_with_traffic: Vec<Option<u32>>,
    controls: usize,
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
        let is_first_apart = controls.len() == 2 && !all.is_steady_both_ways();
        Self {
            counts: Counts {
                driver_refusals: refusals.unwrap_or(0),
                ..counts().min_by_key(|counts| counts.launches).unwrap_or_default()
            },
            launches_under_load: later.iter().map(Evidence::launches_under_load).min().unwrap_or(0),
            figures: median_figures(later),
            traffic: UsualTraffic::of(counts().map(|counts| counts.traffic)),
            peaks: peaks.into_iter().collect(),
            gpus_with_traffic: with_traffic.map(|usage| usage.gpu_index).unique().collect(),
            controls: controls.len() - usize::from(is_first_apart),
        }
    }

    /// How `trial`'s traffic differs from the controls', for whatever reason.
    pub fn difference(&self, trial: &Evidence) -> Option<Difference> {
        self.traffic.difference(trial.counts.traffic).filter(|_| !trial.is_partial)
    }

    /// That difference, if it shows that the cap changed the job.
    pub fn change_of_job(&self, trial: &Evidence) -> Option<Difference> {
        let has_felt_its_cap = self.is_above(trial) || self.was_cut_short(trial);
        self.difference(trial).filter(|_| has_felt_its_cap && !self.was_repeated_by(trial))
    }

    /// Whether `trial` learnt of its cap, and then both launched and downloaded less. It may still
    /// hold as much as the controls, where a part that it did run sets the peak.
    fn was_cut_short(&self, Evidence { counts, .. }: &Evidence) -> bool {
        (counts.read_free_size || counts.refusals() > 0)
            && counts.launches < self.counts.launches
            && self.traffic.is_under(Direction::Down, counts.traffic)
    }

    /// Whether `trial` held less than the controls, and so must have felt its cap.
    pub fn is_above(&self, trial: &Evidence) -> bool {
        let held = |gpu| trial.usage_on(gpu).map_or(0, |usage| usage.peak);
        self.peaks.iter().any(|(&gpu, &peak)| held(gpu) < peak)
    }

    /// Whether `trial` did the job again after it had run out of memory.
    pub fn was_repeated_by(&self, trial: &Evidence) -> bool {
        self.traffic.is_from_failed_attempts(&trial.counts, self.counts.launches)
    }

    /// Whether two or more controls agree, in the direction of `difference`.
    pub fn is_steady_for(&self, difference: Difference) -> bool {
        self.controls > 1 && self.traffic.is_steady(difference.direction)
    }

    /// Whether there are enough controls to say that `difference` is not the usual variation.
    pub fn is_enough_for(&self, difference: Difference) -> bool {
        self.is_steady_for(difference) || self.controls >= CONTROLS_FOR_A_SPREAD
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
