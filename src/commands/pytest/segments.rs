//! Drops the blocks that PyTorch only cuts its tensors from.
//!
//! Whether a test takes such a *segment* depends on what the tests before it left in the cache, so
//! only its tensors may count. A block shows itself to be one when a tensor is made in it.

use crate::ledger::{Event, What};
use std::collections::{BTreeMap, HashSet, VecDeque};

/// So many events are held back. A segment's first tensor follows it at once, unless other threads
/// come between, or it is one of the thousands of pieces of an expandable segment.
const LOOK_AHEAD: usize = 1 << 16;

/// A queue of events, which leave it without the segments.
#[derive(Default)]
pub struct WithoutSegments {
    /// Each event with its number.
    queue: VecDeque<(u64, Event)>,
    count: u64,
    /// The size and the event's number of each block in the queue that has had no tensor, by process
    /// and address.
    blocks: BTreeMap<(u32, u64), (u64, u64)>,
    /// The numbers of the events that took a segment.
    segments: HashSet<u64>,
}

impl WithoutSegments {
    /// Takes in `event`, and gives out an old one if the queue is full.
    pub fn push(&mut self, event @ Event { pid, what, .. }: Event) -> Option<Event> {
        self.count += 1;
        self.queue.push_back((self.count, event));
        match what {
            What::Took { address, bytes, .. } => {
                self.blocks.insert((pid, address), (bytes, self.count));
            }
            What::Mapped { handle, address } => {
                let block = self.blocks.remove(&(pid, handle));
                self.blocks.extend(block.map(|block| ((pid, address), block)));
            }
            What::GaveBack { address } => drop(self.blocks.remove(&(pid, address))),
            What::Made { address, bytes, .. } => self.mark_those_under(pid, address, bytes),
            _ => {}
        }
        if self.queue.len() > LOOK_AHEAD { self.pop()? } else { None }
    }

    /// Gives out all that is in the queue.
    pub fn flush(&mut self) -> Vec<Event> {
        self.blocks.clear();
        let events = std::iter::from_fn(|| self.pop()).flatten().collect();
        self.segments.clear();
        events
    }

    /// `None` if the queue is empty, and `Some(None)` for a segment.
    fn pop(&mut self) -> Option<Option<Event>> {
        let (number, event) = self.queue.pop_front()?;
        Some((!self.segments.remove(&number)).then_some(event))
    }

    /// Marks the blocks that a tensor of `bytes` at `address` lies in.
    fn mark_those_under(&mut self, pid: u32, address: u64, bytes: u64) {
        let before_its_end = (pid, 0)..(pid, address.saturating_add(bytes));
        while let Some((&key, &(size, number))) =
            self.blocks.range(before_its_end.clone()).next_back()
            && key.1.saturating_add(size) > address
        {
            self.blocks.remove(&key);
            self.segments.insert(number);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(pid: u32, what: What) -> Event {
        Event { pid, gpu: 0, what }
    }

    fn took(address: u64, bytes: u64) -> What {
        What::Took { address, bytes, stack: 0 }
    }

    fn made(address: u64, bytes: u64) -> What {
        let (divisions, stream, capture, reserved_mib, stack) = Default::default();
        What::Made { address, bytes, divisions, stream, capture, reserved_mib, stack }
    }

    /// The addresses of the blocks that are left of `events`.
    fn blocks_left(events: impl IntoIterator<Item = Event>) -> Vec<u64> {
        let mut queue = WithoutSegments::default();
        let early = Vec::from_iter(events.into_iter().filter_map(|event| queue.push(event)));
        let address = |event: Event| {
            if let What::Took { address, .. } = event.what { Some(address) } else { None }
        };
        early.into_iter().chain(queue.flush()).filter_map(address).collect()
    }

    #[test]
    fn only_a_block_with_a_tensor_of_its_own_process_in_it_is_dropped() {
        let blocks = [took(0, 100), took(100, 100), took(200, 100)].map(|what| of(1, what));
        let tensors = [of(1, made(100, 100)), of(2, made(200, 50))];
        assert_eq!(blocks_left(blocks.into_iter().chain(tensors)), [0, 200]);
    }

    #[test]
    fn every_piece_of_an_expandable_segment_is_dropped() {
        let pieces = (1..=4).map(|handle| took(handle, 100));
        let mapped = (1..=4).map(|handle| What::Mapped { handle, address: 900 + handle * 100 });
        let events = pieces.chain(mapped).chain([made(1000, 250)]);
        assert_eq!(blocks_left(events.map(|what| of(1, what))), [4]);
    }

    #[test]
    fn a_block_that_was_given_back_is_no_segment_of_a_later_tensor_at_its_address() {
        let events = [took(0, 100), What::GaveBack { address: 0 }, took(0, 200), made(0, 200)];
        assert_eq!(blocks_left(events.map(|what| of(1, what))), [0]);
    }

    #[test]
    fn a_long_test_loses_no_event() {
        let count = LOOK_AHEAD as u64 * 2;
        let events = (0..count).map(|address| of(1, took(address, 1)));
        assert_eq!(blocks_left(events), Vec::from_iter(0..count));
    }
}
