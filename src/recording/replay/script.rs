//! What a run did on one GPU, in steps that hold under any cap. Sizes are bytes.

use super::room::Room;

/// Why a recording gives no prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unusable {
    /// No allocator that minvram has a model of made a tensor on this GPU.
    NoTensors,
    /// With no cap, the model does not hold what the real allocator did.
    NotReproduced,
    /// The replays that minvram spends on it did not reach a cap that passes.
    TooLong,
}

/// The steps of all of a run's processes, in the order in which they happened.
pub struct ReplayScript<A> {
    /// Each process's allocator, before its first tensor.
    pub allocators: Vec<A>,
    pub steps: Vec<ProcessStep>,
}

/// One step of a script: what is done, and by which process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProcessStep {
    /// The position of the process's allocator in [`ReplayScript::allocators`].
    pub process: u32,
    pub operation: Operation,
}

/// Where a script's processes and steps are in its recording.
pub struct ScriptOrigin {
    /// The id of each process, in the order of [`ReplayScript::allocators`].
    pub pids: Vec<u32>,
    /// The position of each step's event.
    pub events: Vec<u32>,
}

/// One thing that a process does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// Asks the allocator for a tensor.
    Make(Tensor),
    /// Frees the tensor in this slot.
    Free(u32),
    /// Gives back all that is cached.
    EmptyCache,
    /// Lets this pool's memory be given back from now on, because its CUDA graph is gone.
    RetirePool(u32),
    /// Lifts any limit on the size of the blocks that are split.
    SplitAll,
    /// Changes what the process holds outside the allocator to so many bytes. A refusal here does
    /// not make the allocator drop its cache.
    Outside(u64),
    /// Ends the process, which then holds nothing.
    Exit,
}

/// A request to the allocator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tensor {
    /// A number that no other live tensor of the process has. Slots are reused, so they stay small.
    pub slot: u32,
    /// The allocator's own number for the pool that it comes from.
    pub pool: u32,
    pub size: u64,
    /// Where the driver put the segment that the recorded run took for it, or else zero.
    pub segment_address: u64,
    /// Whether the program goes on without it if it is refused, as cuDNN does without a workspace.
    pub is_optional: bool,
}

impl ProcessStep {
    /// The tensor that this step makes, if it makes one.
    pub fn tensor(&self) -> Option<Tensor> {
        match self.operation {
            Operation::Make(tensor) => Some(tensor),
            _ => None,
        }
    }
}

/// A model of a caching allocator.
pub trait Allocator: Clone + Send + Sync {
    /// Finds a block for `tensor`, and asks `room` before growing. `false` if it runs out of
    /// memory.
    fn make(&mut self, tensor: Tensor, room: &mut Room) -> bool;
    /// Frees the tensor in `slot`, or does nothing if that tensor was refused.
    fn free(&mut self, slot: u32);
    fn empty_cache(&mut self);
    fn split_all(&mut self);
    fn retire_pool(&mut self, pool: u32);
    /// What the allocator holds of the card, for tensors or as cache.
    fn reserved(&self) -> u64;
    /// The part of that which is kept for CUDA graphs, and has no tensor in it now.
    fn kept_for_graphs(&self) -> u64;
    /// The most that the steps that are `left` can force the allocator to hold under any cap, if it
    /// can tell.
    fn most_ever_needed(&self, left: &[ProcessStep]) -> Option<u64>;
}
