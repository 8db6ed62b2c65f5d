//! Decides what to offer a workload whose control has run out of memory, or why nothing will do.
//!
//! The workload is never simply told that the card is huge, since some programs take a share of
//! whatever they see. The offer doubles after each control that runs out, until one passes.

use crate::cards::LargerCard;
use crate::io::size::Mib;
use crate::scenario::Options;
use crate::trial::{Evidence, StandIn};
use std::fmt::{self, Display};

/// The room on the card that is kept at first for contexts, kernels, stacks, graphs and arrays.
const FIRST_KEPT_FREE: Mib = 1024;
/// Two requests are the same share of their cards if the shares differ by less than this part.
const SAME_SHARE: f64 = 0.1;

/// What the machine really has for a case.
#[derive(Clone, Copy)]
pub struct RealRoom {
    pub gpu: u32,
    /// What is free on the card, within `--max`.
    pub card: Mib,
    /// The host memory that may be pinned.
    pub host: Mib,
}

/// Why a workload cannot be offered more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeadEnd {
    TurnedOff,
    OtherMethod,
    /// Its speed is a part of a pass.
    Timed,
    SeveralGpus,
    /// The host has only so much to give, and `is_chosen` says that `--host-memory` set that.
    TooLittle {
        host: Mib,
        is_chosen: bool,
    },
    /// The driver gave this status when it was asked for host memory.
    NotAllowed(u64),
    /// What cannot move to the host needs more than the card's room.
    CannotMove,
    TakesAShare,
}

/// Fails if `options` rule out host memory, whatever the workload does.
pub fn require_it_is_allowed(options: &Options) -> Result<(), DeadEnd> {
    if !options.method.abilities().can_use_host_memory {
        Err(DeadEnd::OtherMethod)
    } else if options.host_memory == Some(0) {
        Err(DeadEnd::TurnedOff)
    } else if options.max_slowdown.is_some() || !options.require.is_empty() {
        Err(DeadEnd::Timed)
    } else {
        Ok(())
    }
}

impl RealRoom {
    /// The largest card that can be offered.
    pub fn most(self) -> Mib {
        self.card + self.host
    }

    /// A card of the `wanted` size, or the largest that there is room for.
    pub fn as_a_card_of(self, wanted: Mib) -> LargerCard {
        let (size, kept_free) = (wanted.min(self.most()), FIRST_KEPT_FREE.min(self.card));
        LargerCard { gpu: self.gpu, size, room: self.card, kept_free, outgrown: None }
    }

    pub fn too_little(self, options: &Options) -> DeadEnd {
        DeadEnd::TooLittle { host: self.host, is_chosen: options.host_memory == Some(self.host) }
    }
}

/// A control that ran out of memory.
pub struct ShortControl {
    pub evidence: Evidence,
    /// The size of the card that it saw.
    pub size: Mib,
    /// The larger card that it was offered, if it was.
    pub offered: Option<LargerCard>,
}

impl ShortControl {
    fn stand_in(&self) -> StandIn {
        self.evidence.usages.iter().find_map(|usage| usage.stand_in).unwrap_or_default()
    }

    /// Whether something that cannot move found no room on the card, or took it past `--max`.
    pub fn has_overfilled_the_card(&self, options: &Options) -> bool {
        let StandIn { on_the_card, was_used_up, driver_error, .. } = self.stand_in();
        let was_refused = self.evidence.counts.driver_refusals > 0;
        self.offered.is_some()
            && (options.max.is_some_and(|max| on_the_card > max)
                || (was_refused && !was_used_up && driver_error.is_none()))
    }

    /// The least that the workload is now known to need, with `room` on the real card.
    pub fn least_need(&self, room: Mib) -> Option<Mib> {
        let counts = &self.evidence.counts;
        let too_little = if counts.driver_refusals == 0 { self.size } else { room };
        self.evidence.died_of_memory().then(|| too_little.max(counts.last_unmet))
    }

