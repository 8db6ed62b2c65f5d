//! Makes a script of a recording, by following it with the model under no cap.
//!
//! After each tensor, the model must hold just what the real allocator did. Otherwise it would be
//! no model of this PyTorch, or of how this program uses it.

use super::owners::{self, PoolOwner};
use super::settings::{AllocatorSettings, Ties, rounded};
use super::state::CachingAllocator;
use super::writer::{StepWriter, Wish};
use crate::ledger::{Event, MIB, What};
use crate::recording::replay::script::{
    Allocator, ProcessStep, ReplayScript, ScriptOrigin, Unusable,
};
use itertools::Itertools;
use std::collections::BTreeMap;

/// No real size or address is this large. Sums of smaller ones cannot overflow.
const LARGEST: u64 = 1 << 40;
const HIGHEST_ADDRESS: u64 = 1 << 57;

/// The settings with which vLLM loads its weights. It makes them by a call, and then takes them back.
const WHILE_LOADING: &str = "max_split_size_mb:20";

/// What a process's allocator may have been set to.
#[derive(Clone, Copy)]
struct Candidate {
    settings: AllocatorSettings,
    /// The position of the event from which blocks of any size are split, whatever the settings say.
    splits_all_from: Option<u32>,
}

/// A step, with the position of the event that it comes from.
struct RecordedStep {
    event: u32,
    step: ProcessStep,
}

/// Makes the script for `gpu`. Each process gets the first settings that reproduce it: those of
/// the `variables`, or ones that a program may have chosen by a call.
pub fn script(
    events: &[Event],
    variables: &[String],
    gpu: u32,
) -> Result<(ReplayScript<CachingAllocator>, ScriptOrigin), Unusable> {
    let processes = events_by_process(events, gpu);
    let texts = variables.iter().map(String::as_str).chain(["", "expandable_segments:True"]);
    let (mut allocators, mut each_process) = (Vec::new(), Vec::new());
    let pids = processes.keys().copied().collect();
    for (process, positions) in (0..).zip(processes.into_values()) {
        let lasting = texts.clone().map(AllocatorSettings::parse).map(Candidate::lasting);
        let passing = std::iter::once_with(|| while_loading(events, &positions)).flatten();
        let Follower { writer: StepWriter { steps, .. }, candidate, .. } = (lasting.chain(passing))
            .find_map(|candidate| follow_by_the_best_ties(events, &positions, candidate))
            .ok_or(Unusable::NotReproduced)?;
        allocators.push(CachingAllocator::new(candidate.settings));
        each_process.push(steps.into_iter().map(move |(event, operation)| RecordedStep {
            event,
            step: ProcessStep { process, operation },
        }));
    }
    let in_order = each_process.into_iter().kmerge_by(|left, right| left.event < right.event);
    let (events, steps): (_, Vec<_>) = in_order.map(|it| (it.event, it.step)).unzip();
    if steps.iter().all(|step| step.tensor().is_none()) {
        return Err(Unusable::NoTensors);
    }
    Ok((ReplayScript { allocators, steps }, ScriptOrigin { pids, events }))
}

/// For each process's id, the positions of its events that bear on what it holds on `gpu`.
fn events_by_process(events: &[Event], gpu: u32) -> BTreeMap<u32, Vec<u32>> {
    let mut processes = BTreeMap::<u32, Vec<u32>>::new();
    for (position, event) in (0..).zip(events) {
        let is_relevant = match event.what {
            What::Made { .. } | What::Freed { .. } | What::Holds { .. } => {
                u32::from(event.gpu) == gpu
            }
            // A release has an address, and no GPU.
            What::Released { .. } => true,
            _ => false,
        };
        if is_relevant {
            processes.entry(event.pid).or_default().push(position);
        }
    }
    processes
}

impl Candidate {
    fn lasting(settings: AllocatorSettings) -> Self {
        Self { settings, splits_all_from: None }
    }
}

/// The settings of [`WHILE_LOADING`], for as long as they reproduce the process. No event shows when
/// they end. `None` if they never do, since any other lasting limit might fit as well.
fn while_loading(events: &[Event], positions: &[u32]) -> Option<Candidate> {
    let candidate = Candidate::lasting(AllocatorSettings::parse(WHILE_LOADING));
    let end = follow(events, positions, candidate, usize::MAX).err()?;
    Some(Candidate { splits_all_from: Some(end), ..candidate })
}

