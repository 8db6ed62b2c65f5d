//! Writes one process's steps, while it plays them on the model with no cap.

use super::blocks::PoolId;
use super::owners::PoolOwner;
use super::settings::{AllocatorSettings, LARGEST_SMALL, SMALL_SEGMENT};
use super::state::CachingAllocator;
use crate::io::size::Mib;
use crate::recording::replay::room::{Limited, Room};
use crate::recording::replay::script::{Allocator, Operation, Tensor};
use std::collections::{BTreeMap, HashMap};

/// One process's script, as far as it has been written.
pub struct StepWriter {
    pub model: CachingAllocator,
    /// Each step, with its event's position.
    pub steps: Vec<(u32, Operation)>,
    /// The position of the event in hand.
    pub position: u32,
    /// What the process holds outside its allocator.
    pub outside: u64,
    /// The slot of each live tensor, by its key.
    slots: HashMap<u64, u32>,
    free_slots: Vec<u32>,
    slot_count: u32,
    /// For each small pool, the slots that stand for its segments in use.
    small_segments: BTreeMap<u32, Vec<u32>>,
}

/// A tensor that a process asks for. The other fields are those of [`Tensor`].
pub struct Wish {
    pub size: u64,
    pub owner: PoolOwner,
    pub segment_address: u64,
    pub is_optional: bool,
}

impl StepWriter {
    pub fn new(settings: AllocatorSettings) -> Self {
        Self {
            model: CachingAllocator::new(settings),
            steps: Vec::new(),
            position: 0,
            outside: 0,
            slots: HashMap::new(),
            free_slots: Vec::new(),
            slot_count: 0,
            small_segments: BTreeMap::new(),
        }
    }

    fn add(&mut self, step: Operation) {
        self.steps.push((self.position, step));
    }

    pub fn set_outside(&mut self, bytes: u64) {
        if std::mem::replace(&mut self.outside, bytes) != bytes {
            self.add(Operation::Outside(bytes));
        }
    }

    pub fn exit(&mut self) {
        self.add(Operation::Exit);
        *self = Self { steps: std::mem::take(&mut self.steps), ..Self::new(self.model.settings) };
    }

    pub fn retire_pool(&mut self, pool: PoolId) {
        self.model.retire_pool(pool.0);
        self.add(Operation::RetirePool(pool.0));
    }

    pub fn split_all(&mut self) {
        self.model.split_all();
        self.add(Operation::SplitAll);
    }

    pub fn empty_cache(&mut self) {
        self.model.empty_cache();
        self.add(Operation::EmptyCache);
    }

    /// Makes the tensor that goes by `key`, and returns its address in the model. `None` if
    /// that key is in use.
    pub fn make(&mut self, key: u64, wanted: Wish) -> Option<u64> {
        let Wish { size, owner, segment_address, is_optional } = wanted;
        let (slot, before) = (self.new_slot(), self.model.reserved());
        if self.slots.insert(key, slot).is_some() {
            return None;
        }
        let pool = PoolId::new(owner.number, owner.is_private, size <= LARGEST_SMALL);
        let mut tensor = Tensor { slot, pool: pool.0, size, segment_address, is_optional };
        let is_a_small_segment =
            self.is_reduced(pool) && !self.model.fits_beside_another(pool, size);
        self.model.make(tensor, &mut Room::new(Limited::WholeProcess, Mib::MAX));
        let address = self.model.block_of(slot)?.address;
        if self.model.reserved() == before {
            tensor.segment_address = 0;
        }
        if is_a_small_segment {
            let slot = self.new_slot();
            self.small_segments.entry(pool.0).or_default().push(slot);
            self.add(Operation::Make(Tensor {
                slot,
                size: SMALL_SEGMENT,
                is_optional: false,
                ..tensor
            }));
        } else if !self.is_reduced(pool) {
            self.add(Operation::Make(tensor));
        }
        Some(address)
    }

    /// Frees the tensor that goes by `key`. `None` if there is none.
    pub fn free(&mut self, key: u64) -> Option<()> {
        let slot = self.slots.remove(&key)?;
        self.free_slots.push(slot);
        let block = *self.model.free_block(slot)?;
        if !self.is_reduced(block.pool) {
            self.add(Operation::Free(slot));
        } else if block.is_whole_segment() {
            let slot = self.small_segments.get_mut(&block.pool.0)?.pop()?;
            self.free_slots.push(slot);
            self.add(Operation::Free(slot));
        }
        Some(())
    }

    /// Whether the script has only `pool`'s segments, and not its tensors. A small pool's segments
    /// are all alike, so a cached one serves just as a new one would, and its tensors lie the same
    /// under every cap. Most tensors are small, so this saves most of each replay.
    fn is_reduced(&self, pool: PoolId) -> bool {
        pool.is_small() && !self.model.settings.is_expandable
    }

    fn new_slot(&mut self) -> u32 {
        self.free_slots.pop().unwrap_or_else(|| {
            self.slot_count += 1;
            self.slot_count - 1
        })
    }
}
