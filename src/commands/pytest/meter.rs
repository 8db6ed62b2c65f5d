//! Works out one test's figure: the most that it holds at once, of the memory that it took itself.
//!
//! Freeing what an earlier test left behind does not lower the figure, since another order would
//! leave something else. A process that the test starts counts whole, with its context.

use crate::ledger::StackId;
use crate::recording::lives::{Life, LifeChange, LifeId};
use std::collections::{HashMap, HashSet};

/// Follows one test. Its changes must be free of PyTorch's segments.
#[derive(Default)]
pub struct TestMeter {
    /// While this is set, what is taken is not the test's: a fixture that others share is being made.
    pub is_paused: bool,
    /// The tensors and blocks that the test has taken, and still holds.
    live: HashMap<LifeId, Life>,
    /// The number of the last of them that it took.
    latest: Option<LifeId>,
    /// What each process that the test started holds, by process and GPU.
    children: HashMap<(u32, u8), u64>,
    child_ids: HashSet<u32>,
    /// The sum of `children` and of the other processes' part of `live`.
    level: u64,
    /// The sum of `live`.
    in_use: u64,
    /// `level` and `in_use` at their highest, and `latest` at that moment.
    peak: (u64, u64),
    latest_at_peak: Option<LifeId>,
    /// All that was held at the peak, and has gone since.
    freed_since_peak: Vec<Life>,
}

/// What a test held at its fullest.
pub struct Peak {
    pub bytes: u64,
    /// Who asked for it. The rest is what its child processes hold beside that.
    pub by_stack: HashMap<StackId, u64>,
}

impl TestMeter {
    /// Takes in one change in process `pid`. `is_a_child` says that the test started that process.
    pub fn add(&mut self, pid: u32, change: LifeChange, is_a_child: bool) {
        if is_a_child && !self.is_paused {
            self.child_ids.insert(pid);
        }
        // A child's tensors and blocks are a part of its level, and must not count twice.
        let counts_whole = self.child_ids.contains(&pid);
        match change {
            LifeChange::Began(life) if !self.is_paused => {
                self.live.insert(life.id, life);
                self.latest = Some(life.id);
                self.in_use += life.bytes;
                self.level += if counts_whole { 0 } else { life.bytes };
            }
            LifeChange::Ended(id) | LifeChange::EndedWithItsProcess(id) => {
                if let Some(life) = self.live.remove(&id) {
                    self.in_use -= life.bytes;
                    self.level -= if counts_whole { 0 } else { life.bytes };
                    self.freed_since_peak.extend(self.was_at_peak(&life).then_some(life));
                }
            }
            LifeChange::Level { gpu, bytes } if counts_whole => {
                let before = self.children.insert((pid, gpu), bytes).unwrap_or(0);
                self.level = self.level + bytes - before;
            }
            _ => {}
        }
        if (self.level, self.in_use) > self.peak {
            (self.peak, self.latest_at_peak) = ((self.level, self.in_use), self.latest);
            self.freed_since_peak.clear();
        }
    }

    pub fn finish(self) -> Peak {
        let still_held = self.live.values().filter(|life| self.was_at_peak(life));
        let mut by_stack = HashMap::new();
        for life in still_held.chain(&self.freed_since_peak) {
            *by_stack.entry(life.stack).or_default() += life.bytes;
        }
        Peak { bytes: self.peak.0, by_stack }
    }

    fn was_at_peak(&self, life: &Life) -> bool {
        Some(life.id) <= self.latest_at_peak
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::{Event, What};
    use crate::recording::lives::LifeTracker;
    use crate::recording::lives::tests::took;

    const OWN: u32 = 1;
    const CHILD: u32 = 2;

    /// A meter behind a tracker, so that it can be fed events.
    #[derive(Default)]
    struct Meter(TestMeter, LifeTracker);

    fn add(Meter(meter, tracker): &mut Meter, pid: u32, steps: &[What]) {
        for &what in steps {
            tracker
                .follow(Event { pid, gpu: 0, what }, |change| meter.add(pid, change, pid == CHILD));
        }
    }

    fn peak(Meter(meter, _): Meter) -> (u64, Vec<(StackId, u64)>) {
        let Peak { bytes, by_stack } = meter.finish();
        (bytes, itertools::sorted(by_stack).collect())
    }

    #[test]
    fn the_owners_are_those_of_the_fullest_moment() {
        let mut meter = Meter::default();
        let free = |address| What::GaveBack { address };
        add(
            &mut meter,
            OWN,
            &[took(1, 10), took(2, 50), free(2), took(3, 70), free(3), took(4, 5)],
        );
        assert_eq!(peak(meter), (80, vec![(1, 10), (3, 70)]));
    }

    #[test]
    fn what_was_there_before_changes_nothing() {
        let mut meter = Meter::default();
        let (leftover, context) = (What::GaveBack { address: 9 }, What::Holds { bytes: 526 });
        add(&mut meter, OWN, &[context, leftover, took(1, 10)]);
        assert_eq!(peak(meter), (10, vec![(1, 10)]));
    }

    #[test]
    fn a_child_counts_whole_until_it_is_gone() {
        let mut meter = Meter::default();
        add(&mut meter, OWN, &[took(1, 10)]);
        add(
            &mut meter,
            CHILD,
            &[What::Holds { bytes: 600 }, took(2, 74), What::Holds { bytes: 0 }],
        );
        add(&mut meter, OWN, &[took(3, 500)]);
        assert_eq!(peak(meter), (610, vec![(1, 10), (2, 74)]));
    }

    #[test]
    fn nothing_that_is_taken_in_a_pause_counts() {
        let mut meter = Meter::default();
        meter.0.is_paused = true;
        add(&mut meter, OWN, &[took(1, 100)]);
        add(&mut meter, CHILD, &[What::Holds { bytes: 600 }]);
        meter.0.is_paused = false;
        add(&mut meter, OWN, &[What::GaveBack { address: 1 }, took(2, 10)]);
        assert_eq!(peak(meter), (10, vec![(2, 10)]));
    }
}
