//! Finds the values of `fit` whose pass seems to have given up a part of the job: its memory fell.
//!
//! Far above the answer, even a control has no room, and gives up the same part. So the search takes
//! such passes for failures, and comes down to the lowest of them, where a control can tell.

use super::one_cap::CapTrials;
use crate::ledger::{MIB, PAGE};
use std::collections::{BTreeMap, BTreeSet};

/// A peak under this share of a smaller value's has fallen. A lesser fall is often a change of algorithm.
const FALL: f64 = 0.75;

/// The values whose pass is in doubt. None, once a control has shown that the program takes less
/// there with no cap too, or does the same job.
pub fn values_in_doubt(values: &BTreeMap<u64, CapTrials>, step: u64) -> BTreeSet<u64> {
    let (mut fallen, mut first, mut highest) = (BTreeSet::new(), None, 0);
    for (&value, trials) in values.iter().filter(|(_, trials)| trials.has_passed()) {
        let peak = trials.peak().unwrap_or(0);
        let is_under_the_first = peak + PAGE / MIB < *first.get_or_insert(peak);
        let has_fallen = is_under_the_first || (peak as f64) < FALL * highest as f64;
        if has_fallen && trials.may_know_its_cap() {
            fallen.insert(value);
        }
        highest = highest.max(peak);
    }
    let is_sound =
        |value| !fallen.contains(&value) && values.get(&value).is_some_and(CapTrials::has_passed);
    if fallen.iter().any(|&value| values[&value].has_had_a_control() && is_sound(value - step)) {
        fallen.clear();
    }
    fallen
}
