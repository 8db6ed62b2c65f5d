//! The `fraction` method: a framework's own limit, set from outside. The library only observes.

use super::{Abilities, CapMethod, CapSetup, Device, FrameworkLimit, LIMIT_PLACEHOLDERS, Method};
use crate::io::exit::Failure;
use crate::io::size::{Mib, held_mib};
use crate::system::gpu::Card;
use anyhow::{Result, bail};

/// The least free memory that a control's stand-in limit leaves over.
const ROOM_FOR_A_CONTEXT: Mib = 1024;

pub const ABILITIES: Abilities = Abilities {
    name: "fraction",
    device: Device::Cuda,
    sees_allocations: false,
    sees_refusals: false,
    caps_whole_process: false,
    lets_the_driver_refuse: false,
    needs_the_library: true,
    can_share_the_card: true,
    can_cap_several_gpus: false,
    can_cap_copies_together: false,
    can_be_verified: false,
    placeholders: &LIMIT_PLACEHOLDERS,
};

/// The method, on the card whose size its fractions refer to.
pub struct Fraction<'a>(pub &'a Card);

impl CapMethod for Fraction<'_> {
    fn method(&self) -> Method {
        Method::Fraction
    }

    fn highest_cap(&self, _: Option<&Card>) -> Mib {
        self.0.total
    }

    fn impose(&mut self, cap: Option<Mib>) -> Result<CapSetup> {
        let card = self.0;
        let worth = match cap {
            Some(cap) if cap > card.total => {
                bail!(Failure::BadInput(format!(
                    "{cap} MiB is more than the card's {}: no fraction is worth that",
                    card.total
                )))
            }
            Some(cap) => cap,
            // A program that is told to take all that is free leaves no room for its context.
            None => {
                let free = card.total.saturating_sub(held_mib(card.used_bytes()?));
                free.saturating_sub((free / 10).max(ROOM_FOR_A_CONTEXT)).max(1)
            }
        };
        let limit =
            FrameworkLimit { fraction: card.fraction(worth), worth, is_a_stand_in: cap.is_none() };
        Ok(CapSetup { framework_limit: Some(limit), ..CapSetup::default() })
    }

    /// Checks nothing: only a search can tell whether the limit has an effect.
    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }
}
