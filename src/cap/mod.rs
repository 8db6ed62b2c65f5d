//! The methods: ways to hold a workload to a cap.
//!
//! Each has a name in `method.rs`, and one file with its [`Abilities`] and its [`CapMethod`]
//! (`setup.rs`). This file joins the two. Code outside this folder asks a method what it can do, and
//! never which one it is.
//!
//! | file | who refuses memory past the cap |
//! | --- | --- |
//! | `intercept.rs` | the preloaded library |
//! | `ballast.rs` | the real driver, because minvram holds the rest of the card |
//! | `fraction.rs` | the workload's framework, which is handed a limit by `framework_limit.rs` |
//! | `heap.rs` | the global allocator, in a built-in model on the CPU |
//! | `estimate.rs` | nobody: there is no GPU, and every cap is only replayed |

mod ballast;
mod estimate;
mod fraction;
mod framework_limit;
mod heap;
mod intercept;
mod method;
mod setup;

pub use ballast::{IDLE_ALLOWANCE, busy, ensure_idle, managed_memory_refusal};
pub use framework_limit::{FrameworkLimit, LIMIT_PLACEHOLDERS};
pub use method::{Abilities, Device, Method};
pub use setup::{CapMethod, CapSetup, HostBacking};

use crate::system::gpu::Card;
use anyhow::{Context, Result, bail};

impl Method {
    /// The method that `--verify` and `doctor` check the others against.
    pub const GROUND_TRUTH: Self = Self::Ballast;

    /// The method of every case that is estimated.
    pub const WITH_NO_GPU: Self = Self::Estimate;

    /// The method to use on `device` unless another is chosen.
    pub fn default_for(device: Device) -> Self {
        match device {
            Device::Cuda => Self::Intercept,
            Device::Cpu => Self::Heap,
        }
    }

    /// Gets the method ready to cap trials. `card` matters only to one that holds on a single GPU.
    pub fn open(self, card: Option<&Card>) -> Result<Box<dyn CapMethod + '_>> {
        let card = || card.with_context(|| format!("the {} method needs a GPU", self.name()));
        Ok(match self {
            Self::Intercept => Box::new(intercept::Intercept),
            Self::Ballast => Box::new(ballast::Ballast::new(card()?)?),
            Self::Fraction => Box::new(fraction::Fraction(card()?)),
            Self::Heap => Box::new(heap::Heap::new()?),
            Self::Estimate => bail!("an estimate imposes no cap"),
        })
    }

    pub fn abilities(self) -> &'static Abilities {
        match self {
            Self::Intercept => &intercept::ABILITIES,
            Self::Ballast => &ballast::ABILITIES,
            Self::Fraction => &fraction::ABILITIES,
            Self::Heap => &heap::ABILITIES,
            Self::Estimate => &estimate::ABILITIES,
        }
    }

    pub fn name(self) -> &'static str {
        self.abilities().name
    }

    pub fn device(self) -> Device {
        self.abilities().device
    }

    /// Whether its figures are host memory, and not a GPU's.
    pub fn measures_host_memory(self) -> bool {
        self.device() == Device::Cpu
    }

    /// Whether its figures were worked out with no GPU, and not measured.
    pub fn is_an_estimate(self) -> bool {
        self == Self::Estimate
    }

    /// The unit to print after its figures.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Heap => "MiB of host memory",
            Self::Estimate => "MiB (estimated)",
            _ => "MiB",
        }
    }
}
