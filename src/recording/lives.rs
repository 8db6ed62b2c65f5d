//! Follows the life of each tensor and block, from the event that makes it to the one that frees it.
//!
//! Events name memory by its address, which is used again and again. This is the one place that
//! works out which memory they mean. A finished recording and pytest's live events both go through it.

use crate::ledger::{Event, StackId, What};
use std::collections::{BTreeMap, HashMap};

/// A life's number. They count from zero, in the order in which the lives began.
pub type LifeId = usize;

/// A tensor or a block that has just been made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Life {
    pub id: LifeId,
    pub bytes: u64,
    pub stack: StackId,
    /// Whether it is one of PyTorch's tensors, and not a block of the driver's.
    pub is_a_tensor: bool,
}

/// One thing that an event did to its process's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LifeChange {
    Began(Life),
    Ended(LifeId),
    /// It was never freed, but its process has let go of the GPU.
    EndedWithItsProcess(LifeId),
    /// This block has its first tensor, so it is a *segment*: one that PyTorch cuts tensors from.
    IsASegment(LifeId),
    /// The process now holds so many `bytes` on `gpu`, its context included.
    Level {
        gpu: u8,
        bytes: u64,
    },
}

/// Turns events into the changes that they make.
#[derive(Default)]
pub struct LifeTracker {
    lives_so_far: usize,
    processes: HashMap<u32, ProcessMemory>,
}

/// What one process holds, by address. A piece of an expandable segment is under its handle until it
/// has an address.
#[derive(Default)]
struct ProcessMemory {
    tensors: HashMap<u64, Alive>,
    blocks: BTreeMap<u64, Alive>,
}

struct Alive {
    id: LifeId,
    gpu: u8,
    bytes: u64,
    is_a_segment: bool,
}

impl LifeTracker {
    /// Takes in the next event, and calls `on_change` for each change. Ends come before beginnings.
    pub fn follow(
        &mut self,
        Event { pid, gpu, what }: Event,
        mut on_change: impl FnMut(LifeChange),
    ) {
        let ProcessMemory { tensors, blocks } = self.processes.entry(pid).or_default();
        let id = self.lives_so_far;
        let alive = |bytes| Alive { id, gpu, bytes, is_a_segment: false };
        // Memory whose address is used again has gone, even if that was not seen.
        let (ended, began) = match what {
            What::Made { address, bytes, stack, .. } => {
                mark_segments(blocks, address, bytes, &mut on_change);
                let life = Life { id, bytes, stack, is_a_tensor: true };
                (tensors.insert(address, alive(bytes)), Some(life))
            }
            What::Took { address, bytes, stack } => {
                let life = Life { id, bytes, stack, is_a_tensor: false };
                (blocks.insert(address, alive(bytes)), Some(life))
            }
            What::Mapped { handle, address } => {
                (blocks.remove(&handle).and_then(|block| blocks.insert(address, block)), None)
            }
            What::Freed { address, .. } => (tensors.remove(&address), None),
            What::GaveBack { address } => (blocks.remove(&address), None),
            What::Holds { bytes } => {
                on_change(LifeChange::Level { gpu, bytes });
                if bytes == 0 {
                    let tensors = tensors.extract_if(|_, tensor| tensor.gpu == gpu);
                    let blocks = blocks.extract_if(.., |_, block| block.gpu == gpu);
                    for (_, gone) in tensors.chain(blocks) {
                        on_change(LifeChange::EndedWithItsProcess(gone.id));
                    }
                }
                return;
            }
            _ => return,
        };
        if let Some(gone) = ended {
            on_change(LifeChange::Ended(gone.id));
        }
        if let Some(life) = began {
            self.lives_so_far += 1;
            on_change(LifeChange::Began(life));
        }
    }
}

/// Marks the `blocks` that a tensor of `bytes` at `address` lies in.
fn mark_segments(
    blocks: &mut BTreeMap<u64, Alive>,
    address: u64,
    bytes: u64,
    on_change: &mut impl FnMut(LifeChange),
) {
    for (start, block) in blocks.range_mut(..address.saturating_add(bytes)).rev() {
        if start.saturating_add(block.bytes) <= address {
            break;
        }
        if !std::mem::replace(&mut block.is_a_segment, true) {
            on_change(LifeChange::IsASegment(block.id));
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A block whose address is also its stack.
    pub fn took(address: u64, bytes: u64) -> What {
        What::Took { address, bytes, stack: address as StackId }
    }

    pub fn made(address: u64, bytes: u64) -> What {
        let (divisions, stream, capture, reserved_mib, stack) = Default::default();
        What::Made { address, bytes, divisions, stream, capture, reserved_mib, stack }
    }

    /// What `events` do, other than begin a life. Each is a process, a GPU, and what happened.
    fn changes(events: impl IntoIterator<Item = (u32, u8, What)>) -> Vec<LifeChange> {
        let (mut tracker, mut all) = (LifeTracker::default(), Vec::new());
        for (pid, gpu, what) in events {
            tracker.follow(Event { pid, gpu, what }, |change| all.push(change));
        }
        all.retain(|change| !matches!(change, LifeChange::Began(_) | LifeChange::Level { .. }));
        all
    }

    #[test]
    fn only_a_block_with_a_tensor_of_its_own_process_in_it_is_a_segment() {
        let blocks = [took(0, 100), took(100, 100), took(200, 100)].map(|what| (1, 0, what));
        let tensors = [(1, 0, made(100, 50)), (1, 0, made(150, 50)), (2, 0, made(200, 50))];
        assert_eq!(changes(blocks.into_iter().chain(tensors)), [LifeChange::IsASegment(1)]);
    }

    #[test]
    fn every_piece_under_a_tensor_in_an_expandable_segment_is_a_segment() {
        let pieces = (1..=4).map(|handle| took(handle, 100));
        let mapped = (1..=4).map(|handle| What::Mapped { handle, address: 900 + handle * 100 });
        let events = pieces.chain(mapped).chain([made(1000, 250)]);
        assert_eq!(changes(events.map(|what| (1, 0, what))), [2, 1, 0].map(LifeChange::IsASegment));
    }

    #[test]
    fn an_address_that_is_used_again_is_another_life() {
        let events = [took(0, 100), What::GaveBack { address: 0 }, took(0, 200), made(0, 200)];
        let expected = [LifeChange::Ended(0), LifeChange::IsASegment(1)];
        assert_eq!(changes(events.map(|what| (1, 0, what))), expected);
    }

    #[test]
    fn a_process_that_leaves_one_gpu_keeps_what_it_has_on_another() {
        let events = [(1, 0, took(0, 10)), (1, 1, took(50, 10)), (1, 1, What::Holds { bytes: 0 })];
        assert_eq!(changes(events), [LifeChange::EndedWithItsProcess(1)]);
    }
}
