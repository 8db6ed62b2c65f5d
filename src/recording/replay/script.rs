//! What a run did on one GPU, in steps that hold under any cap. Sizes are bytes.

use super::run::Room;

/// A run's steps, in the one order of all its processes.
pub struct Script<A> {
    /// Each process's allocator, before its first tensor.
    pub allocators: Vec<A>,
    /// Each step, with the position of its process in `allocators`.
    pub steps: Vec<(u32, Step)>,
}

/// Where a script's processes and steps are in its recording.
pub struct Origin {
    pub pids: Vec<u32>,
    /// The position of each step's event.
    pub events: Vec<u32>,
}

/// One thing that a process does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Make(Tensor),
    /// Frees the tensor in this slot.
    Free(u32),
    /// Gives back all that is cached.
    EmptyCache,
    /// Lets this pool's memory be given back from now on: its graph is gone.
    RetirePool(u32),
    /// What it holds outside the allocator changes to this. That cannot make the allocator give way.
    Outside(u64),
    /// It ends, and holds nothing.
    Exit,
}

/// A request to the allocator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tensor {
    /// Tells it from the process's other live tensors. Slots are reused, so they stay small.
    pub slot: u32,
    /// The allocator's own number for the pool that it comes from.
    pub pool: u32,
    pub size: u64,
    /// Where the driver put the segment that the recorded run took for it, or else zero.
    pub segment_address: u64,
}

/// A model of a caching allocator.
pub trait Allocator: Clone + Send + Sync {
    /// Finds a block for `tensor`. It asks `room` before it grows. `false` if it runs out of memory.
    fn make(&mut self, tensor: Tensor, room: &mut Room) -> bool;
    /// Frees the tensor in `slot`. It does nothing if that was refused.
    fn free(&mut self, slot: u32);
    fn empty_cache(&mut self);
    fn retire_pool(&mut self, pool: u32);
    /// What it holds of the card.
    fn reserved(&self) -> u64;
    /// The most that the steps that are `left` can force it to hold under any cap, if it can tell.
    fn most_ever_needed(&self, left: &[(u32, Step)]) -> Option<u64>;
}
