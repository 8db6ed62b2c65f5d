//! Works out one test's figure: the most that it holds at once, of the memory that it took itself.
//!
//! Freeing what an earlier test left behind does not lower the figure, since another order would
//! leave something else. A process that the test starts counts whole, with its context.

use crate::ledger::{Event, StackId, What};
use std::collections::{HashMap, HashSet};

/// A tensor or a block that the test has taken.
struct Taken {
    gpu: u8,
    bytes: u64,
    stack: StackId,
    /// The number of the event that took it.
    at: u64,
}

/// Its process, whether it is a tensor, and its address.
type Key = (u32, bool, u64);

/// Follows one test. Its events must be free of PyTorch's segments.
#[derive(Default)]
pub struct Meter {
    /// While this is set, what is taken is not the test's: a fixture that others share is being made.
    pub is_paused: bool,
    events: u64,
    live: HashMap<Key, Taken>,
    /// What each process that the test started holds, by process and GPU.
    children: HashMap<(u32, u8), u64>,
    child_ids: HashSet<u32>,
    /// The sum of `children` and of the other processes' part of `live`.
    level: u64,
    /// The sum of `live`.
    in_use: u64,
    /// `level` and `in_use` at their highest, and the number of that event.
    peak: (u64, u64),
    peak_at: u64,
    /// The stack and the size of all that was held at the peak, and has gone since.
    freed_since_peak: Vec<(StackId, u64)>,
}

/// What a test held at its fullest.
pub struct Peak {
    pub bytes: u64,
    /// Who asked for it. The rest is what its child processes hold beside that.
    pub by_stack: HashMap<StackId, u64>,
}

impl Meter {
    /// Takes in one event. `is_a_childs` says that its process is one that the test started.
    pub fn add(&mut self, Event { pid, gpu, what }: Event, is_a_childs: bool) {
        self.events += 1;
        if is_a_childs && !self.is_paused {
            self.child_ids.insert(pid);
        }
        match what {
            What::Made { address, bytes, stack, .. } => {
                self.take((pid, true, address), gpu, bytes, stack);
            }
            What::Took { address, bytes, stack } => {
                self.take((pid, false, address), gpu, bytes, stack);
            }
            What::Mapped { handle, address } => {
                if let Some(block) = self.live.remove(&(pid, false, handle)) {
                    self.free((pid, false, address));
                    self.live.insert((pid, false, address), block);
                }
            }
            What::Freed { address, .. } => self.free((pid, true, address)),
            What::GaveBack { address } => self.free((pid, false, address)),
            What::Holds { bytes } => self.set_level(pid, gpu, bytes),
            _ => {}
        }
        if (self.level, self.in_use) > self.peak {
            (self.peak, self.peak_at) = ((self.level, self.in_use), self.events);
            self.freed_since_peak.clear();
        }
    }

    pub fn finish(self) -> Peak {
        let still_held = self.live.into_values().filter(|it| it.at <= self.peak_at);
        let mut by_stack = HashMap::new();
        for (stack, bytes) in still_held.map(|it| (it.stack, it.bytes)).chain(self.freed_since_peak)
        {
            *by_stack.entry(stack).or_default() += bytes;
        }
        Peak { bytes: self.peak.0, by_stack }
    }

    fn take(&mut self, key: Key, gpu: u8, bytes: u64, stack: StackId) {
        self.free(key);
        if !self.is_paused {
            self.live.insert(key, Taken { gpu, bytes, stack, at: self.events });
            self.in_use += bytes;
            self.level += if self.child_ids.contains(&key.0) { 0 } else { bytes };
        }
    }

    fn free(&mut self, key: Key) {
        if let Some(Taken { bytes, stack, at, .. }) = self.live.remove(&key) {
            self.in_use -= bytes;
            self.level -= if self.child_ids.contains(&key.0) { 0 } else { bytes };
            self.freed_since_peak.extend((at <= self.peak_at).then_some((stack, bytes)));
        }
    }

    /// Takes in all that process `pid` holds on `gpu`. With nothing, all that it took there has gone.
    fn set_level(&mut self, pid: u32, gpu: u8, bytes: u64) {
        if self.child_ids.contains(&pid) {
            self.level = self.level + bytes - self.children.insert((pid, gpu), bytes).unwrap_or(0);
        }
        if bytes == 0 {
            let gone = self.live.iter().filter(|(key, it)| key.0 == pid && it.gpu == gpu);
            Vec::from_iter(gone.map(|(&key, _)| key)).into_iter().for_each(|key| self.free(key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: u32 = 1;
    const CHILD: u32 = 2;

    /// A block whose address is also its stack.
    fn took(address: u64, bytes: u64) -> What {
        What::Took { address, bytes, stack: address as StackId }
    }

    fn add(meter: &mut Meter, pid: u32, steps: &[What]) {
        steps.iter().for_each(|&what| meter.add(Event { pid, gpu: 0, what }, pid == CHILD));
    }

    fn peak(meter: Meter) -> (u64, Vec<(StackId, u64)>) {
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
        let mut meter = Meter { is_paused: true, ..Meter::default() };
        add(&mut meter, OWN, &[took(1, 100)]);
        add(&mut meter, CHILD, &[What::Holds { bytes: 600 }]);
        meter.is_paused = false;
        add(&mut meter, OWN, &[What::GaveBack { address: 1 }, took(2, 10)]);
        assert_eq!(peak(meter), (10, vec![(2, 10)]));
    }
}
