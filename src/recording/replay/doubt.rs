//! Looks for caps under the minimum that pass if the program gets over a refusal.
//!
//! No uncapped run shows that. Two kinds of tensor are likely to be done without: a cache that is
//! taken only if there is room, and a workspace, for which cuDNN has an algorithm that needs less.

use super::run::{Limited, Played, Player, play};
use super::script::{Allocator, Script, Step};
use crate::io::size::Mib;
use crate::search::Span;
use std::iter::successors;

/// How many spans under the minimum are looked at.
const MOST_SPANS: usize = 8;
/// How many a band is followed down for.
const SPANS_OF_A_BAND: usize = 32;

/// The highest band of such caps. The span just under `minimum` is left out, since the search runs that.
pub fn doubt<A: Allocator>(script: &Script<A>, limited: Limited, minimum: Mib) -> Option<Span> {
    let next_down = |played: &Played| {
        let cap = played.span.from.checked_sub(1).filter(|&cap| cap > 0)?;
        Some(play(script, limited, cap))
    };
    let (steps, at_minimum) = (&script.steps, play(script, limited, minimum));
    let spans = successors(Some(at_minimum), next_down);
    spans.skip(2).take(MOST_SPANS).find_map(|Played { failed_at, span }| {
        let cache = failed_at.filter(|&position| lasts(steps, position));
        let is_forgiven = |position| cache == Some(position) || is_a_workspace(steps, position);
        failed_at.filter(|&position| is_forgiven(position))?;
        let passing_span = |cap| {
            let played = Player::new(script, limited, cap).play(steps.len(), is_forgiven);
            played.failed_at.is_none().then_some(played.span)
        };
        let band =
            successors(passing_span(span.to), |above| passing_span(above.from.checked_sub(1)?));
        Some(Span { from: band.take(SPANS_OF_A_BAND).last()?.from, to: span.to })
    })
}

/// Whether the step at `position` makes a tensor that outlives most of the tensors after it.
fn lasts(steps: &[(u32, Step)], position: usize) -> bool {
    let ((process, Step::Make(tensor)), later) = (steps[position], &steps[position + 1..]) else {
        return false;
    };
    let life = later.iter().position(|&step| step == (process, Step::Free(tensor.slot)));
    let (during, after) = later.split_at(life.unwrap_or(later.len()));
    let made =
        |steps: &[(u32, Step)]| steps.iter().filter(|it| matches!(it.1, Step::Make(_))).count();
    made(during) > made(after)
}

/// Whether the step at `position` makes a tensor that is freed at once, straight after another,
/// which is the output that it is for.
fn is_a_workspace(steps: &[(u32, Step)], position: usize) -> bool {
    let (process, Step::Make(tensor)) = steps[position] else {
        return false;
    };
    let is_its = |step: &&(u32, Step)| step.0 == process && !matches!(step.1, Step::Outside(_));
    matches!(steps[..position].iter().rfind(is_its), Some((_, Step::Make(_))))
        && steps[position + 1..].iter().find(is_its) == Some(&(process, Step::Free(tensor.slot)))
}
