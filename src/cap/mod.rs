//! The ways to impose a cap.

mod ballast;
mod fraction;
pub mod heap;
mod intercept;

pub use ballast::{Ballast, IDLE_ALLOWANCE, busy, ensure_idle, managed_memory_refusal};
pub use fraction::FrameworkLimit;

use crate::io::size::Mib;
use crate::system::gpu::Card;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A preloaded library refuses allocations past the cap
    #[default]
    Intercept,
    /// minvram holds the rest of the card, so that the driver itself refuses
    Ballast,
    /// A framework's own limit is set: PyTorch's, JAX's, CuPy's, or one that takes {fraction}
    Fraction,
    /// A built-in model on the CPU counts its own host memory
    Heap,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    #[default]
    Cuda,
    Cpu,
}

/// What the runner and the preloaded library must do for a cap to hold.
#[derive(Clone, Default)]
pub struct Terms {
    /// The cap that the library, or the counting allocator, enforces. Without one it only observes.
    pub library_cap: Option<Mib>,
    /// In place of that, on the GPUs with these indexes.
    pub gpu_caps: BTreeMap<u32, Mib>,
    pub framework_limit: Option<FrameworkLimit>,
    /// The one GPU that the cap holds on, and that nobody else may use meanwhile.
    pub exclusive_gpu: Option<u32>,
}

pub trait CapMethod {
    fn method(&self) -> Method;

    /// The highest cap that this method can offer on `card`, or on the host.
    fn reach(&self, card: Option<&Card>) -> Mib;

    /// Prepares for one trial. `None` is no cap.
    fn impose(&mut self, cap: Option<Mib>) -> Result<Terms>;

    /// Checks, once the trial's processes are gone, that the cap held throughout.
    fn confirm(&mut self) -> Result<()>;
}

impl Method {
    /// `card` matters only to a method that holds on one GPU.
    pub fn on(self, card: Option<&Card>) -> Result<Box<dyn CapMethod + '_>> {
        Ok(match self {
            Self::Intercept => Box::new(intercept::Intercept),
            Self::Ballast => Box::new(Ballast::new(card.context("ballast needs a GPU")?)?),
            Self::Fraction => Box::new(fraction::Fraction(card.context("a fraction needs a GPU")?)),
            Self::Heap => Box::new(heap::Heap::new()?),
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Intercept => "intercept",
            Self::Ballast => "ballast",
            Self::Fraction => "fraction",
            Self::Heap => "heap",
        }
    }

    /// Whether minvram decides each request itself.
    pub fn sees_allocations(self) -> bool {
        matches!(self, Self::Intercept | Self::Heap)
    }

    pub fn can_share_the_card(self) -> bool {
        self != Self::Ballast
    }

    pub fn device(self) -> Device {
        if self == Self::Heap { Device::Cpu } else { Device::Cuda }
    }
}

impl Device {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Cpu => "cpu",
        }
    }
}
