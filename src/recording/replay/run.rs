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
#[derive(Clone)]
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

/// A script that is being played under one cap.
#[derive(Clone)]
pub struct Player<'a, A> {
    script: &'a Script<A>,
    /// How many steps it has taken.
    pub position: usize,
    pub allocators: Vec<A>,
    room: Room,
    /// What each process holds outside its allocator.
    pub outside: Vec<u64>,
    /// What they all hold together.
    pub total: u64,
}

impl<'a, A: Allocator> Player<'a, A> {
    pub fn new(script: &'a Script<A>, limited: Limited, cap: Mib) -> Self {
        let (allocators, room) = (script.allocators.clone(), Room::new(limited, cap));
        Self { script, position: 0, outside: vec![0; allocators.len()], allocators, room, total: 0 }
    }

    /// Plays on up to position `end`. If the tensor of a step that `is_forgiven` is
    /// refused, the program does without it.
    pub fn play(&mut self, end: usize, is_forgiven: impl Fn(usize) -> bool) -> Played {
        let failed_at = (self.position..end).find(|&at| !self.step() && !is_forgiven(at));
        Played { failed_at, span: self.room.span() }
    }

    /// Plays on until the cap refuses anything, and returns the position of that step.
    pub fn first_refusal(mut self) -> Option<usize> {
        (0..self.script.steps.len()).find(|_| !self.step() || self.room.span().to < Mib::MAX)
    }

    /// Takes the next step. `false` if it runs out of memory.
    pub fn step(&mut self) -> bool {
        let (process, step) = self.script.steps[self.position];
        self.position += 1;
        let (process, room) = (process as usize, &mut self.room);
        let (allocator, outside) = (&mut self.allocators[process], &mut self.outside[process]);
        room.others = self.total - allocator.reserved();
        let mut fits = true;
        match step {
            Step::Make(tensor) => fits = allocator.make(tensor, room),
            Step::Free(slot) => allocator.free(slot),
            Step::EmptyCache => allocator.empty_cache(),
            Step::RetirePool(pool) => allocator.retire_pool(pool),
            Step::Outside(bytes) => {
                room.others = room.others - std::mem::replace(outside, bytes) + bytes;
                fits = room.is_on_the_card(allocator.reserved());
            }
            Step::Exit => {
                room.others -= std::mem::take(outside);
                *allocator = self.script.allocators[process].clone();
            }
        }
        self.total = room.others + allocator.reserved();
        fits
    }
}

/// Starts players under rising caps. Up to its first refusal each would play just as with no cap,
/// so that part is played only once.
#[derive(Clone)]
pub struct HeadStart<'a, A> {
    uncapped: Player<'a, A>,
    /// One step further on, to see what that step takes.
    scout: Player<'a, A>,
}

impl<'a, A: Allocator> HeadStart<'a, A> {
    pub fn new(script: &'a Script<A>, limited: Limited) -> Self {
        let uncapped = Player::new(script, limited, Mib::MAX);
        let mut scout = uncapped.clone();
        scout.play(script.steps.len().min(1), |_| false);
        Self { uncapped, scout }
    }

    /// A player just before the first refusal under `cap`, which is no lower than any before it.
    pub fn under(&mut self, cap: Mib) -> Player<'a, A> {
        while self.scout.position < self.scout.script.steps.len()
            && self.scout.room.span().from <= cap
        {
            self.uncapped.step();
            self.scout.step();
        }
        let mut player = self.uncapped.clone();
        player.room.cap = cap.saturating_mul(MIB);
        player
    }
}

/// Plays all of `script` under `cap`, and forgives nothing.
pub fn play<A: Allocator>(script: &Script<A>, limited: Limited, cap: Mib) -> Played {
    Player::new(script, limited, cap).play(script.steps.len(), |_| false)
}
