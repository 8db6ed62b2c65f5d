//! The ways to impose a cap.

mod ballast;
mod intercept;

pub use ballast::{Ballast, busy, ensure_idle, managed_memory_refusal};

use crate::gpu::Card;
use crate::size::Mib;
use anyhow::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A preloaded library refuses allocations past the cap
    #[default]
    Intercept,
    /// minvram holds the rest of the card, so that the driver itself refuses
    Ballast,
}

/// What the runner and the preloaded library must do for a cap to hold.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// The cap that the library enforces. Without one it only observes.
    pub library_cap: Option<Mib>,
    /// The one GPU that the cap holds on, and that nobody else may use meanwhile.
    pub exclusive_gpu: Option<u32>,
}

pub trait CapMethod {
    fn method(&self) -> Method;

    /// The highest cap that this method can offer on `card`.
    fn reach(&self, card: &Card) -> Mib;

    /// Prepares for one trial. `None` is no cap.
    fn impose(&mut self, cap: Option<Mib>) -> Result<Terms>;

    /// Checks, once the trial's processes are gone, that the cap held throughout.
    fn confirm(&mut self) -> Result<()>;
}

impl Method {
    /// `card` matters only to a method that holds on one GPU.
    pub fn on(self, card: &Card) -> Result<Box<dyn CapMethod + '_>> {
        Ok(match self {
            Self::Intercept => Box::new(intercept::Intercept),
            Self::Ballast => Box::new(Ballast::new(card)?),
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Intercept => "intercept",
            Self::Ballast => "ballast",
        }
    }
}
