//! Looks for caps under the minimum that pass if the program gets over a refusal.
//!
//! No uncapped run shows that. Two kinds of tensor are likely to be done without: a cache that is
//! taken only if there is room, and a workspace, for which cuDNN has an algorithm that needs less.

use super::play::{Played, Player, play};
use super::room::Limited;
use super::script::{Allocator, Operation, ProcessStep, ReplayScript};
use crate::io::size::Mib;
use crate::search::Span;
use std::iter::successors;

/// How many spans under the minimum are looked at.
const MOST_SPANS: usize = 8;
/// How many spans a band of passing caps is followed down for.
const SPANS_OF_A_BAND: usize = 32;

/// The highest band of caps under `minimum` that pass if the program does without such a tensor.
/// The span just under `minimum` is left out, since the search runs that anyway.
pub fn doubt<A: Allocator>(
    script: &ReplayScript<A>,
    limited: Limited,
    minimum: Mib,
) -> Option<Span> {
    let next_down = |played: &Played| {
        let cap = played.span.from.checked_sub(1).filter(|&cap| cap > 0)?;
        Some(play(script, limited, cap))
    };
    let plays = successors(Some(play(script, limited, minimum)), next_down);
    plays.skip(2).take(MOST_SPANS).find_map(|played| passing_band(script, limited, &played))
}

/// The caps from the top of `failure`'s span down that pass if the program does without the tensor
/// that was refused there, and without any workspace. `None` if that tensor looks essential.
fn passing_band<A: Allocator>(
    script: &ReplayScript<A>,
    limited: Limited,
    failure: &Played,
) -> Option<Span> {
    let (steps, refused, top) = (&script.steps, failure.failed_at?, failure.span.to);
    if !is_long_lived(steps, refused) && !is_a_workspace(steps, refused) {
        return None;
    }
    let is_forgiven = |position| position == refused || is_a_workspace(steps, position);
    let passing_span = |cap| {
        let played = Player::new(script, limited, cap).play(steps.len(), is_forgiven);
        played.failed_at.is_none().then_some(played.span)
    };
    let spans = successors(passing_span(top), |above| passing_span(above.from.checked_sub(1)?));
    Some(Span { from: spans.take(SPANS_OF_A_BAND).last()?.from, to: top })
}

/// Whether the step at `position` makes a tensor that outlives most of the tensors after it, as a
/// cache does.
fn is_long_lived(steps: &[ProcessStep], position: usize) -> bool {
    let Some(freeing) = step_that_frees(steps[position]) else {
        return false;
    };
    let later = &steps[position + 1..];
    let life = later.iter().position(|&step| step == freeing);
    let (during, after) = later.split_at(life.unwrap_or(later.len()));
    let made = |steps: &[ProcessStep]| steps.iter().filter_map(ProcessStep::tensor).count();
    made(during) > made(after)
}

/// Whether the step at `position` makes a tensor that looks like a workspace: it comes straight
/// after another tensor, which would be the operation's output, and is freed at once.
fn is_a_workspace(steps: &[ProcessStep], position: usize) -> bool {
    let Some(freeing) = step_that_frees(steps[position]) else {
        return false;
    };
    let is_of_its_allocator = |step: &&ProcessStep| {
        step.process == freeing.process && !matches!(step.operation, Operation::Outside(_))
    };
    let before = steps[..position].iter().rfind(is_of_its_allocator);
    before.and_then(ProcessStep::tensor).is_some()
        && steps[position + 1..].iter().find(is_of_its_allocator) == Some(&freeing)
}

/// The step that would free the tensor that `making` makes. `None` if it makes none.
fn step_that_frees(making: ProcessStep) -> Option<ProcessStep> {
    Some(ProcessStep { operation: Operation::Free(making.tensor()?.slot), ..making })
}
