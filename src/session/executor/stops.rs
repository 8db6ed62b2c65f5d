//! Keeps where `--for` stopped a case's first control, so that its other trials go just as far.

use crate::judge::{JudgedTrial, Outcome};
use crate::trial::Stop;
use std::collections::BTreeMap;
use std::time::Duration;

/// For each value of `fit`, or for `None`, the last launch of its first control. That is `None` if the
/// job ended by itself, and its trials then run to their ends too.
#[derive(Default)]
pub struct Stops(BTreeMap<Option<u64>, Option<u64>>);

impl Stops {
    /// Takes in a trial that has ended.
    pub fn add(&mut self, JudgedTrial { purpose, value, outcome, evidence, .. }: &JudgedTrial) {
        let was_rising = evidence.part.is_some_and(|part| part.rate().is_some());
        if purpose.cap().is_none() && *outcome == Outcome::Pass && !was_rising {
            let launch = evidence.was_cut_short().then_some(evidence.counts.launches);
            self.0.entry(*value).or_insert(launch);
        }
    }

    /// Where to stop the next trial of `value`, if `--for` gives this `time`.
    pub fn next(&self, value: Option<u64>, time: Option<Duration>) -> Option<Stop> {
        self.0.get(&value).map_or(time.map(Stop::After), |launch| launch.map(Stop::AtLaunch))
    }
}
