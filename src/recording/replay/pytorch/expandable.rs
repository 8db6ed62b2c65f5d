//! Models `expandable_segments`: each pool has one long range of addresses, and maps pages into it.

use super::blocks::{Block, BlockId, BlockState, PoolId};
use super::state::CachingAllocator;
use crate::recording::replay::room::Room;
use crate::recording::replay::script::Tensor;
use std::iter::successors;

/// The addresses that a segment has: more than any card can fill.
const ADDRESS_RANGE: u64 = 1 << 44;

impl CachingAllocator {
    /// The block to use in place of the best fit, `id`. One with unmapped addresses after it counts
    /// as that much larger, which keeps it for a tensor that needs it to grow.
    pub(super) fn least_able_to_grow(&self, id: BlockId) -> BlockId {
        let reach = |id: BlockId| {
            let after = self.blocks[id].after.map(|after| self.blocks[after]);
            self.blocks[id].size + after.filter(is_unmapped).map_or(0, |after| after.size)
        };
        let Block { size, pool, .. } = self.blocks[id];
        let larger = self.blocks.pools[pool.0 as usize].holding(size).iter();
        let mut best = id;
        for next in larger.skip(1).map(|cached| cached.id) {
            if reach(next) >= reach(best) {
                break;
            }
            best = next;
        }
        best
    }

    /// Maps the pages that the lowest unused stretch lacks to hold `tensor`, if there is room.
    /// Returns the cached block that starts there.
    pub(super) fn expand(&mut self, tensor: Tensor, room: &mut Room) -> Option<BlockId> {
        let pool = PoolId(tensor.pool);
        let first = self.lowest_stretch(pool, tensor.size).unwrap_or_else(|| {
            let address = self.address_for(tensor);
            let segment = self.blocks.add_segment(pool, address, ADDRESS_RANGE);
            self.blocks.put(segment, BlockState::Unmapped)
        });
        let (end, page) =
            (self.blocks[first].address + tensor.size, self.settings.page(pool.is_small()));
        let within = self.stretch(first).take_while(|&id| self.blocks[id].address < end);
        let lacking: Vec<_> = (within.filter(|&id| is_unmapped(&self.blocks[id])))
            .map(|id| {
                let Block { address, size, .. } = self.blocks[id];
                (id, size.min((end - address).next_multiple_of(page)))
            })
            .collect();
        let growth: u64 = lacking.iter().map(|&(_, size)| size).sum();
        if !room.is_on_the_card(self.reserved + growth) {
            return None;
        }
        self.reserved += growth;
        let mut mapped = first;
        for (id, size) in lacking {
            self.blocks.take(id);
            if let Some(rest) = self.blocks.split(id, size) {
                self.blocks.mark_as_new(rest);
                self.blocks.put(rest, BlockState::Unmapped);
            }
            mapped = self.blocks.put(id, BlockState::Cached);
        }
        Some(mapped)
    }

    /// Gives back the pages that lie wholly within the cached block `id`.
    pub(super) fn unmap(&mut self, id: BlockId) {
        let Block { address, size, segment, pool, .. } = self.blocks[id];
        let page = self.settings.page(pool.is_small());
        let offset = address - segment;
        let (from, to) = (offset.next_multiple_of(page), (offset + size) / page * page);
        if from >= to {
            return;
        }
        self.reserved -= to - from;
        self.blocks.take(id);
        // What lies before the first whole page, and after the last, stays cached.
        let pages = if from > offset { self.blocks.split(id, from - offset) } else { None };
        let (head, pages) = (pages.map(|_| id), pages.unwrap_or(id));
        for end in head.into_iter().chain(self.blocks.split(pages, to - from)) {
            self.blocks.mark_as_new(end);
            self.blocks.put(end, BlockState::Cached);
        }
        let unmapped = self.blocks.put(pages, BlockState::Unmapped);
        if self.blocks[unmapped].is_whole_segment() {
            self.blocks.remove(unmapped);
        }
    }

    /// The first block of the lowest stretch of unused addresses that has a gap and holds `size`.
    fn lowest_stretch(&self, pool: PoolId, size: u64) -> Option<BlockId> {
        let gaps = self.blocks.pools[pool.0 as usize].unmapped.iter();
        let is_unused = |&id: &BlockId| self.blocks[id].state != BlockState::InUse;
        gaps.map(|&(_, gap)| self.blocks[gap].before.filter(is_unused).unwrap_or(gap))
            .find(|&first| self.stretch(first).map(|id| self.blocks[id].size).sum::<u64>() >= size)
    }

    /// The blocks from `first` up to the next that is in use.
    fn stretch(&self, first: BlockId) -> impl Iterator<Item = BlockId> {
        successors(Some(first), |&id| self.blocks[id].after)
            .take_while(|&id| self.blocks[id].state != BlockState::InUse)
    }
}

fn is_unmapped(block: &Block) -> bool {
    block.state == BlockState::Unmapped
}
