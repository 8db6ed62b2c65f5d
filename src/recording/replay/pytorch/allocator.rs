//! Chooses a block for each tensor, takes segments from the driver, and gives them back.

use super::blocks::{Block, BlockId, Blocks, PoolId, State};
use super::settings::{LARGEST_SMALL, SMALLEST_BLOCK, Settings};
use crate::recording::replay::run::Room;
use crate::recording::replay::script::{Allocator, Step, Tensor};
use itertools::Itertools;

/// Under any address that a recording has. The driver mostly hands out falling addresses.
const FIRST_NEW_ADDRESS: u64 = 1 << 46;

/// One process's allocator on one GPU.
#[derive(Clone)]
pub struct Caching {
    pub(super) settings: Settings,
    pub(super) blocks: Blocks,
    pub(super) reserved: u64,
    /// The block of the tensor in each slot.
    tensors: Vec<Option<BlockId>>,
    /// How many segments it has taken that the recorded run did not.
    new_segments: u64,
}

impl Allocator for Caching {
    /// Takes the best cached block, or grows. Refused, it gives back oversize blocks and tries
    /// again, and then all that it can. While a graph is captured, it cannot do the last.
    fn make(&mut self, tensor: Tensor, room: &mut Room) -> bool {
        let pool = PoolId(tensor.pool);
        let found = (self.best_fit(pool, tensor.size).or_else(|| self.grow(tensor, room)))
            .or_else(|| {
                self.release_oversize(pool, tensor.size).then(|| self.grow(tensor, room))?
            })
            .or_else(|| {
                (!pool.is_private()).then(|| self.empty_cache())?;
                self.grow(tensor, room)
            });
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
            self.blocks.put(rest, State::Cached);
        }
        true
    }

    fn free(&mut self, slot: u32) {
        self.free_block(slot);
    }

    fn empty_cache(&mut self) {
        let pools = (0..).map(PoolId).zip(&self.blocks.pools);
        let open = pools.filter(|(id, pool)| !id.is_private() || pool.is_retired);
        for id in open.flat_map(|(_, pool)| &pool.cached).map(|&(.., id)| id).collect_vec() {
            match self.settings.is_expandable {
                true => self.unmap(id),
                false => self.release(id),
            }
        }
    }

    fn retire_pool(&mut self, pool: u32) {
        self.blocks.pool(PoolId(pool)).is_retired = true;
    }

    fn reserved(&self) -> u64 {
        self.reserved
    }

    fn most_ever_needed(&self, left: &[(u32, Step)]) -> Option<u64> {
        self.ceiling(left)
    }
}

impl Caching {
    pub fn new(settings: Settings) -> Self {
        let (blocks, tensors) = (Blocks::new(settings.ties), Vec::new());
        Self { settings, blocks, reserved: 0, tensors, new_segments: 0 }
    }

    /// The block of the tensor in `slot`.
    pub fn block_of(&self, slot: u32) -> Option<&Block> {
        Some(&self.blocks[(*self.tensors.get(slot as usize)?)?])
    }

    /// The slot and the block of each live tensor.
    pub(super) fn tensors(&self) -> impl Iterator<Item = (u32, &Block)> {
        (0..).zip(&self.tensors).filter_map(|(slot, id)| Some((slot, &self.blocks[(*id)?])))
    }

    /// Frees the tensor in `slot`, and returns the cached block that it has become a part of.
    pub fn free_block(&mut self, slot: u32) -> Option<&Block> {
        let id = self.tensors.get_mut(slot as usize)?.take()?;
        let joined = self.blocks.put(id, State::Cached);
        Some(&self.blocks[joined])
    }

    /// The block that has memory at `address`. It looks at every block.
    pub fn block_at(&self, address: u64) -> Option<&Block> {
        self.mapped_blocks().find(|it| (it.address..it.address + it.size).contains(&address))
    }

    /// The blocks that have memory behind them.
    pub fn mapped_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| block.state != State::Unmapped)
    }

    /// Whether a tensor of `size` would go into a segment of `pool` that has another in it.
    pub fn fits_beside_another(&mut self, pool: PoolId, size: u64) -> bool {
        self.best_fit(pool, size).is_some_and(|id| !self.blocks[id].is_whole_segment())
    }

    /// The smallest cached block that holds `size`, unless it is oversize and too wasteful.
    fn best_fit(&mut self, pool: PoolId, size: u64) -> Option<BlockId> {
        let &(.., mut id) = self.blocks.pool(pool).holding(size).first()?;
        if self.settings.is_expandable {
            id = self.least_able_to_grow(id);
        }
        let Settings { max_split, max_waste, .. } = self.settings;
        let too_large = if size < max_split { max_split } else { size + max_waste };
        (self.blocks[id].size < too_large).then_some(id)
    }

    fn should_split(&self, block: Block, size: u64) -> bool {
        match block.pool.is_small() || self.settings.is_expandable {
            true => block.size - size >= SMALLEST_BLOCK,
            false => size < self.settings.max_split && block.size - size > LARGEST_SMALL,
        }
    }

    /// Takes more from the driver, if there is room. Returns a block that holds `tensor`.
    fn grow(&mut self, tensor: Tensor, room: &mut Room) -> Option<BlockId> {
        let pool = PoolId(tensor.pool);
        let size = self.settings.segment_for(tensor.size, pool.is_small());
        room.is_within_its_limit(self.reserved + size).then_some(())?;
        if self.settings.is_expandable {
            return self.expand(tensor, room);
        }
        room.is_on_the_card(self.reserved + size).then_some(())?;
        self.reserved += size;
        let address = self.address_for(tensor);
        Some(self.blocks.add_segment(pool, address, size))
    }

    /// The address of a new segment. At most, it decides between cached blocks of equal size.
    pub(super) fn address_for(&mut self, tensor: Tensor) -> u64 {
        if tensor.segment_address != 0 {
            return tensor.segment_address;
        }
        self.new_segments += 1;
        FIRST_NEW_ADDRESS.saturating_sub(self.new_segments << 30)
    }

    /// Gives back the smallest oversize block that would hold `size`, or else the largest ones
    /// until they add up to it. Returns whether that was enough.
    fn release_oversize(&mut self, pool: PoolId, size: u64) -> bool {
        let Settings { max_split, is_expandable, .. } = self.settings;
        if max_split == u64::MAX || is_expandable {
            return false;
        }
        let (wanted, before) = (size.max(max_split), self.reserved);
        let pool = self.blocks.pool(pool);
        let oversize = match pool.holding(wanted).first() {
            Some(&enough) => vec![enough],
            None => pool.holding(max_split).iter().rev().copied().collect(),
        };
        oversize.into_iter().any(|(.., id)| {
            self.release(id);
            before - self.reserved >= wanted
        })
    }

    /// Gives a cached block back to the driver, if it is a whole segment.
    fn release(&mut self, id: BlockId) {
        if self.blocks[id].is_whole_segment() {
            self.reserved -= self.blocks[id].size;
            self.blocks.remove(id);
        }
    }
}
