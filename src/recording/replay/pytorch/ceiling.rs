//! Finds a cap from which no tensor can be refused, however the cache has come to lie.
//!
//! A refused allocator gives back every segment with no tensor in it. So it never needs more than
//! the segments that are never empty, and the largest other segment for each other live tensor.

use super::blocks::PoolId;
use super::state::CachingAllocator;
use crate::recording::replay::script::{Operation, ProcessStep};
use std::collections::{BTreeMap, BTreeSet};

impl CachingAllocator {
    /// The most that the allocator can be forced to hold in the steps that are `left`, or `None`
    /// where memory is not given back by whole segments.
    pub(super) fn ceiling(&self, left: &[ProcessStep]) -> Option<u64> {
        let to_be_made = || left.iter().filter_map(ProcessStep::tensor);
        let has_graphs = self.mapped_blocks().any(|block| block.pool.is_private())
            || to_be_made().any(|tensor| PoolId(tensor.pool).is_private());
        if self.settings.is_expandable || has_graphs {
            return None;
        }
        // Nothing can be refused after the last tensor is made, so later frees do not count.
        let last_made = left.iter().rposition(|step| step.tensor().is_some());
        let left = &left[..last_made.map_or(0, |at| at + 1)];
        let freed = freed_slots(left);
        let (to_be_freed, lasting): (Vec<_>, Vec<_>) =
            self.tensors().partition(|(slot, _)| freed.contains(slot));
        let never_empty = BTreeSet::from_iter(lasting.iter().map(|(_, block)| block.segment));

        let mut never_given_back = 0;
        let mut largest = LargestSegments::default();
        for ((address, pool), size) in self.segment_sizes() {
            if never_empty.contains(&address) {
                never_given_back += size;
            } else {
                largest.note(pool, size);
            }
        }
        for tensor in to_be_made() {
            let is_small = PoolId(tensor.pool).is_small();
            largest.note(tensor.pool, self.settings.segment_for(tensor.size, is_small));
        }

        let live = to_be_freed.iter().map(|(slot, block)| (*slot, largest.of(block.pool.0)));
        Some(highest_charge(live.collect(), left, &largest).saturating_add(never_given_back))
    }

    /// The size of each segment, by its address and its pool's number.
    fn segment_sizes(&self) -> BTreeMap<(u64, u32), u64> {
        let mut sizes = BTreeMap::new();
        for block in self.mapped_blocks() {
            *sizes.entry((block.segment, block.pool.0)).or_default() += block.size;
        }
        sizes
    }
}

/// For each pool's number, the largest segment that one of its tensors could keep from being given
/// back.
#[derive(Default)]
struct LargestSegments(BTreeMap<u32, u64>);

impl LargestSegments {
    fn note(&mut self, pool: u32, size: u64) {
        self.0.insert(pool, self.of(pool).max(size));
    }

    fn of(&self, pool: u32) -> u64 {
        self.0.get(&pool).copied().unwrap_or(0)
    }
}

fn freed_slots(steps: &[ProcessStep]) -> BTreeSet<u32> {
    let slot = |step: &ProcessStep| match step.operation {
        Operation::Free(slot) => Some(slot),
        _ => None,
    };
    steps.iter().filter_map(slot).collect()
}

/// The most that the live tensors come to during `steps`, if each is charged its pool's `largest`
/// segment. `live` has the charge of each slot that is in use at the start.
fn highest_charge(
    mut live: BTreeMap<u32, u64>,
    steps: &[ProcessStep],
    largest: &LargestSegments,
) -> u64 {
    let (mut held, mut most) = (live.values().sum::<u64>(), 0);
    for step in steps {
        match step.operation {
            Operation::Make(tensor) => {
                live.insert(tensor.slot, largest.of(tensor.pool));
                held = held.saturating_add(largest.of(tensor.pool));
            }
            Operation::Free(slot) => held -= live.remove(&slot).unwrap_or(0),
            _ => {}
        }
        most = most.max(held);
    }
    most
}
