//! Finds the moment that sets a script's minimum, and what each process holds then.

use super::play::{Player, play};
use super::room::Limited;
use super::script::{Allocator, Operation, ReplayScript, ScriptOrigin};
use crate::io::size::Mib;
use crate::ledger::{Event, MIB, What};
use std::collections::BTreeMap;

/// One moment of a recorded run.
pub struct Moment {
    /// How many of the run's events have happened.
    pub events: usize,
    /// What each process holds, by its id.
    pub held: BTreeMap<u32, Held>,
}

/// What one process holds, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Held {
    /// What its caching allocator has taken, for tensors or as cache.
    pub reserved: u64,
    /// The part of that which is kept for CUDA graphs. Only a replay shows it.
    pub for_graphs: u64,
    /// What it holds apart from that, such as its context.
    pub outside: u64,
}

/// The moment at which a cap just under `minimum` runs out of memory, with what each process holds
/// at that moment under `minimum` itself.
pub fn tightest<A: Allocator>(
    script: &ReplayScript<A>,
    origin: &ScriptOrigin,
    events: &[Event],
    minimum: Mib,
) -> Moment {
    let step = play(script, Limited::WholeProcess, minimum - 1).failed_at.unwrap_or(0);
    let mut player = Player::new(script, Limited::WholeProcess, minimum);
    player.play(step + 1, |_| false);
    let each = player.allocators.iter().zip(player.outside);
    let mut held = Vec::from_iter(each.map(|(it, outside)| Held {
        reserved: it.reserved(),
        for_graphs: it.kept_for_graphs(),
        outside,
    }));
    // There may be room to spare here, because the cache happens to lie better. Any lower cap loses
    // that room to split blocks, so it counts as cache.
    let spare = (minimum * MIB).saturating_sub(player.total);
    held[script.steps[step].process as usize].reserved += spare;

    let at = origin.events[step] as usize;
    // Growth outside the allocator may be noticed only at a tensor's event, and comes before it.
    let is_before_its_event = matches!(script.steps[step].operation, Operation::Outside(_))
        && !matches!(events[at].what, What::Holds { .. });
    Moment {
        events: if is_before_its_event { at } else { past_its_block(events, at) },
        held: origin.pids.iter().copied().zip(held).collect(),
    }
}

/// The number of events up to the one at `position`, and the block that caused it, if one did: a
/// process records what it holds, and then the block that it has just taken.
fn past_its_block(events: &[Event], position: usize) -> usize {
    let Event { pid, what, .. } = events[position];
    let next = (position..).zip(&events[position..]).skip(1).find(|(_, later)| later.pid == pid);
    match (what, next) {
        (What::Holds { .. }, Some((at, Event { what: What::Took { .. }, .. }))) => at + 1,
        _ => position + 1,
    }
}
