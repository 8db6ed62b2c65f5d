//! The memory that a run with no cap is offered, which need not be what the card really has.

use crate::io::size::Mib;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// What a case's controls may use. No trial of the case is offered more.
///
/// A card's real size is `Card::total`, and only tells what the machine can hold. An offer displays
/// as a phrase, such as "with no cap".
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Offer {
    /// They are offered all that the card or the host has.
    Everything,
    /// `--max` makes the card look this large.
    Max(Mib),
    /// The workload takes its limit through a placeholder, which must have some value.
    MostOfWhatIsFree,
    /// The card looks larger than it is, and host memory stands in for the rest.
    Beyond(LargerCard),
}

/// A card that looks larger than the room that there really is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LargerCard {
    /// The index of the GPU.
    pub gpu: u32,
    /// The size that the workload is told, and held to.
    pub size: Mib,
    /// The real room: what was free, within `--max`.
    pub room: Mib,
    /// The part of that room which is left for what cannot move to the host.
    pub kept_free: Mib,
    /// The least that a control needed which ran out of memory, although an earlier one had passed.
    pub outgrown: Option<Mib>,
}

impl Offer {
    /// See [`LargerCard::outgrown`].
    pub fn outgrown(self) -> Option<Mib> {
        self.larger_card()?.outgrown
    }

    /// The offer for a case with this `--max`. `takes_its_limit` says that its command has a
    /// placeholder for the limit.
    pub fn new(max: Option<Mib>, takes_its_limit: bool) -> Self {
        match max {
            Some(max) => Self::Max(max),
            None if takes_its_limit => Self::MostOfWhatIsFree,
            None => Self::Everything,
        }
    }

    /// The cap that must be imposed on a control to make this offer, if any.
    pub fn cap(self) -> Option<Mib> {
        match self {
            Self::Max(size) | Self::Beyond(LargerCard { size, .. }) => Some(size),
            Self::Everything | Self::MostOfWhatIsFree => None,
        }
    }

    /// The card that it pretends, if that is larger than the real one.
    pub fn larger_card(self) -> Option<LargerCard> {
        if let Self::Beyond(card) = self { Some(card) } else { None }
    }

    /// The size that is offered where there are really `real` MiB.
    pub fn size(self, real: Mib) -> Mib {
        match self {
            Self::Beyond(card) => card.size,
            _ => self.cap().map_or(real, |cap| cap.min(real)),
        }
    }
}

impl Display for Offer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Everything => out.write_str("with no cap"),
            Self::Max(max) => write!(out, "under --max {max}MiB"),
            Self::MostOfWhatIsFree => out.write_str("with a limit of most of what is free"),
            Self::Beyond(card) => write!(out, "with {} MiB on offer", card.size),
        }
    }
}
