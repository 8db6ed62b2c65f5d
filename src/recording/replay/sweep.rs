//! Plays a script under every cap at which it could go differently.
//!
//! One play stands for its whole span, so the sweep goes from span to span.

use super::doubt::doubt;
use super::play::{HeadStart, Played, Player};
use super::room::Limited;
use super::script::{Allocator, Operation, ProcessStep, ReplayScript};
use crate::io::size::Mib;
use crate::ledger::MIB;
use crate::search::{Prediction, Span};
use std::thread;

/// How far an allocator that grows by pages can get past its own limit.
const PAST_A_LIMIT: u64 = 20 * MIB;

/// How many stretches of caps are played at once. It is the same on every machine, so that a budget
/// reaches as far on each.
const STRETCHES_AT_ONCE: Mib = 4;
/// The fewest MiB that one of those stretches covers.
const NARROWEST_STRETCH: Mib = 32;

/// How many steps a sweep may play in all, for a recording of so many `events`. It keeps the time
/// in proportion to the recording, and is the same on every machine.
pub fn steps_to_spend(events: usize) -> usize {
    35 * events.max(1_000_000)
}

/// Plays a script under rising caps, for as long as its budget of steps lasts.
struct BudgetedPlayer<'a, A> {
    head_start: HeadStart<'a, A>,
    budget: usize,
}

/// What one thread made of its stretch of caps.
struct PlayedStretch<'a, A> {
    /// The thread's own player, with what is left of its share of the budget.
    player: BudgetedPlayer<'a, A>,
    plays: Vec<Played>,
}

impl<'a, A: Allocator> BudgetedPlayer<'a, A> {
    /// Plays the steps before position `end`. `None` once the budget is spent.
    fn under(&mut self, cap: Mib, end: usize) -> Option<Played> {
        if self.budget == 0 {
            return None;
        }
        let mut player = self.head_start.under(cap);
        let start = player.position;
        let played = player.play(end, |_| false);
        self.budget = self.budget.saturating_sub(player.position - start + 1);
        Some(played)
    }

    /// Plays from span to span through the `width` caps from `from` on, or until the budget is
    /// spent. `end_under` gives the position at which a play under a cap may stop.
    fn stretch(
        mut self,
        from: Mib,
        width: Mib,
        end_under: &impl Fn(Mib) -> usize,
    ) -> PlayedStretch<'a, A> {
        let (mut plays, mut next) = (Vec::new(), Some(from));
        while let Some(cap) = next.filter(|&cap| cap - from < width)
            && let Some(played) = self.under(cap, end_under(cap))
        {
            next = played.span.to.checked_add(1);
            plays.push(Played { span: Span { from: cap, ..played.span }, ..played });
        }
        PlayedStretch { player: self, plays }
    }

    /// Plays several stretches of `width` caps from `start` on, each on a thread with its share of
    /// the budget. Returns the plays in the order of their caps. Where a share ran out, there is a
    /// gap.
    fn side_by_side(
        &mut self,
        start: Mib,
        width: Mib,
        end_under: &(impl Fn(Mib) -> usize + Sync),
    ) -> Vec<Played> {
        let share = self.budget.div_ceil(STRETCHES_AT_ONCE as usize);
        let stretch = |number: Mib| {
            let from = start.saturating_add(width.saturating_mul(number));
            Self { head_start: self.head_start.clone(), budget: share }
                .stretch(from, width, end_under)
        };
        let (first, others) = thread::scope(|scope| {
            // A stretch that gets no thread is only another gap.
            let start =
                |number| thread::Builder::new().spawn_scoped(scope, move || stretch(number));
            let others = Vec::from_iter((1..STRETCHES_AT_ONCE).flat_map(start));
            (stretch(0), Vec::from_iter(others.into_iter().flat_map(|thread| thread.join())))
        });
        self.head_start = first.player.head_start.clone();
        let mut all = Vec::new();
        for PlayedStretch { player, plays } in [first].into_iter().chain(others) {
            self.budget = self.budget.saturating_sub(share - player.budget);
            all.extend(plays);
        }
        all
    }

    /// The lowest span of caps that passes.
    fn first_pass(&mut self, script: &ReplayScript<A>, limited: Limited) -> Option<Span> {
        let mut cap = least_need(script, limited).max(1);
        loop {
            match self.under(cap, script.steps.len())? {
                Played { failed_at: None, span } => return Some(Span { from: cap, ..span }),
                Played { span, .. } => cap = span.to.checked_add(1)?,
            }
        }
    }
}

/// The lowest cap that passes, if `budget` lasts that far.
pub fn minimum<A: Allocator>(
    script: &ReplayScript<A>,
    limited: Limited,
    budget: usize,
) -> Option<Mib> {
    let mut plays = BudgetedPlayer { head_start: HeadStart::new(script, limited), budget };
    Some(plays.first_pass(script, limited)?.from)
}

