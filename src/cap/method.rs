//! The names of the methods, and the list of things that one may be able to do.

use serde::{Deserialize, Serialize};

// A way to hold a workload to a cap. Each doc comment is a line of the help.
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
    // `minvram estimate` and `--estimate` choose this one.
    #[value(skip)]
    Estimate,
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
    /// It can offer more than the card has, with host memory behind the rest.
    pub can_use_host_memory: bool,
    /// The `{placeholders}` that it fills for each trial.
    pub placeholders: &'static [&'static str],
}

impl Device {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Cpu => "cpu",
        }
    }
}
