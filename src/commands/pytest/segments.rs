//! Drops the blocks that PyTorch only cuts its tensors from.
//!
//! Whether a test takes such a *segment* depends on what the tests before it left in the cache, so
//! only its tensors may count. A block shows itself to be one only when a tensor is made in it, so
//! changes wait here for a while.

use crate::ledger::Event;
use crate::recording::lives::{LifeChange, LifeId, LifeTracker};
use std::collections::{HashSet, VecDeque};

/// So many changes are held back. A segment's first tensor follows it at once, unless other threads
/// come between, or it is one of the thousands of pieces of an expandable segment.
const LOOK_AHEAD: usize = 1 << 17;

/// A queue that takes in events, and gives out their changes without the segments.
#[derive(Default)]
pub struct WithoutSegments {
    tracker: LifeTracker,
    /// Each change, after the id of its process.
    queue: VecDeque<(u32, LifeChange)>,
    segments: HashSet<LifeId>,
}

impl WithoutSegments {
    pub fn push(&mut self, event: Event) {
        self.tracker.follow(event, |change| match change {
            LifeChange::IsASegment(id) => _ = self.segments.insert(id),
            other => self.queue.push_back((event.pid, other)),
        });
    }

    /// Gives out the changes that have waited long enough.
    pub fn take_old(&mut self) -> Vec<(u32, LifeChange)> {
        self.take(self.queue.len().saturating_sub(LOOK_AHEAD))
    }

    pub fn take_all(&mut self) -> Vec<(u32, LifeChange)> {
        self.take(self.queue.len())
    }

    fn take(&mut self, count: usize) -> Vec<(u32, LifeChange)> {
        let is_kept = |(_, change): &(u32, LifeChange)| match change {
            LifeChange::Began(life) => !self.segments.remove(&life.id),
            _ => true,
        };
        self.queue.drain(..count).filter(is_kept).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::What;
    use crate::recording::lives::tests::{made, took};

    /// The numbers of the lives that are left of `events`.
    fn lives_left(events: impl IntoIterator<Item = What>) -> Vec<LifeId> {
        let (mut queue, mut changes) = (WithoutSegments::default(), Vec::new());
        for what in events {
            queue.push(Event { pid: 1, gpu: 0, what });
            changes.extend(queue.take_old());
        }
        let id =
            |(_, change)| if let LifeChange::Began(life) = change { Some(life.id) } else { None };
        changes.into_iter().chain(queue.take_all()).filter_map(id).collect()
    }

    #[test]
    fn a_segment_is_dropped_and_its_tensor_kept() {
        assert_eq!(lives_left([took(0, 100), took(100, 100), made(100, 50)]), [0, 2]);
    }

    #[test]
    fn a_long_test_loses_no_change() {
        let count = LOOK_AHEAD + 10;
        let blocks = (0..count as u64).map(|address| took(address, 1));
        assert_eq!(lives_left(blocks), Vec::from_iter(0..count));
    }
}
