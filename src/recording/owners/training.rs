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
        let last_pass = mark_backward_passes(&mut own, &facts);
        let end = closed_at.get(&pid).copied().unwrap_or(u32::MAX);
        mark_gradients(&mut own, &last_pass, end, was_cut_short);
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
) -> Vec<usize> {
    let call_in = |holding: &Holding| match facts[&holding.stack] {
        StackFacts { phase: Phase::StartsBackward(call), thread, .. } => Some((call, thread)),
        _ => None,
    };
    let only_call = own.iter().filter_map(|it| call_in(it)).all_equal_value().ok();
    let (mut call, mut pass) = (None, Vec::new());
    for position in 0..own.len() {
        let StackFacts { phase, thread, .. } = facts[&own[position].stack];
        let is_of_another_thread = call.is_some_and(|(_, caller)| caller != thread);
        match phase {
            Phase::Backward => pass.push(position),
            // A search stops taking the stacks of tiny tensors, so this may be the call's own.
            Phase::Unknown if own[position].stack == 0 => call = call.or(only_call),
            Phase::Unknown => {}
            Phase::Python if is_of_another_thread => {}
            Phase::Python | Phase::StartsBackward(_) => {
                let now = own[position].made_at;
                mark_gradients(own, &std::mem::take(&mut pass), now, false);
                call = call_in(own[position]);
            }
        }
        own[position].backward_call = call.map(|(call, _)| call);
    }
    pass
}

/// Marks the holdings of one backward `pass` that it left behind. `next` is the event by which the
/// pass is known to be over.
fn mark_gradients(own: &mut [&mut Holding], pass: &[usize], next: u32, was_cut_short: bool) {
    let Some(last_request) = pass.last().map(|&last| own[last].made_at) else {
        return;
    };
    let alive_at = |event: u32| {
        Vec::from_iter(
            pass.iter().copied().filter(|&it| own[it].lasts || own[it].freed_at >= event),
        )
    };
    // A program may drop its gradients before it next asks for memory, as with plain SGD. They are
    // then best known as what was alive when the pass made its last request.
    let (kept, at_the_end) = (alive_at(next), alive_at(last_request));
    let were_dropped = !was_cut_short && 2 * kept.len() < at_the_end.len();
    for position in if were_dropped { at_the_end } else { kept } {
        own[position].life.outlives_its_backward_pass = true;
    }
}
