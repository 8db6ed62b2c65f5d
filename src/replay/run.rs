//! Plays a script under one cap.

use super::script::{Allocator, Script, Step};
use crate::io::size::Mib;
use crate::ledger::MIB;
use crate::search::Span;

/// What a cap limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limited {
    /// All that the processes hold of the card together.
    WholeProcess,
    /// What each process's allocator holds, as a framework's own fraction does.
    Allocator,
}

/// Answers an allocator that wants to grow, and notes the levels that it was asked about.
pub struct Room {
    limited: Limited,
    cap: u64,
    /// What the card holds apart from the allocator that is asking.
    others: u64,
    highest_allowed: u64,
    lowest_denied: u64,
}

/// How a script went under one cap.
#[derive(Debug)]
pub struct Played {
    /// The position of the step at which it ran out of memory, if it did.
    pub failed_at: Option<usize>,
    /// The caps under which it would have gone just the same.
    pub span: Span,
}

impl Room {
    pub fn new(limited: Limited, cap: Mib) -> Self {
        let cap = cap.saturating_mul(MIB);
        Self { limited, cap, others: 0, highest_allowed: 0, lowest_denied: u64::MAX }
    }

    /// Whether the driver would let the allocator hold `reserved` in all.
    pub fn is_on_the_card(&mut self, reserved: u64) -> bool {
        self.limited != Limited::WholeProcess || self.allows(self.others + reserved)
    }

    /// Whether the framework's own limit would.
    pub fn is_within_its_limit(&mut self, reserved: u64) -> bool {
        self.limited != Limited::Allocator || self.allows(reserved)
    }

    fn allows(&mut self, level: u64) -> bool {
        match level <= self.cap {
            true => self.highest_allowed = self.highest_allowed.max(level),
            false => self.lowest_denied = self.lowest_denied.min(level),
        }
        level <= self.cap
    }

    fn span(&self) -> Span {
        let to = match self.lowest_denied {
            u64::MAX => Mib::MAX,
            level => level.div_ceil(MIB) - 1,
        };
        Span { from: self.highest_allowed.div_ceil(MIB), to }
    }
}

/// Plays `script` under `cap`. The program does without the tensor of the step at `forgiven`, if
/// that is refused.
pub fn play<A: Allocator>(
    script: &Script<A>,
    limited: Limited,
    cap: Mib,
    forgiven: Option<usize>,
) -> Played {
    let (mut allocators, mut room) = (script.allocators.clone(), Room::new(limited, cap));
    let (mut outside, mut total) = (vec![0; allocators.len()], 0);
    let failed_at = script.steps.iter().enumerate().position(|(position, &(process, step))| {
        let process = process as usize;
        let allocator = &mut allocators[process];
        room.others = total - allocator.reserved();
        let mut fits = true;
        match step {
            Step::Make(tensor) => {
                fits = allocator.make(tensor, &mut room) || forgiven == Some(position);
            }
            Step::Free(slot) => allocator.free(slot),
            Step::EmptyCache => allocator.empty_cache(),
            Step::RetirePool(pool) => allocator.retire_pool(pool),
            Step::Outside(bytes) => {
                room.others = room.others - std::mem::replace(&mut outside[process], bytes) + bytes;
                fits = room.is_on_the_card(allocator.reserved());
            }
            Step::Exit => {
                room.others -= std::mem::take(&mut outside[process]);
                *allocator = script.allocators[process].clone();
            }
        }
        total = room.others + allocator.reserved();
        !fits
    });
    Played { failed_at, span: room.span() }
}