/// Follows a process by the rule for ties that puts the most tensors where they really were.
/// Nothing else in a recording shows which rule its PyTorch has.
fn follow_by_the_best_ties(
    events: &[Event],
    positions: &[u32],
    mut candidate: Candidate,
) -> Option<Follower> {
    let mut best: Option<Follower> = None;
    for ties in [Ties::LowerAddress, Ties::OlderSegment, Ties::OlderBlock] {
        let to_beat = best.as_ref().map_or(usize::MAX, |best| best.misplaced);
        candidate.settings.ties = ties;
        best = follow(events, positions, candidate, to_beat).ok().or(best);
    }
    best
}

/// Follows the process whose events are at `positions`. The error is the position at which the model
/// no longer reproduces it, or has misplaced as many tensors as `to_beat`.
fn follow(
    events: &[Event],
    positions: &[u32],
    candidate: Candidate,
    to_beat: usize,
) -> Result<Follower, u32> {
    if to_beat == 0 {
        return Err(0);
    }
    let own = |&position: &u32| (position, events[position as usize].what);
    let mut owners =
        owners::of_tensors(positions.iter().map(|position| own(position).1)).into_iter();
    let mut next_reserved = positions.iter().map(own).filter_map(reserved_after).peekable();
    let mut follower = Follower::new(candidate);
    for (position, what) in positions.iter().map(own) {
        while next_reserved.next_if(|&(at, _)| at < position).is_some() {}
        follower.writer.position = position;
        if candidate.splits_all_from == Some(position) {
            follower.writer.split_all();
        }
        let reserved = next_reserved.peek().map(|&(_, reserved)| reserved);
        follower.step(what, reserved, &mut owners).ok_or(position)?;
        if follower.misplaced >= to_beat {
            return Err(position);
        }
    }
    Ok(follower)
}

/// For a tensor's event, its position and what the allocator held after it.
fn reserved_after((position, what): (u32, What)) -> Option<(u32, u64)> {
    let (What::Made { reserved_mib, .. } | What::Freed { reserved_mib, .. }) = what else {
        return None;
    };
    Some((position, u64::from(reserved_mib) * MIB))
}

/// Feeds one process's events to the model, and has its script written.
struct Follower {
    candidate: Candidate,
    writer: StepWriter,
    /// How many tensors the model has put at another address than the real allocator did.
    misplaced: usize,
    /// All that the process holds.
    held: u64,
    /// What its real allocator last said that it holds.
    reserved: u64,
}

impl Follower {
    fn new(candidate: Candidate) -> Self {
        let writer = StepWriter::new(candidate.settings);
        Self { candidate, writer, misplaced: 0, held: 0, reserved: 0 }
    }

    /// Follows one event. `next_reserved` is what the allocator holds after the next tensor's
    /// event, which may be this one. `None` if the model then holds something else.
    fn step(
        &mut self,
        what: What,
        next_reserved: Option<u64>,
        owners: &mut impl Iterator<Item = PoolOwner>,
    ) -> Option<()> {
        match what {
            What::Holds { bytes: 0 } => {
                self.writer.exit();
                (self.held, self.reserved) = (0, 0);
            }
            What::Holds { bytes } => {
                if bytes >= LARGEST {
                    return None;
                }
                self.held = bytes;
                // The change may be the allocator's own, which it tells of only at its next tensor.
                let least = bytes.saturating_sub(self.reserved.max(next_reserved.unwrap_or(0)));
                self.writer.set_outside(least.max(self.writer.outside.min(bytes)));
            }
            What::Released { address } => self.release(address),
            What::Made { address, bytes, divisions, .. } => {
                if bytes >= LARGEST || address >= HIGHEST_ADDRESS {
                    return None;
                }
                self.settle(next_reserved?);
                let (size, owner) = (rounded(bytes, divisions), owners.next()?);
                let wish = Wish { size, owner, segment_address: address, is_optional: false };
                let placed = self.writer.make(address, wish)?;
                self.misplaced += usize::from(placed != address);
            }
            What::Freed { address, .. } => {
                self.settle(next_reserved?);
                self.writer.free(address)?;
            }
            _ => {}
        }
        let is_a_tensor = matches!(what, What::Made { .. } | What::Freed { .. });
        (!is_a_tensor || self.writer.model.reserved() == self.reserved).then_some(())
    }

    /// Takes in what the allocator really holds, which shows just what is outside it.
    fn settle(&mut self, reserved: u64) {
        self.reserved = reserved;
        self.writer.set_outside(self.held.saturating_sub(reserved));
    }

    /// Treats a release of cached memory as a call of `empty_cache`, which has no event of its own.
    fn release(&mut self, address: u64) {
        let Some(pool) = self.writer.model.block_at(address).map(|block| block.pool) else {
            return;
        };
        if pool.is_private() {
            self.writer.retire_pool(pool);
        }
        self.writer.empty_cache();
    }
}
