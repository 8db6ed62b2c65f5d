//! All of one allocator's blocks. Those of a segment are linked in the order of their addresses.

use super::settings::Ties;
use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

/// A block's position in [`Blocks`].
pub type BlockId = u32;

/// A pool's number, which also says what kind of pool it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockState {
    InUse,
    Cached,
    /// Addresses of an expandable segment that have no memory behind them.
    Unmapped,
    /// It has been joined to another or given back. Its id will be used again.
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    /// The address of its segment.
    pub segment: u64,
    /// Of two cached blocks of one size, the one with the lower rank is taken. See [`Ties`].
    rank: u64,
    pub pool: PoolId,
    pub state: BlockState,
    /// Its neighbours in its segment.
    pub before: Option<BlockId>,
    pub after: Option<BlockId>,
}

/// A cached block, as its pool lists it.
#[derive(Clone, Copy)]
pub struct CachedBlock {
    size: u64,
    rank: u64,
    pub id: BlockId,
}

/// The blocks of one pool that are not in use.
#[derive(Clone, Default)]
pub struct Pool {
    /// The cached blocks, by size and then rank. They are few, and a tree would take twice as long.
    pub cached: Vec<CachedBlock>,
    /// The address and the id of each unmapped block.
    pub unmapped: BTreeSet<(u64, BlockId)>,
    /// Whether the pool belongs to a CUDA graph that is gone.
    pub is_retired: bool,
}

/// Every block of one allocator, with the pools that list the unused ones.
#[derive(Clone, Default)]
pub struct Blocks {
    all: Vec<Block>,
    unused_ids: Vec<BlockId>,
    pub pools: Vec<Pool>,
    ties: Ties,
    /// A rank above all that have been given by age.
    next_rank: u64,
}

impl PoolId {
    /// One of the two pools of an `owner`, which is a stream or a stream within a graph.
    pub fn new(owner: u32, is_private: bool, is_small: bool) -> Self {
        Self(owner << 2 | u32::from(is_private) << 1 | u32::from(is_small))
    }

    #[cfg(test)]
    pub fn owner(self) -> u32 {
        self.0 >> 2
    }

    /// Whether it is a graph's, and so keeps its memory for as long as that graph lives.
    pub fn is_private(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn is_small(self) -> bool {
        self.0 & 1 != 0
    }
}

impl Pool {
    /// The cached blocks that hold `size`, the best fit first.
    pub fn holding(&self, size: u64) -> &[CachedBlock] {
        &self.cached[self.cached.partition_point(|other| other.size < size)..]
    }

    /// How many cached blocks sort before one of this `size` and `rank`. Most of a replay's time
    /// is spent here, and one wide number is compared with no branch.
    fn position_for(&self, size: u64, rank: u64) -> usize {
        let key = |size: u64, rank: u64| u128::from(size) << 64 | u128::from(rank);
        self.cached.partition_point(|other| key(other.size, other.rank) < key(size, rank))
    }
}

impl Block {
    pub fn is_whole_segment(&self) -> bool {
        self.before.is_none() && self.after.is_none()
    }
}

impl Index<BlockId> for Blocks {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.all[id as usize]
    }
}

impl IndexMut<BlockId> for Blocks {
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.all[id as usize]
    }
}

impl Blocks {
    pub fn new(ties: Ties) -> Self {
        Self { ties, ..Self::default() }
    }

    /// A pool, which is empty until it is first asked for.
    pub fn pool(&mut self, PoolId(number): PoolId) -> &mut Pool {
        if self.pools.len() <= number as usize {
            self.pools.resize_with(number as usize + 1, Pool::default);
        }
        &mut self.pools[number as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Block> {
        self.all.iter().filter(|block| block.state != BlockState::Gone)
    }

    /// Adds a segment as one block, which is in use.
    pub fn add_segment(&mut self, pool: PoolId, address: u64, size: u64) -> BlockId {
        let rank = if self.ties == Ties::LowerAddress { address } else { self.new_ranks(size) };
        self.add(Block {
            address,
            size,
            rank,
            segment: address,
            pool,
            state: BlockState::InUse,
            before: None,
            after: None,
        })
    }

    /// Takes a block off its pool's lists, and marks it as in use.
    pub fn take(&mut self, id: BlockId) {
        let Block { address, size, rank, pool, state, .. } = self[id];
        match state {
            BlockState::Cached => {
                let pool = self.pool(pool);
                let from = pool.position_for(size, rank);
                if let Some(further) = pool.cached[from..].iter().position(|it| it.id == id) {
                    pool.cached.remove(from + further);
                }
            }
            BlockState::Unmapped => _ = self.pool(pool).unmapped.remove(&(address, id)),
            BlockState::InUse | BlockState::Gone => {}
        }
        self[id].state = BlockState::InUse;
    }

    /// Cuts a block that is in use down to `size`. Returns the rest, which is in use too, if any.
    pub fn split(&mut self, id: BlockId, size: u64) -> Option<BlockId> {
        let whole = self[id];
        let (address, left) = (whole.address + size, whole.size - size);
        let offset = if self.ties == Ties::OlderBlock { 0 } else { size };
        let rank = whole.rank.wrapping_add(offset);
        if left == 0 {
            return None;
        }
        let rest = self.add(Block { address, size: left, rank, before: Some(id), ..whole });
        if let Some(after) = whole.after {
            self[after].before = Some(rest);
        }
        (self[id].size, self[id].after) = (size, Some(rest));
        Some(rest)
    }

    /// Ranks a block that has just been cut off as the youngest, where ties go by a block's age.
    pub fn mark_as_new(&mut self, id: BlockId) {
        if self.ties == Ties::OlderBlock {
            self[id].rank = self.new_ranks(1);
        }
    }

    /// Sets `count` ranks aside, and returns the first.
    fn new_ranks(&mut self, count: u64) -> u64 {
        let first = self.next_rank;
        self.next_rank = first.wrapping_add(count);
        first
    }

    /// Gives a block that is in use a new `state`, joins it with the neighbours that have that
    /// state, and lists it. Returns the joined block.
    pub fn put(&mut self, mut id: BlockId, state: BlockState) -> BlockId {
        if let Some(after) = self[id].after.filter(|&after| self[after].state == state) {
            self.take(after);
            self.join(id, after);
        }
        if let Some(before) = self[id].before.filter(|&before| self[before].state == state) {
            self.take(before);
            if self.ties == Ties::OlderBlock {
                self[before].rank = self[id].rank;
            }
            self.join(before, id);
            id = before;
        }
        self[id].state = state;
        let Block { address, size, rank, pool, .. } = self[id];
        let pool = self.pool(pool);
        match state {
            BlockState::Unmapped => _ = pool.unmapped.insert((address, id)),
            _ => pool.cached.insert(pool.position_for(size, rank), CachedBlock { size, rank, id }),
        }
        id
    }

    /// Removes a block that has no neighbours, or whose neighbours no longer name it.
    pub fn remove(&mut self, id: BlockId) {
        self.take(id);
        self[id].state = BlockState::Gone;
        self.unused_ids.push(id);
    }

    fn join(&mut self, first: BlockId, second: BlockId) {
        let Block { size, after, .. } = self[second];
        self[first].size += size;
        self[first].after = after;
        if let Some(after) = after {
            self[after].before = Some(first);
        }
        self.remove(second);
    }

    fn add(&mut self, block: Block) -> BlockId {
        let Some(id) = self.unused_ids.pop() else {
            self.all.push(block);
            return self.all.len() as BlockId - 1;
        };
        self[id] = block;
        id
    }
}
