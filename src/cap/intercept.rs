//! The `intercept` method. The preloaded library does the work: see `src/preload/`.

use super::{CapMethod, Method, Terms};
use crate::io::size::Mib;
use crate::system::gpu::Card;
use anyhow::Result;

pub struct Intercept;

impl CapMethod for Intercept {
    fn method(&self) -> Method {
        Method::Intercept
    }

    fn reach(&self, card: Option<&Card>) -> Mib {
        card.map_or(0, |card| card.total)
    }

    fn impose(&mut self, cap: Option<Mib>) -> Result<Terms> {
        Ok(Terms { library_cap: cap, ..Terms::default() })
    }

    /// The runner has already checked that the library entered every process on the GPU.
    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }
}
