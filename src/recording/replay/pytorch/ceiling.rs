//! A cap from which no tensor can be refused, however the cache has come to lie.
//!
//! A refused allocator gives back every segment with no tensor in it. So it never needs more than
//! the segments that are never empty, and the largest other segment for each other live tensor.

use super::allocator::Caching;
use super::blocks::PoolId;
use crate::recording::replay::script::Step;
use std::collections::{BTreeMap, BTreeSet};

impl Caching {
    /// The most that it can be forced to hold in the steps that are `left`, or `None` where memory
    /// is not given back by whole segments.
    pub(super) fn ceiling(&self, left: &[(u32, Step)]) -> Option<u64> {
        let mut pools =
            self.mapped_blocks().map(|block| block.pool).chain(made(left).map(|it| it.0));
        if self.settings.is_expandable || pools.any(PoolId::is_private) {
            return None;
        }
        let left = &left
            [..left.iter().rposition(|it| matches!(it.1, Step::Make(_))).map_or(0, |at| at + 1)];
        let freed = BTreeSet::from_iter(left.iter().filter_map(|(_, step)| match step {
            &Step::Free(slot) => Some(slot),
            _ => None,
        }));
        let (passing, lasting): (Vec<_>, Vec<_>) =
            self.tensors().partition(|it| freed.contains(&it.0));
        let never_empty = BTreeSet::from_iter(lasting.iter().map(|(_, block)| block.segment));

        let mut segments = BTreeMap::<(u64, u32), u64>::new();
        for block in self.mapped_blocks() {
            *segments.entry((block.segment, block.pool.0)).or_default() += block.size;
        }
        let (kept, others): (Vec<_>, Vec<_>) =
            segments.into_iter().partition(|((address, _), _)| never_empty.contains(address));
        let new = made(left)
            .map(|(pool, size)| (pool.0, self.settings.segment_for(size, pool.is_small())));
        let mut largest = BTreeMap::<u32, u64>::new();
        for (pool, size) in others.into_iter().map(|((_, pool), size)| (pool, size)).chain(new) {
            largest.entry(pool).and_modify(|most| *most = size.max(*most)).or_insert(size);
        }

        let charge = |pool: u32| largest.get(&pool).copied().unwrap_or(0);
        let mut live =
            BTreeMap::from_iter(passing.iter().map(|(slot, block)| (*slot, charge(block.pool.0))));
        let (mut held, mut most) = (live.values().sum::<u64>(), 0);
        for (_, step) in left {
            match *step {
                Step::Make(tensor) => {
                    live.insert(tensor.slot, charge(tensor.pool));
                    held = held.saturating_add(charge(tensor.pool));
                }
                Step::Free(slot) => held -= live.remove(&slot).unwrap_or(0),
                _ => {}
            }
            most = most.max(held);
        }
        Some(most.saturating_add(kept.iter().map(|&(_, size)| size).sum()))
    }
}

/// The pool and the size of each tensor that `steps` make.
fn made(steps: &[(u32, Step)]) -> impl Iterator<Item = (PoolId, u64)> {
    steps.iter().filter_map(|(_, step)| match step {
        Step::Make(tensor) => Some((PoolId(tensor.pool), tensor.size)),
        _ => None,
    })
}