/// Predicts the caps from the lowest up, for as long as `budget` lasts. `None` if none has passed
/// by then.
pub fn sweep<A: Allocator>(
    script: &ReplayScript<A>,
    limited: Limited,
    budget: usize,
) -> Option<Prediction> {
    let mut plays = BudgetedPlayer { head_start: HeadStart::new(script, limited), budget };
    let Span { from: minimum, to: mut known_to } = plays.first_pass(script, limited)?;
    let ceiling = tensors_fit_from(script, limited, minimum).unwrap_or(Mib::MAX);
    let (last_growth, mut windows) = (last_growth_outside(script), Vec::<Span>::new());
    // From the ceiling on, only memory outside the allocator can still be refused.
    let end_under = |cap| if cap < ceiling { script.steps.len() } else { last_growth };
    while known_to < Mib::MAX && plays.budget > 0 {
        // Spans grow wider with the distance from the minimum.
        let width = ((known_to - minimum) / STRETCHES_AT_ONCE).max(NARROWEST_STRETCH);
        for Played { failed_at, span } in plays.side_by_side(known_to + 1, width, &end_under) {
            // A play counts only if it goes on from the caps that are known, with no gap.
            let Some(cap) = known_to.checked_add(1).filter(|&cap| span.contains(cap)) else {
                continue;
            };
            if failed_at.is_some() {
                let adjoining = windows.pop_if(|window| window.to == known_to);
                windows.push(Span { from: adjoining.map_or(cap, |it| it.from), to: span.to });
            }
            known_to = span.to;
        }
    }
    // A window that the budget cut short has no known top.
    if let Some(window) = windows.pop_if(|window| window.to == known_to) {
        known_to = window.from - 1;
    }
    Some(Prediction { minimum, windows, known_to, doubt: doubt(script, limited, minimum) })
}

/// How many steps there are up to the last at which a process grows outside its allocator.
fn last_growth_outside<A>(script: &ReplayScript<A>) -> usize {
    let (mut outside, mut last) = (vec![0; script.allocators.len()], 0);
    for (count, &ProcessStep { process, operation }) in (1..).zip(&script.steps) {
        if let Operation::Outside(bytes) = operation
            && bytes > std::mem::replace(&mut outside[process as usize], bytes)
        {
            last = count;
        }
    }
    last
}

/// A cap from which no tensor is refused, if one is known. All plays from `minimum` up are alike
/// until `minimum`'s first refusal, so the allocator is asked there. With several processes there
/// is no such cap, since they cannot drop each other's cache.
fn tensors_fit_from<A: Allocator>(
    script: &ReplayScript<A>,
    limited: Limited,
    minimum: Mib,
) -> Option<Mib> {
    let alike = Player::new(script, limited, minimum).first_refusal()?;
    let (mut player, left) = (Player::new(script, limited, minimum), &script.steps[alike..]);
    player.play(alike, |_| false);
    let [allocator] = &player.allocators[..] else {
        return None;
    };
    let outside = script.steps.iter().filter_map(|step| match step.operation {
        Operation::Outside(bytes) if limited == Limited::WholeProcess => Some(bytes),
        _ => None,
    });
    Some(allocator.most_ever_needed(left)?.checked_add(outside.max().unwrap_or(0))?.div_ceil(MIB))
}

/// A lower bound on the minimum: under it, not even a perfect allocator could hold the live
/// tensors.
fn least_need<A>(script: &ReplayScript<A>, limited: Limited) -> Mib {
    /// What one process holds.
    #[derive(Clone, Default)]
    struct LiveMemory {
        /// Its tensors' sizes, by slot.
        sizes: Vec<u64>,
        /// The sum of the live ones.
        tensors: u64,
        outside: u64,
    }

    let mut all = vec![LiveMemory::default(); script.allocators.len()];
    let (mut total, mut most) = (0, 0);
    for &ProcessStep { process, operation } in &script.steps {
        let LiveMemory { sizes, tensors, outside } = &mut all[process as usize];
        total -= *tensors + *outside;
        match operation {
            Operation::Make(tensor) => {
                sizes.resize(sizes.len().max(tensor.slot as usize + 1), 0);
                let size = if tensor.is_optional { 0 } else { tensor.size };
                sizes[tensor.slot as usize] = size;
                *tensors += size;
            }
            Operation::Free(slot) => *tensors -= sizes[slot as usize],
            Operation::Outside(bytes) => *outside = bytes,
            Operation::Exit => (*tensors, *outside) = (0, 0),
            Operation::EmptyCache | Operation::RetirePool(_) | Operation::SplitAll => {}
        }
        total += *tensors + *outside;
        most = most.max(match limited {
            Limited::WholeProcess => total,
            Limited::Allocator => tensors.saturating_sub(PAST_A_LIMIT),
        });
    }
    most / MIB
}
