//! The methods: ways to hold a workload to a cap.
//!
//! Each has one file, with its [`Abilities`] and its [`CapMethod`]. Code outside this folder asks a
//! method what it can do, and never which one it is.
//!
//! | file | who refuses memory past the cap |
//! | --- | --- |
//! | `intercept.rs` | the preloaded library |
//! | `ballast.rs` | the real driver, because minvram holds the rest of the card |
//! | `fraction.rs` | the workload's framework, which is handed a limit |
//! | `heap.rs` | the global allocator, in a built-in model on the CPU |

mod ballast;
mod fraction;
mod heap;
mod intercept;

pub use ballast::{IDLE_ALLOWANCE, busy, ensure_idle, managed_memory_refusal};
pub use fraction::{FrameworkLimit, LIMIT_PLACEHOLDERS};

use crate::io::size::Mib;
use crate::system::gpu::Card;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    clap::ValueEnum,
    Serialize,
    Deserialize,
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
    /// A model on the CPU counts its own host memory
    Heap,
}

/// Where a workload runs, and so whose memory is capped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    #[default]
    Cuda,
    Cpu,
}

/// What a method can do.
pub struct Abilities {
    /// Its name in flags and columns.
    pub name: &'static str,
    pub device: Device,
    /// minvram grants or refuses each request itself, so a trial also shows how nearby caps go.
    pub sees_allocations: bool,
    /// Every refusal is counted. Otherwise a framework refuses, where minvram cannot see it.
    pub sees_refusals: bool,
    /// A cap includes contexts and kernels. Otherwise it limits only a framework's own allocations.
    pub caps_whole_process: bool,
    /// The real driver refuses at the cap. Otherwise its refusal means that the card ran out.
    pub lets_the_driver_refuse: bool,
    /// It works only on processes that the preloaded library can enter.
    pub needs_the_library: bool,
    /// Other trials, and other people's programs, may use the card at the same time.
    pub can_share_the_card: bool,
    /// It can hold each of several GPUs to a cap of its own.
    pub can_cap_several_gpus: bool,
    /// It can hold several copies of a workload to one cap between them.
    pub can_cap_copies_together: bool,
    /// Its answer can be checked against [`Method::GROUND_TRUTH`].
    pub can_be_verified: bool,
    /// The `{placeholders}` that it fills for each trial.
    pub placeholders: &'static [&'static str],
}

/// How one trial must be set up for its cap to hold.
#[derive(Clone, Default)]
pub struct CapSetup {
    /// The cap that the library, or the counting allocator, enforces. With none it only observes.
    pub library_cap: Option<Mib>,
    /// Caps that replace `library_cap` on the GPUs with these indexes.
    pub gpu_caps: BTreeMap<u32, Mib>,
    /// The limit to hand to the workload's framework.
    pub framework_limit: Option<FrameworkLimit>,
    /// The one GPU that the cap holds on, and that nobody else may use meanwhile.
    pub exclusive_gpu: Option<u32>,
}

/// A method that is ready to cap trials.
pub trait CapMethod {
    fn method(&self) -> Method;

    /// The highest cap that this method can offer on `card`, or on the host.
    fn highest_cap(&self, card: Option<&Card>) -> Mib;

    /// Prepares for one trial. `None` is no cap.
    fn impose(&mut self, cap: Option<Mib>) -> Result<CapSetup>;

    /// Checks, once the trial's processes are gone, that the cap held throughout.
    fn confirm(&mut self) -> Result<()>;
}

impl Method {
    /// The method that `--verify` and `doctor` check the others against.
    pub const GROUND_TRUTH: Self = Self::Ballast;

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
        })
    }

    pub fn abilities(self) -> &'static Abilities {
        match self {
            Self::Intercept => &intercept::ABILITIES,
            Self::Ballast => &ballast::ABILITIES,
            Self::Fraction => &fraction::ABILITIES,
            Self::Heap => &heap::ABILITIES,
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

    /// The unit to print after its figures.
    pub fn unit(self) -> &'static str {
        if self.measures_host_memory() { "MiB of host memory" } else { "MiB" }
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
