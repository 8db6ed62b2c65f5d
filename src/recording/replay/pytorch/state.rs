//! What one allocator holds: its blocks, and which tensor is in which.

use super::blocks::{Block, BlockId, BlockState, Blocks};
use super::settings::AllocatorSettings;
use crate::recording::replay::script::Tensor;

/// Where the segments that the recorded run never took are put. It is under any address that a
/// recording has, since the driver mostly hands out falling addresses.
const FIRST_NEW_ADDRESS: u64 = 1 << 46;

/// One process's allocator on one GPU.
#[derive(Clone)]
pub struct CachingAllocator {
    pub(super) settings: AllocatorSettings,
    pub(super) blocks: Blocks,
    /// What it holds of the card.
    pub(super) reserved: u64,
    /// The block of the tensor in each slot.
    pub(super) tensors: Vec<Option<BlockId>>,
    /// How many segments it has taken that the recorded run did not.
    new_segments: u64,
}

impl CachingAllocator {
    pub fn new(settings: AllocatorSettings) -> Self {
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
        let joined = self.blocks.put(id, BlockState::Cached);
        Some(&self.blocks[joined])
    }

    /// The block that has memory at `address`. It looks at every block.
    pub fn block_at(&self, address: u64) -> Option<&Block> {
        self.mapped_blocks().find(|it| (it.address..it.address + it.size).contains(&address))
    }

    /// The blocks that have memory behind them.
    pub fn mapped_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| block.state != BlockState::Unmapped)
    }

    /// The address of a new segment for `tensor`. It matters only for ties between cached blocks.
    pub(super) fn address_for(&mut self, tensor: Tensor) -> u64 {
        if tensor.segment_address != 0 {
            return tensor.segment_address;
        }
        self.new_segments += 1;
        FIRST_NEW_ADDRESS.saturating_sub(self.new_segments << 30)
    }
}
