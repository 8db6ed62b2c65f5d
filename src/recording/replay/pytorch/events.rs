//! Makes a script of a recording, by following it with the model under no cap.
//!
//! After each tensor, the model must hold just what the real allocator did. Otherwise it would be
//! no model of this PyTorch, or of how this program uses it.

use super::allocator::Caching;
use super::blocks::PoolId;
use super::owners::{self, Owner};
use super::settings::{LARGEST_SMALL, SMALL_SEGMENT, Settings, Ties, rounded};
use crate::io::size::Mib;
use crate::ledger::{Event, MIB, What};
use crate::recording::replay::Unusable;
use crate::recording::replay::run::{Limited, Room};
use crate::recording::replay::script::{Allocator, Origin, Script, Step, Tensor};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};

/// No real size or address is this large. Sums of smaller ones cannot overflow.
const LARGEST: u64 = 1 << 40;
const HIGHEST_ADDRESS: u64 = 1 << 57;

/// Makes the script for `gpu`. Each process gets the first settings that reproduce it: those of
/// the `variables`, or ones that a program may have chosen by a call.
pub fn script(
    events: &[Event],
    variables: &[String],
    gpu: u32,
) -> Result<(Script<Caching>, Origin), Unusable> {
    let mut processes = BTreeMap::<u32, Vec<u32>>::new();
    for (position, event) in (0..).zip(events) {
        let is_a_step = match event.what {
            What::Made { .. } | What::Freed { .. } | What::Holds { .. } => {
                u32::from(event.gpu) == gpu
            }
            What::Released { .. } => true,
            _ => false,
        };
        if is_a_step {
            processes.entry(event.pid).or_default().push(position);
        }
    }
    let texts = variables.iter().map(String::as_str).chain(["", "expandable_segments:True"]);
    let (mut allocators, mut each) = (Vec::new(), Vec::new());
    let pids = processes.keys().copied().collect();
    for (process, positions) in (0..).zip(processes.into_values()) {
        let follow = |settings| follow_by_the_best_ties(events, &positions, settings);
        let Follower { model, steps, .. } =
            texts.clone().map(Settings::parse).find_map(follow).ok_or(Unusable::NotReproduced)?;
        allocators.push(Caching::new(model.settings));
        each.push(steps.into_iter().map(move |(position, step)| (position, process, step)));
    }
    let in_order = each.into_iter().kmerge_by(|left, right| left.0 < right.0);
    let (events, steps): (_, Vec<_>) =
        in_order.map(|(at, process, step)| (at, (process, step))).unzip();
    let has_tensors = steps.iter().any(|(_, step)| matches!(step, Step::Make(_)));
    has_tensors
        .then_some((Script { allocators, steps }, Origin { pids, events }))
        .ok_or(Unusable::NoTensors)
}

/// Follows a process by the rule for ties that puts the most tensors where they really were. Nothing
/// else in a recording shows which rule its PyTorch has.
fn follow_by_the_best_ties(
    events: &[Event],
    positions: &[u32],
    settings: Settings,
) -> Option<Follower> {
    let mut best: Option<Follower> = None;
    for ties in [Ties::LowerAddress, Ties::OlderSegment, Ties::OlderBlock] {
        let to_beat = best.as_ref().map_or(usize::MAX, |best| best.misplaced);
        best = follow(events, positions, Settings { ties, ..settings }, to_beat).or(best);
    }
    best
}

/// Follows the process whose events are at `positions`. `None` if the model does not reproduce it,
/// or misplaces as many tensors as `to_beat`.
fn follow(
    events: &[Event],
    positions: &[u32],
    settings: Settings,
    to_beat: usize,
) -> Option<Follower> {
    (to_beat > 0).then_some(())?;
    let own = |&position: &u32| (position, events[position as usize].what);
    let mut owners =
        owners::of_tensors(positions.iter().map(|position| own(position).1)).into_iter();
    let mut next_reserved = positions.iter().map(own).filter_map(reserved_after).peekable();
    let mut follower = Follower::new(settings);
    for (position, what) in positions.iter().map(own) {
        while next_reserved.next_if(|&(at, _)| at < position).is_some() {}
        follower.position = position;
        follower.step(what, next_reserved.peek().map(|&(_, reserved)| reserved), &mut owners)?;
        (follower.misplaced < to_beat).then_some(())?;
    }
    Some(follower)
}

/// For a tensor's event, its position and what the allocator held after it.
fn reserved_after((position, what): (u32, What)) -> Option<(u32, u64)> {
    let (What::Made { reserved_mib, .. } | What::Freed { reserved_mib, .. }) = what else {
        return None;
    };
    Some((position, u64::from(reserved_mib) * MIB))
}

