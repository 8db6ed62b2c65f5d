//! The `heap` method, for a model on the CPU. The trial's own process does the counting: see
//! `allocator.rs` and `transformers/host_memory.rs` in `src/models/`.

use super::{Abilities, CapMethod, CapSetup, Device, Method};
use crate::io::size::Mib;
use crate::system::gpu::Card;
use crate::system::host;
use anyhow::Result;

pub const ABILITIES: Abilities = Abilities {
    name: "heap",
    device: Device::Cpu,
    sees_allocations: true,
    sees_refusals: true,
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

/// The method as the runner sees it. The counting happens in the trial's own process.
pub struct Heap {
    /// The host memory that was available when the method was opened.
    available: Mib,
}

impl Heap {
    pub fn new() -> Result<Self> {
        Ok(Self { available: host::available_memory()? })
    }
}

impl CapMethod for Heap {
    fn method(&self) -> Method {
        Method::Heap
    }

    fn highest_cap(&self, _: Option<&Card>) -> Mib {
        self.available
    }

    /// Holds even a control to what is available, or the kernel would pick a process to kill.
    fn impose(&mut self, cap: Option<Mib>) -> Result<CapSetup> {
        Ok(CapSetup {
            library_cap: Some(cap.unwrap_or(Mib::MAX).min(self.available)),
            ..CapSetup::default()
        })
    }

    /// Checks nothing: a process that counted nothing has no usage, and is judged on that.
    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }
}
