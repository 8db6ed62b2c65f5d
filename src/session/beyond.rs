//! Runs a control, and again with host memory behind the card for as long as it runs out.

use super::executor::{Executor, TrialSpec};
use super::prepared::spare_host_memory;
use crate::cards::{LargerCard, Offer};
use crate::io::exit::Status;
use crate::io::size::{Mib, held_mib};
use crate::io::words::or_empty;
use crate::judge::beyond::{self, DeadEnd, RealRoom, ShortControl};
use crate::judge::{JudgedTrial, controls};
use crate::system::gpu::Card;
use crate::trial::Evidence;
use anyhow::{Result, bail};

/// Runs the control `spec`, and returns its last try. If that had host memory and passed, the case's
/// later trials are offered the same.
pub fn run_control(executor: &mut Executor, spec: TrialSpec) -> Result<JudgedTrial> {
    let (options, first_offer) = (executor.options(), executor.offer());
    let (mut earlier, mut least_need) = (None, None);
    let has_fitted = executor.last_control.as_ref().is_some_and(Evidence::has_succeeded);
    loop {
        let mut trial = executor.run_alone(spec.clone())?;
        let (offer, cards) = (executor.offer(), &executor.prepared().machine.cards);
        let Some(card) = executor.card().or(cards.first()) else {
            return Ok(trial);
        };
        let (size, offered) = (offer.size(card.total), offer.larger_card());
        let last = ShortControl { evidence: trial.evidence.clone(), size, offered };
        let fault = controls::fault_of(&trial, options, offer).map(|(status, _)| status);
        let has_run_out = fault == Some(Status::DoesNotFit);
        let is_over_max =
            fault.is_none() && options.max.is_some() && last.has_overfilled_the_card(options);
        if !has_run_out && !is_over_max {
            if fault.is_some() && earlier.is_some() {
                let cause = "It failed in another way once host memory stood in for the rest";
                trial.dead_end = Some((offer, format!("{}{cause}.", at_least(least_need))));
                executor.set_offer(first_offer);
            }
            return Ok(trial);
        }

        let room = real_room(executor, card)?;
        least_need = least_need.max(last.least_need(room.card));
        match beyond::next_offer(options, &last, earlier.as_ref(), room) {
            Ok(larger) => {
                // The next try may need less by chance, so what this one needed must not be lost.
                let varies = has_fitted && !last.evidence.had_neighbour;
                let outgrown = least_need.filter(|_| varies).max(offer.outgrown());
                announce_and_offer(executor, LargerCard { outgrown, ..larger }, &last);
            }
            Err(dead_end) => {
                executor.set_offer(first_offer);
                let least_need = least_need.filter(|_| dead_end != DeadEnd::TakesAShare);
                executor.least_need = least_need;
                let words = format!("{}{dead_end}.", at_least(least_need));
                if is_over_max {
                    bail!(Status::DoesNotFit.because(format!("it went past --max. {words}")));
                }
                trial.dead_end = Some((offer, words));
                return Ok(trial);
            }
        }
        earlier = Some(last);
    }
}

/// Offers a card on which trials can run under `cap`, if the real one is smaller. Controls get twice
/// that, so that they show what the cap changes. Returns whether there is room for such trials.
pub fn offer_if_there_is_room(executor: &mut Executor, cap: Mib) -> Result<bool> {
    let card = executor.prepared().machine.cards.first();
    let Some(card) = card.filter(|card| executor.offer().size(card.total) < cap) else {
        return Ok(true);
    };
    let larger = real_room(executor, card)?.as_a_card_of(2 * cap);
    if larger.size >= cap {
        executor.note(format!(
            "the card has room for {} MiB, so host memory stands in for the rest, which is slower",
            larger.room
        ));
        executor.set_offer(Offer::Beyond(larger));
    }
    Ok(larger.size >= cap)
}

/// What `card` and the host have for the case now, while none of its trials runs.
fn real_room(executor: &Executor, card: &Card) -> Result<RealRoom> {
    let free = card.total.saturating_sub(held_mib(card.used_bytes()?));
    let (on_the_card, options) = (executor.prepared().offer.size(free), executor.options());
    Ok(RealRoom { gpu: card.index, card: on_the_card, host: spare_host_memory(options) })
}

fn announce_and_offer(executor: &mut Executor, larger: LargerCard, last: &ShortControl) {
    executor.note(match last.offered {
        None => format!(
            "it ran out of memory with {} MiB, so it now gets {}, with host memory behind the rest. \
             That is slower; --host-memory 0MiB turns it off",
            larger.room, larger.size
        ),
        Some(card) if card.size < larger.size => {
            format!("it ran out of memory with {} MiB too, so it now gets {}", card.size, larger.size)
        }
        Some(_) => format!(
            "what cannot move to the host needs more of the card, so {} MiB now stay free for that",
            larger.kept_free
        ),
    });
    executor.set_offer(Offer::Beyond(larger));
}

/// The sentence for a known least need, with a space after it.
fn at_least(mib: Option<Mib>) -> String {
    or_empty(mib.map(|mib| format!("It needs at least {mib} MiB. ")))
}
