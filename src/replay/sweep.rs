//! Plays a script under every cap at which it could go differently.
//!
//! One play stands for its whole span, so the sweep goes from span to span.

use super::doubt::doubt;
use super::run::{HeadStart, Limited, Played, Player};
use super::script::{Allocator, Script, Step};
use crate::io::size::Mib;
use crate::ledger::MIB;
use crate::search::{Prediction, Span};

/// How far an allocator that grows by pages can get past its own limit.
const PAST_A_LIMIT: u64 = 20 * MIB;

/// How many steps a sweep may play in all, for a recording of so many `events`. It keeps the time
/// in proportion to the recording, and is the same on every machine.
pub fn steps_to_spend(events: usize) -> usize {
    35 * events.max(1_000_000)
}

/// Predicts the caps from the lowest up, for as long as `budget` lasts. `None` if none has passed
/// by then.
pub fn sweep<A: Allocator>(
    script: &Script<A>,
    limited: Limited,
    mut budget: usize,
) -> Option<Prediction> {
    let (mut minimum, mut windows) = (None, Vec::<Span>::new());
    let mut known_to = least_need(script, limited).max(1) - 1;
    let (mut ceiling, last_growth) = (Mib::MAX, last_growth_outside(script));
    let mut head_start = HeadStart::new(script, limited);
    while known_to < Mib::MAX && budget > 0 {
        let cap = known_to + 1;
        // From the ceiling on, only memory outside the allocator can still be refused.
        let end = if cap < ceiling { script.steps.len() } else { last_growth };
        let mut player = head_start.under(cap);
        let start = player.position;
        let Played { failed_at, span } = player.play(end, |_| false);
        match (minimum, failed_at) {
            (None, None) => {
                minimum = Some(cap);
                ceiling = tensors_fit_from(script, limited, cap).unwrap_or(Mib::MAX);
            }
            (Some(_), Some(_)) => {
                let adjoining = windows.pop_if(|window| window.to == known_to);
                windows.push(Span { from: adjoining.map_or(cap, |it| it.from), to: span.to });
            }
            _ => {}
        }
        budget = budget.saturating_sub(player.position - start + 1);
        known_to = span.to;
    }
    // A window that the budget cut short has no known top.
    if let Some(window) = windows.pop_if(|window| window.to == known_to) {
        known_to = window.from - 1;
    }
    let minimum = minimum?;
    Some(Prediction { minimum, windows, known_to, doubt: doubt(script, limited, minimum) })
}

/// How many steps there are up to the last at which a process grows outside its allocator.
fn last_growth_outside<A>(script: &Script<A>) -> usize {
    let (mut outside, mut last) = (vec![0; script.allocators.len()], 0);
    for (count, &(process, step)) in (1..).zip(&script.steps) {
        if let Step::Outside(bytes) = step
            && bytes > std::mem::replace(&mut outside[process as usize], bytes)
        {
            last = count;
        }
    }
    last
}

/// A cap from which no tensor is refused, if one is known. It holds for caps from `minimum` on, under
/// which all plays are alike up to the first refusal. Several processes cannot drop each other's cache.
fn tensors_fit_from<A: Allocator>(
    script: &Script<A>,
    limited: Limited,
    minimum: Mib,
) -> Option<Mib> {
    let alike = Player::new(script, limited, minimum).first_refusal()?;
    let (mut player, left) = (Player::new(script, limited, minimum), &script.steps[alike..]);
    player.play(alike, |_| false);
    let [allocator] = &player.allocators[..] else {
        return None;
    };
    let outside = script.steps.iter().filter_map(|(_, step)| match *step {
        Step::Outside(bytes) if limited == Limited::WholeProcess => Some(bytes),
        _ => None,
    });
    Some(allocator.most_ever_needed(left)?.checked_add(outside.max().unwrap_or(0))?.div_ceil(MIB))
}

/// A cap under which no allocator could hold the live tensors.
fn least_need<A>(script: &Script<A>, limited: Limited) -> Mib {
    /// What one process holds.
    #[derive(Clone, Default)]
    struct Held {
        /// Its tensors' sizes, by slot.
        sizes: Vec<u64>,
        /// The sum of the live ones.
        tensors: u64,
        outside: u64,
    }

    let (mut all, mut total, mut most) = (vec![Held::default(); script.allocators.len()], 0, 0);
    for &(process, step) in &script.steps {
        let Held { sizes, tensors, outside } = &mut all[process as usize];
        total -= *tensors + *outside;
        match step {
            Step::Make(tensor) => {
                sizes.resize(sizes.len().max(tensor.slot as usize + 1), 0);
                sizes[tensor.slot as usize] = tensor.size;
                *tensors += tensor.size;
            }
            Step::Free(slot) => *tensors -= sizes[slot as usize],
            Step::Outside(bytes) => *outside = bytes,
            Step::Exit => (*tensors, *outside) = (0, 0),
            Step::EmptyCache | Step::RetirePool(_) => {}
        }
        total += *tensors + *outside;
        most = most.max(match limited {
            Limited::WholeProcess => total,
            Limited::Allocator => tensors.saturating_sub(PAST_A_LIMIT),
        });
    }
    most / MIB
}
