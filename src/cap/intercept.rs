//! The `intercept` method. The preloaded library does the work: see `src/preload/`.

use super::{Abilities, CapMethod, CapSetup, Device, Method};
use crate::io::size::Mib;
use crate::system::gpu::Card;
use anyhow::Result;

pub const ABILITIES: Abilities = Abilities {
    name: "intercept",
    device: Device::Cuda,
    sees_allocations: true,
    sees_refusals: true,
    caps_whole_process: true,
    lets_the_driver_refuse: false,
    needs_the_library: true,
    can_share_the_card: true,
    can_cap_several_gpus: true,
    can_cap_copies_together: true,
    can_be_verified: true,
    can_use_host_memory: true,
    placeholders: &[],
};

/// The method, which has no state: it only tells the library each trial's cap.
pub struct Intercept;

impl CapMethod for Intercept {
    fn method(&self) -> Method {
        Method::Intercept
    }

    fn highest_cap(&self, card: Option<&Card>) -> Mib {
        card.map_or(0, |card| card.total)
    }

    fn impose(&mut self, cap: Option<Mib>) -> Result<CapSetup> {
        Ok(CapSetup { library_cap: cap, ..CapSetup::default() })
    }

    /// Checks nothing: the runner has already seen that the library entered every GPU process.
    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }
}
