//! Lists each tensor and block of a run with its lifetime, and says which of them last.

use super::roles::LifeFacts;
use crate::ledger::{Event, StackId, What};
use crate::recording::lives::{Life, LifeChange, LifeTracker};
use itertools::Itertools;
use std::collections::HashMap;

/// The `freed_at` of what the program never freed.
const NEVER: u32 = u32::MAX;

/// Some memory, from the event that made it to the one that freed it.
pub struct Holding {
    pub pid: u32,
    pub bytes: u64,
    pub stack: StackId,
    pub used_as: Use,
    /// Whether it stays until its process's work is done.
    pub lasts: bool,
    pub life: LifeFacts,
    /// The stack of the call of `backward()` that was under way when it was made, if that is known.
    pub(super) backward_call: Option<StackId>,
    pub(super) made_at: u32,
    pub(super) freed_at: u32,
}

/// What a holding is used as.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Tensor,
    /// A block of the driver's that PyTorch cuts its tensors from.
    Segment,
    /// Any other block of the driver's.
    Block,
}

impl Holding {
    fn new(pid: u32, Life { bytes, stack, is_a_tensor, .. }: Life, made_at: u32) -> Self {
        let used_as = if is_a_tensor { Use::Tensor } else { Use::Block };
        let (life, backward_call) = Default::default();
        Self {
            pid,
            bytes,
            stack,
            used_as,
            lasts: false,
            life,
            backward_call,
            made_at,
            freed_at: NEVER,
        }
    }

    /// Whether it is held once so many `events` have happened.
    pub fn is_held_after(&self, events: usize) -> bool {
        (self.made_at as usize) < events && events <= self.freed_at as usize
    }
}

/// All that `events` make on `gpu`. A holding's position is its number in the tracker.
pub fn list(events: &[Event], gpu: u32) -> Vec<Holding> {
    let (mut all, mut tracker) = (Vec::<Holding>::new(), LifeTracker::default());
    // For each process, the event from which on only its shutdown frees memory.
    let mut closed_at = HashMap::new();
    for (at, &event) in (0..).zip(events) {
        let names_no_gpu = matches!(event.what, What::Mapped { .. } | What::GaveBack { .. });
        if matches!(event.what, What::Closing) {
            closed_at.insert(event.pid, at);
        } else if names_no_gpu || u32::from(event.gpu) == gpu {
            tracker.follow(event, |change| match change {
                LifeChange::Began(life) => all.push(Holding::new(event.pid, life, at)),
                LifeChange::Ended(id) => all[id].freed_at = at,
                LifeChange::EndedWithItsProcess(id) => {
                    (all[id].freed_at, all[id].lasts) = (at, true)
                }
                LifeChange::IsASegment(id) => all[id].used_as = Use::Segment,
                LifeChange::Level { .. } => {}
            });
        }
    }
    mark_those_that_last(&mut all, &closed_at);
    all
}

/// Sets `lasts` on the holdings that stay for the whole job. One that the program never frees
/// lasts, unless it is only what the last turn of a loop left behind. One that the program frees
/// lasts if that is only tidying up: it is freed after the last request, and was made before half
/// of the short-lived holdings were.
fn mark_those_that_last(all: &mut [Holding], closed_at: &HashMap<u32, u32>) {
    let owned = all.iter_mut().filter(|it| it.used_as != Use::Segment);
    for (pid, own) in owned.into_group_map_by(|it| it.pid) {
        let last_request = own.last().map_or(0, |it| it.made_at);
        let passing = own.iter().filter(|it| it.freed_at < last_request);
        let middle = passing.clone().nth(passing.count() / 2).map_or(NEVER, |it| it.made_at);
        let mut by_stack = HashMap::<_, Turns>::new();
        for it in &own {
            by_stack.entry(it.stack).or_default().add(it, it.freed_at < last_request);
        }
        let (closing, mut first_later_free) =
            (closed_at.get(&pid).copied().unwrap_or(NEVER), NEVER);
        for it in own.into_iter().rev() {
            it.lasts = match it.lasts || it.freed_at >= closing {
                true => !by_stack[&it.stack].left_behind(it),
                false => it.freed_at > last_request.max(first_later_free) && it.made_at < middle,
            };
            first_later_free = it.freed_at.min(first_later_free);
        }
    }
}

/// A tally of one stack's holdings, to tell whether the stack is in a loop that frees what it
/// makes.
#[derive(Default)]
struct Turns {
    /// The number of its holdings that were freed before the last request, minus the number that
    /// were not.
    lead: i64,
    freed: Option<FreedHoldings>,
}

/// A summary of one stack's holdings that were freed before the program's last request.
#[derive(Clone, Copy)]
struct FreedHoldings {
    first_made_at: u32,
    smallest: u64,
    largest: u64,
}

impl Turns {
    fn add(&mut self, holding: &Holding, is_freed_in_the_work: bool) {
        self.lead += if is_freed_in_the_work { 1 } else { -1 };
        if is_freed_in_the_work {
            let &Holding { made_at, bytes, .. } = holding;
            let first = FreedHoldings { first_made_at: made_at, smallest: bytes, largest: bytes };
            let freed = self.freed.get_or_insert(first);
            freed.smallest = freed.smallest.min(bytes);
            freed.largest = freed.largest.max(bytes);
        }
    }

    /// Whether `holding` follows others of about its size, most of which were freed.
    fn left_behind(&self, holding: &Holding) -> bool {
        self.freed.is_some_and(|FreedHoldings { first_made_at, smallest, largest }| {
            self.lead > 0
                && first_made_at < holding.made_at
                && (smallest / 2..=largest * 2).contains(&holding.bytes)
        })
    }
}
