//! The `estimate` method, which imposes no cap. `src/trial/estimator/` runs the program with no GPU,
//! and a replay stands in for every trial.

use super::{Abilities, Device};

pub const ABILITIES: Abilities = Abilities {
    name: "estimate",
    device: Device::Cuda,
    sees_allocations: true,
    sees_refusals: false,
    caps_whole_process: true,
    lets_the_driver_refuse: false,
    needs_the_library: false,
    can_share_the_card: true,
    can_cap_several_gpus: false,
    can_cap_copies_together: false,
    can_be_verified: false,
    can_use_host_memory: false,
    placeholders: &[],
};
