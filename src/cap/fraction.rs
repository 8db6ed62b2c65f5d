//! The `fraction` method: a framework's own limit, set from outside. The library only observes.

use super::{Abilities, CapMethod, CapSetup, Device, Method};
use crate::io::exit::Failure;
use crate::io::size::{Mib, held_mib};
use crate::ledger::MIB;

use crate::system::gpu::Card;
use anyhow::{Result, bail};
use itertools::Itertools;

/// The variables that configure PyTorch's allocator. Which it reads first depends on its version.
const PYTORCH: [&str; 2] = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"];
const PYTORCH_KEY: &str = "per_process_memory_fraction";
/// The variables that set JAX's fraction. It refuses to have both.
const JAX: [&str; 2] = ["XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"];
const CUPY: &str = "CUPY_GPU_MEMORY_LIMIT";
/// The least free memory that a control's stand-in limit leaves over.
const ROOM_FOR_A_CONTEXT: Mib = 1024;
/// The placeholders that hand a limit to any other program.
pub const LIMIT_PLACEHOLDERS: [&str; 3] = ["fraction", "cap_mib", "cap_bytes"];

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

/// The limit to hand to a framework for one trial.
#[derive(Clone, Copy)]
pub struct FrameworkLimit {
    fraction: f64,
    /// The same limit as a size.
    worth: Mib,
    /// Set for a control, which has no limit. This one only gives the placeholders some value.
    is_a_stand_in: bool,
}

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

impl FrameworkLimit {
    /// The name and value of each placeholder.
    pub fn placeholders(self) -> impl Iterator<Item = (String, String)> {
        let values =
            [self.fraction.to_string(), self.worth.to_string(), (self.worth * MIB).to_string()];
        LIMIT_PLACEHOLDERS.map(String::from).into_iter().zip(values)
    }

    /// The environment variables that set this limit in PyTorch, JAX and CuPy; none for a control.
    /// `own` looks up what the workload would otherwise see, so that its other settings are kept.
    pub fn variables(self, own: impl Fn(&str) -> Option<String>) -> Vec<(&'static str, String)> {
        if self.is_a_stand_in {
            return Vec::new();
        }
        let in_use = |names: [&'static str; 2]| {
            let set = names.into_iter().filter(|name| own(name).is_some()).collect_vec();
            if set.is_empty() { vec![names[0]] } else { set }
        };
        let pytorch = in_use(PYTORCH).into_iter().map(|name| {
            let users = own(name).unwrap_or_default();
            let kept = users
                .split(',')
                .filter(|part| !part.trim().is_empty() && !part.trim().starts_with(PYTORCH_KEY));
            (name, kept.chain([&*format!("{PYTORCH_KEY}:{}", self.fraction)]).join(","))
        });
        let jax = in_use(JAX).into_iter().map(|name| (name, self.fraction.to_string()));
        pytorch.chain(jax).chain([(CUPY, (self.worth * MIB).to_string())]).collect()
    }
}
