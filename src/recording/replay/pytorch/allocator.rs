//! Chooses a block for each tensor, takes segments from the driver, and gives them back.

use super::blocks::{Block, BlockId, BlockState, PoolId};
use super::settings::{AllocatorSettings, LARGEST_SMALL, SMALLEST_BLOCK};
use super::state::CachingAllocator;
use crate::recording::replay::room::Room;
use crate::recording::replay::script::{Allocator, ProcessStep, Tensor};
use itertools::Itertools;

impl Allocator for CachingAllocator {
    fn make(&mut self, tensor: Tensor, room: &mut Room) -> bool {
        let found = self.find_block(tensor, room);
        let slot = tensor.slot as usize;
        if slot >= self.tensors.len() {
            self.tensors.resize(slot + 1, None);
        }
        self.tensors[slot] = found;
        let Some(id) = found else {
            return false;
        };
        self.blocks.take(id);
        if self.should_split(self.blocks[id], tensor.size)
            && let Some(rest) = self.blocks.split(id, tensor.size)
        {
            self.blocks.mark_as_new(id);
            self.blocks.put(rest, BlockState::Cached);
        }
        true
    }

    fn free(&mut self, slot: u32) {
        self.free_block(slot);
    }

    fn empty_cache(&mut self) {
        let pools = (0..).map(PoolId).zip(&self.blocks.pools);
        let open = pools.filter(|(id, pool)| !id.is_private() || pool.is_retired);
        for id in open.flat_map(|(_, pool)| &pool.cached).map(|cached| cached.id).collect_vec() {
            if self.settings.is_expandable {
                self.unmap(id);
            } else {
                self.release(id);
            }
        }
    }

    fn split_all(&mut self) {
        self.settings.max_split = u64::MAX;
    }

    fn kept_for_graphs(&self) -> u64 {
        let is_kept = |block: &&Block| block.pool.is_private() && block.state == BlockState::Cached;
        self.mapped_blocks().filter(is_kept).map(|block| block.size).sum()
    }

    fn retire_pool(&mut self, pool: u32) {
        self.blocks.pool(PoolId(pool)).is_retired = true;
    }

    fn reserved(&self) -> u64 {
        self.reserved
    }

    fn most_ever_needed(&self, left: &[ProcessStep]) -> Option<u64> {
        self.ceiling(left)
    }
}

impl CachingAllocator {
    /// Takes the best cached block for `tensor`, or grows. If growing is refused, it gives back
    /// oversize blocks and tries again, and then all that it can. While a graph is captured, it
    /// cannot do the last.
    fn find_block(&mut self, tensor: Tensor, room: &mut Room) -> Option<BlockId> {
        let pool = PoolId(tensor.pool);
        if let Some(id) = self.best_fit(pool, tensor.size).or_else(|| self.grow(tensor, room)) {
            return Some(id);
        }
        if self.release_oversize(pool, tensor.size)
            && let Some(id) = self.grow(tensor, room)
        {
            return Some(id);
        }
        if pool.is_private() {
            return None;
        }
        self.empty_cache();
        self.grow(tensor, room)
    }

    /// Whether a tensor of `size` would go into a segment of `pool` that already has a tensor in
    /// it.
    pub fn fits_beside_another(&mut self, pool: PoolId, size: u64) -> bool {
        self.best_fit(pool, size).is_some_and(|id| !self.blocks[id].is_whole_segment())
    }

    /// The smallest cached block that holds `size`, unless it is oversize and too wasteful.
    fn best_fit(&mut self, pool: PoolId, size: u64) -> Option<BlockId> {
        let mut id = self.blocks.pool(pool).holding(size).first()?.id;
        if self.settings.is_expandable {
            id = self.least_able_to_grow(id);
        }
        let AllocatorSettings { max_split, max_waste, .. } = self.settings;
        let too_large = if size < max_split { max_split } else { size + max_waste };
        (self.blocks[id].size < too_large).then_some(id)
    }

    /// Whether what a tensor of `size` leaves of `block` is worth cutting off for other tensors.
    fn should_split(&self, block: Block, size: u64) -> bool {
        if block.pool.is_small() || self.settings.is_expandable {
            block.size - size >= SMALLEST_BLOCK
        } else {
            size < self.settings.max_split && block.size - size > LARGEST_SMALL
        }
    }

    /// Takes more from the driver, if there is room. Returns a block that holds `tensor`.
    fn grow(&mut self, tensor: Tensor, room: &mut Room) -> Option<BlockId> {
        let pool = PoolId(tensor.pool);
        let size = self.settings.segment_for(tensor.size, pool.is_small());
        if !room.is_within_its_limit(self.reserved + size) {
            return None;
        }
        if self.settings.is_expandable {
            return self.expand(tensor, room);
        }
        if !room.is_on_the_card(self.reserved + size) {
            return None;
        }
        self.reserved += size;
        let address = self.address_for(tensor);
        Some(self.blocks.add_segment(pool, address, size))
    }

    /// Gives back the smallest oversize block that would hold `size`, or else the largest ones
    /// until they add up to it. Returns whether that was enough.
    fn release_oversize(&mut self, pool: PoolId, size: u64) -> bool {
        let AllocatorSettings { max_split, is_expandable, .. } = self.settings;
        if max_split == u64::MAX || is_expandable {
            return false;
        }
        let (wanted, before) = (size.max(max_split), self.reserved);
        let pool = self.blocks.pool(pool);
        let oversize = match pool.holding(wanted).first() {
            Some(&enough) => vec![enough],
            None => pool.holding(max_split).iter().rev().copied().collect(),
        };
        for cached in oversize {
            self.release(cached.id);
            if before - self.reserved >= wanted {
                return true;
            }
        }
        false
    }

    /// Gives a cached block back to the driver, if it is a whole segment.
    fn release(&mut self, id: BlockId) {
        if self.blocks[id].is_whole_segment() {
            self.reserved -= self.blocks[id].size;
            self.blocks.remove(id);
        }
    }
}
