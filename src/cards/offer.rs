//! The memory that a run with no cap is offered, which need not be what the card really has.

use crate::io::size::Mib;
use std::fmt::{self, Display};

/// What a case's controls may use. No trial of the case is offered more.
///
/// A card's real size is `Card::total`, and only tells what the machine can hold. This reads as a
/// phrase, such as "with no cap".
#[derive(Clone, Copy)]
pub enum Offer {
    /// They are offered all that the card or the host has.
    Everything,
    /// `--max` makes the card look this large.
    Max(Mib),
    /// The workload takes its limit through a placeholder, which must have some value.
    MostOfWhatIsFree,
}

impl Offer {
    /// The offer for a case with this `max`, whose command `takes_its_limit` or not.
    pub fn new(max: Option<Mib>, takes_its_limit: bool) -> Self {
        match max {
            Some(max) => Self::Max(max),
            None if takes_its_limit => Self::MostOfWhatIsFree,
            None => Self::Everything,
        }
    }

    /// The cap that must be imposed on a control to make this offer, if any.
    pub fn cap(self) -> Option<Mib> {
        if let Self::Max(max) = self { Some(max) } else { None }
    }

    /// The size that is offered where there are really `real` MiB.
    pub fn size(self, real: Mib) -> Mib {
        self.cap().map_or(real, |cap| cap.min(real))
    }
}

impl Display for Offer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Everything => out.write_str("with no cap"),
            Self::Max(max) => write!(out, "under --max {max}MiB"),
            Self::MostOfWhatIsFree => out.write_str("with a limit of most of what is free"),
        }
    }
}