    /// Whether it got no further than the `earlier` control, and only asked for the same share of more.
    fn takes_a_share_like(&self, earlier: &Self) -> bool {
        let share = |it: &Self| it.evidence.counts.largest_request as f64 / it.size as f64;
        let (now, before) = (&self.evidence.counts, &earlier.evidence.counts);
        (now.was_told_the_cap || now.read_free_size)
            && now.largest_request > before.largest_request
            && (share(self) / share(earlier) - 1.0).abs() < SAME_SHARE
            && (now.requests, now.launches) == (before.requests, before.launches)
    }
}

/// The card to offer after the `last` control, and any `earlier` one, ran out of memory.
pub fn next_offer(
    options: &Options,
    last: &ShortControl,
    earlier: Option<&ShortControl>,
    room: RealRoom,
) -> Result<LargerCard, DeadEnd> {
    require_it_is_allowed(options)?;
    let (ShortControl { evidence, size, offered }, stand_in) = (last, last.stand_in());
    let unmovable = evidence.fullest().parts.map_or(0, |parts| parts.context + parts.implicit);
    if evidence.usages.len() > 1 {
        return Err(DeadEnd::SeveralGpus);
    } else if evidence.usages.is_empty() || unmovable > room.card {
        return Err(DeadEnd::CannotMove);
    } else if let Some(status) = stand_in.driver_error {
        return Err(DeadEnd::NotAllowed(status));
    } else if earlier.is_some_and(|earlier| last.takes_a_share_like(earlier)) {
        return Err(DeadEnd::TakesAShare);
    }
    if let Some(card) = offered.filter(|_| last.has_overfilled_the_card(options)) {
        let kept_free = (2 * card.kept_free).min(card.room);
        let is_more = kept_free > card.kept_free;
        return is_more.then_some(LargerCard { kept_free, ..card }).ok_or(DeadEnd::CannotMove);
    }
    let has_had_it_all = offered.map_or(room.card, |card| card.size) >= room.most();
    if stand_in.was_used_up || has_had_it_all || evidence.counts.last_unmet > room.most() {
        return Err(room.too_little(options));
    }
    // One request may by itself be larger than twice the card.
    let reached = evidence.fullest().peak + evidence.counts.last_unmet;
    let last_size = if offered.is_some() { *size } else { room.card };
    let card = room.as_a_card_of((2 * last_size).max(reached + reached / 4));
    let kept_free = offered.map_or(0, |card| card.kept_free).max(card.kept_free);
    Ok(LargerCard { kept_free, ..card })
}

/// It reads as a sentence with no full stop.
impl Display for DeadEnd {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Host memory cannot stand in for the rest: ")?;
        match self {
            Self::TurnedOff => out.write_str("--host-memory is 0MiB"),
            Self::OtherMethod => out.write_str("that takes the intercept method"),
            Self::Timed => out.write_str(
                "it is slower, so --require and --max-slowdown could not be judged. Leave them out",
            ),
            Self::SeveralGpus => {
                out.write_str("the workload uses several GPUs. Confine it to one with --gpu")
            }
            Self::TooLittle { host, is_chosen: true } => {
                write!(out, "the {host} MiB of --host-memory are not enough")
            }
            Self::TooLittle { host, .. } => {
                write!(out, "the host can spare {host} MiB, which is not enough")
            }
            Self::NotAllowed(status) => write!(
                out,
                "the driver would not give it (CUDA error {status}). The driver may be too old, or \
                 a container may limit pinned memory"
            ),
            Self::CannotMove => out.write_str(
                "the card has no room for what must stay on it: contexts, kernels, graphs, arrays, \
                 managed memory, and blocks of up to 1 MiB",
            ),
            Self::TakesAShare => out.write_str(
                "the workload takes a share of whatever it sees, and got no further with more. Give \
                 it a fixed size",
            ),
        }
    }
}
