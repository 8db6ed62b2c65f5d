//! Plays a script under one cap.

use super::room::{Limited, Room};
use super::script::{Allocator, Operation, ProcessStep, ReplayScript};
use crate::io::size::Mib;
use crate::search::Span;

/// How a script went under one cap.
#[derive(Debug)]
pub struct Played {
    /// The position of the step at which it ran out of memory, if it did.
    pub failed_at: Option<usize>,
    /// The caps under which it would have gone just the same.
    pub span: Span,
}

/// A script that is being played under one cap.
#[derive(Clone)]
pub struct Player<'a, A> {
    script: &'a ReplayScript<A>,
    /// How many steps have been played.
    pub position: usize,
    pub allocators: Vec<A>,
    room: Room,
    /// What each process holds outside its allocator.
    pub outside: Vec<u64>,
    /// What all the processes hold together.
    pub total: u64,
}

impl<'a, A: Allocator> Player<'a, A> {
    pub fn new(script: &'a ReplayScript<A>, limited: Limited, cap: Mib) -> Self {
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
        let ProcessStep { process, operation } = self.script.steps[self.position];
        self.position += 1;
        let (process, room) = (process as usize, &mut self.room);
        let (allocator, outside) = (&mut self.allocators[process], &mut self.outside[process]);
        room.others = self.total - allocator.reserved();
        let mut fits = true;
        match operation {
            Operation::Make(tensor) => fits = allocator.make(tensor, room) || tensor.is_optional,
            Operation::Free(slot) => allocator.free(slot),
            Operation::EmptyCache => allocator.empty_cache(),
            Operation::SplitAll => allocator.split_all(),
            Operation::RetirePool(pool) => allocator.retire_pool(pool),
            Operation::Outside(bytes) => {
                room.others = room.others - std::mem::replace(outside, bytes) + bytes;
                fits = room.is_on_the_card(allocator.reserved());
            }
            Operation::Exit => {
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
    /// A player that is one step ahead of `uncapped`, to see what that step takes.
    scout: Player<'a, A>,
}

impl<'a, A: Allocator> HeadStart<'a, A> {
    pub fn new(script: &'a ReplayScript<A>, limited: Limited) -> Self {
        let uncapped = Player::new(script, limited, Mib::MAX);
        let mut scout = uncapped.clone();
        scout.play(script.steps.len().min(1), |_| false);
        Self { uncapped, scout }
    }

    /// A player just before the first refusal under `cap`. Each call's cap must be at least the
    /// last's.
    pub fn under(&mut self, cap: Mib) -> Player<'a, A> {
        while self.scout.position < self.scout.script.steps.len()
            && self.scout.room.span().from <= cap
        {
            self.uncapped.step();
            self.scout.step();
        }
        let mut player = self.uncapped.clone();
        player.room.set_cap(cap);
        player
    }
}

/// Plays all of `script` under `cap`, and forgives nothing.
pub fn play<A: Allocator>(script: &ReplayScript<A>, limited: Limited, cap: Mib) -> Played {
    Player::new(script, limited, cap).play(script.steps.len(), |_| false)
}