/// Follows one process's events.
struct Follower {
    model: Caching,
    /// Each step, with its event's position.
    steps: Vec<(u32, Step)>,
    /// How many tensors the model has put at another address than the real allocator did.
    misplaced: usize,
    /// The position of the event in hand.
    position: u32,
    /// The slot of the live tensor at each address.
    slots: HashMap<u64, u32>,
    free_slots: Vec<u32>,
    slot_count: u32,
    /// For each small pool, the slots that stand for its segments in use.
    small_segments: BTreeMap<u32, Vec<u32>>,
    /// What the process holds, what its allocator last said of that, and the rest.
    held: u64,
    reserved: u64,
    outside: u64,
}

impl Follower {
    fn new(settings: Settings) -> Self {
        Self {
            model: Caching::new(settings),
            steps: Vec::new(),
            misplaced: 0,
            position: 0,
            slots: HashMap::new(),
            free_slots: Vec::new(),
            slot_count: 0,
            small_segments: BTreeMap::new(),
            held: 0,
            reserved: 0,
            outside: 0,
        }
    }

    /// Follows one event. `next_reserved` is what the allocator holds after the next tensor's
    /// event, which may be this one. `None` if the model does not.
    fn step(
        &mut self,
        what: What,
        next_reserved: Option<u64>,
        owners: &mut impl Iterator<Item = Owner>,
    ) -> Option<()> {
        match what {
            What::Holds { bytes: 0 } => self.exit(),
            What::Holds { bytes } => {
                self.held = Some(bytes).filter(|&bytes| bytes < LARGEST)?;
                // The change may be the allocator's own, which it tells of only at its next tensor.
                let least = bytes.saturating_sub(self.reserved.max(next_reserved.unwrap_or(0)));
                self.set_outside(least.max(self.outside.min(bytes)));
            }
            What::Released { address } => self.release(address),
            What::Made { address, bytes, divisions, .. } => {
                (bytes < LARGEST && address < HIGHEST_ADDRESS).then_some(())?;
                self.settle(next_reserved?);
                self.make(address, rounded(bytes, divisions), owners.next()?)?;
            }
            What::Freed { address, .. } => {
                self.settle(next_reserved?);
                self.free(address)?;
            }
            _ => {}
        }
        let is_a_tensor = matches!(what, What::Made { .. } | What::Freed { .. });
        (!is_a_tensor || self.model.reserved() == self.reserved).then_some(())
    }

    fn add(&mut self, step: Step) {
        self.steps.push((self.position, step));
    }

    /// Takes in what the allocator really holds, which shows just what is outside it.
    fn settle(&mut self, reserved: u64) {
        self.reserved = reserved;
        self.set_outside(self.held.saturating_sub(reserved));
    }

    fn set_outside(&mut self, bytes: u64) {
        if std::mem::replace(&mut self.outside, bytes) != bytes {
            self.add(Step::Outside(bytes));
        }
    }

    fn exit(&mut self) {
        self.add(Step::Exit);
        let (steps, misplaced) = (std::mem::take(&mut self.steps), self.misplaced);
        *self = Self { steps, misplaced, ..Self::new(self.model.settings) };
    }

    /// Takes the release of cached memory for `empty_cache`, which is never told of itself.
    fn release(&mut self, address: u64) {
        let Some(pool) = self.model.block_at(address).map(|block| block.pool) else {
            return;
        };
        if pool.is_private() {
            self.model.retire_pool(pool.0);
            self.add(Step::RetirePool(pool.0));
        }
        self.model.empty_cache();
        self.add(Step::EmptyCache);
    }

    fn make(&mut self, address: u64, size: u64, owner: Owner) -> Option<()> {
        let (slot, before) = (self.new_slot(), self.model.reserved());
        self.slots.insert(address, slot).is_none().then_some(())?;
        let pool = PoolId::new(owner.number, owner.is_private, size <= LARGEST_SMALL);
        let mut tensor = Tensor { slot, pool: pool.0, size, segment_address: address };
        let is_a_small_segment =
            self.is_reduced(pool) && !self.model.fits_beside_another(pool, size);
        self.model.make(tensor, &mut Room::new(Limited::WholeProcess, Mib::MAX));
        self.misplaced += usize::from(self.model.block_of(slot)?.address != address);
        if self.model.reserved() == before {
            tensor.segment_address = 0;
        }
        if is_a_small_segment {
            let slot = self.new_slot();
            self.small_segments.entry(pool.0).or_default().push(slot);
            self.add(Step::Make(Tensor { slot, size: SMALL_SEGMENT, ..tensor }));
        } else if !self.is_reduced(pool) {
            self.add(Step::Make(tensor));
        }
        Some(())
    }

    fn free(&mut self, address: u64) -> Option<()> {
        let slot = self.slots.remove(&address)?;
        self.free_slots.push(slot);
        let block = *self.model.free_block(slot)?;
        if !self.is_reduced(block.pool) {
            self.add(Step::Free(slot));
        } else if block.is_whole_segment() {
            let slot = self.small_segments.get_mut(&block.pool.0)?.pop()?;
            self.free_slots.push(slot);
            self.add(Step::Free(slot));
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
