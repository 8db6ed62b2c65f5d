//! Follows a run's training steps, to learn what no single stack shows: which line started each
//! backward pass, which tensors a pass left behind as gradients, and which one a loss was given.
//!
//! A backward pass runs on a thread with none of the program's frames. But `backward()` first makes
//! one tiny tensor on its caller's thread, and that tensor's stack has the line.

use super::holdings::{Holding, Use};
use super::roles::{LifeFacts, Role, is_in_a_backward_pass, starts_a_backward_pass};
use crate::ledger::{Event, MIB, StackId, What};
use crate::recording::{Language, Stacks};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::HashMap;

/// What a stack has to do with training.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It has no Python frames, and is no part of a backward pass.
    Unknown,
    /// It is a call of `backward()` or `grad()`, whose frames start at this stack.
    StartsBackward(StackId),
    Backward,
    /// It is any other Python code.
    Python,
}

/// What is worked out once for each stack.
#[derive(Clone, Copy)]
struct StackFacts<'a> {
    phase: Phase,
    role: Role,
    /// The file and function of its outermost Python frame, which tell one thread from another.
    thread: Option<(&'a str, &'a str)>,
}

/// Sets `life` and `backward_call` of `holdings`. `was_cut_short` says that the run failed, so that
/// its last backward pass may never have ended.
pub fn follow(holdings: &mut [Holding], stacks: &Stacks, events: &[Event], was_cut_short: bool) {
    let all_stacks = holdings.iter().map(|it| it.stack).unique();
    let facts: HashMap<_, _> = all_stacks.map(|it| (it, StackFacts::of(stacks, it))).collect();
    let closings = (0..).zip(events).filter(|(_, event)| event.what == What::Closing);
    let closed_at: HashMap<_, u32> = closings.map(|(at, event)| (event.pid, at)).collect();
    let owned = holdings.iter_mut().filter(|it| it.used_as != Use::Segment);
    for (pid, mut own) in owned.into_group_map_by(|it| it.pid) {
        mark_the_inputs_of_losses(&mut own, &facts);
        let mut gradients = Gradients::new(&own, &facts);
        let last_pass = mark_backward_passes(&mut own, &facts, &mut gradients);
        let end = closed_at.get(&pid).copied().unwrap_or(u32::MAX);
        gradients.mark(&mut own, &last_pass, end, was_cut_short);
    }
}

impl<'a> StackFacts<'a> {
    fn of(stacks: &'a Stacks, stack: StackId) -> Self {
        let frames = stacks.frames(stack);
        let outermost = frames.iter().rfind(|frame| frame.language == Language::Python);
        let phase = match frames.iter().position(starts_a_backward_pass) {
            _ if is_in_a_backward_pass(&frames) => Phase::Backward,
            Some(depth) => Phase::StartsBackward(stacks.without_innermost(stack, depth)),
            None if outermost.is_some() => Phase::Python,
            None => Phase::Unknown,
        };
        let thread = outermost.map(|frame| (frame.file, frame.function));
        Self { phase, role: Role::of(&frames, LifeFacts::default()), thread }
    }
}

/// Marks each large tensor that is directly followed by one of a loss, of its own size or, as when
/// the loss turns it into 32 bits, of twice that.
fn mark_the_inputs_of_losses(own: &mut [&mut Holding], facts: &HashMap<StackId, StackFacts>) {
    let large = own.iter().positions(|it| it.bytes >= MIB && facts[&it.stack].role != Role::Cuda);
    for (input, next) in large.collect_vec().into_iter().tuple_windows() {
        let (bytes, loss) = (own[input].bytes, &own[next]);
        let StackFacts { role, phase, .. } = facts[&loss.stack];
        // A classifier's loss makes a tensor of the logits' size; the slack is for rounding.
        let is_alike = [bytes, 2 * bytes].iter().any(|it| it.abs_diff(loss.bytes) <= it / 50);
        let is_alive = own[input].freed_at > loss.made_at;
        own[input].life.feeds_a_loss =
            role == Role::Logits && phase == Phase::Python && is_alike && is_alive;
    }
}

/// Gives each holding the call of `backward()` that is under way, and marks the gradients of each
/// pass that has ended. Returns the positions of what a pass made that nothing came after.
fn mark_backward_passes(
    own: &mut [&mut Holding],
    facts: &HashMap<StackId, StackFacts>,
    gradients: &mut Gradients,
) -> Vec<usize> {
    let call_in = |holding: &Holding| match facts[&holding.stack] {
        StackFacts { phase: Phase::StartsBackward(call), thread, .. } => Some((call, thread)),
        _ => None,
    };
    let only_call = own.iter().filter_map(|it| call_in(it)).all_equal_value().ok();
    let (mut call, mut pass) = (None, Vec::new());
    for position in 0..own.len() {
        let StackFacts { phase, thread, role } = facts[&own[position].stack];
        let is_of_another_thread = call.is_some_and(|(_, caller)| caller != thread);
        match phase {
            Phase::Backward if role == Role::Cuda => {}
            Phase::Backward => pass.push(position),
            // A search stops taking the stacks of tiny tensors, so this may be the call's own.
            Phase::Unknown if own[position].stack == 0 => call = call.or(only_call),
            Phase::Unknown => {}
            Phase::Python if is_of_another_thread => {}
            Phase::Python | Phase::StartsBackward(_) => {
                let now = own[position].made_at;
                gradients.mark(own, &std::mem::take(&mut pass), now, false);
                call = call_in(own[position]);
            }
        }
        own[position].backward_call = call.map(|(call, _)| call);
    }
    pass
}

/// Picks out the gradients of weights, pass by pass, in one process.
struct Gradients {
    /// How many tensors of each size are weights, or could be.
    weights: HashMap<u64, usize>,
    /// The positions of the gradients of earlier passes that may still be alive.
    earlier: Vec<usize>,
}

impl Gradients {
    fn new(own: &[&mut Holding], facts: &HashMap<StackId, StackFacts>) -> Self {
        let may_be_a_weight = |it: &&&mut Holding| match facts[&it.stack].role {
            Role::Other => it.lasts,
            role => role == Role::Weights,
        };
        Self {
            weights: own.iter().filter(may_be_a_weight).counts_by(|it| it.bytes),
            earlier: Vec::new(),
        }
    }

    /// Marks the holdings of one backward `pass` that it left behind. `next` is the event by which
    /// the pass is known to be over.
    fn mark(&mut self, own: &mut [&mut Holding], pass: &[usize], next: u32, was_cut_short: bool) {
        let Some(last_request) = pass.last().map(|&last| own[last].made_at) else {
            return;
        };
        let alive_at = |event: u32| {
            let is_alive = |&it: &usize| own[it].lasts || own[it].freed_at >= event;
            pass.iter().copied().filter(is_alive).collect_vec()
        };
        let (mut kept, at_the_end) = (alive_at(next), alive_at(last_request));
        self.earlier.retain(|&it| own[it].freed_at > last_request);
        // A program may drop its gradients before it next asks for memory, as with plain SGD.
        if !was_cut_short && 2 * kept.len() < at_the_end.len() {
            kept = self.one_for_each_weight(own, at_the_end);
        }
        kept.iter().for_each(|&it| own[it].life.outlives_its_backward_pass = true);
        self.earlier.extend(kept);
    }

    /// Those of the `candidates` that have the size of a weight with no gradient yet. Where there
    /// are too many of a size, those that were freed last are taken.
    fn one_for_each_weight(&self, own: &[&mut Holding], candidates: Vec<usize>) -> Vec<usize> {
        let mut taken = self.earlier.iter().counts_by(|&it| own[it].bytes);
        let has_a_weight = |&it: &usize| {
            let taken = taken.entry(own[it].bytes).or_default();
            *taken += 1;
            self.weights.get(&own[it].bytes).is_some_and(|weights| *taken <= *weights)
        };
        let latest_first = candidates.into_iter().sorted_by_key(|&it| Reverse(own[it].freed_at));
        latest_first.filter(has_a_weight).collect()
    }
}
