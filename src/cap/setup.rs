//! What a method does for each trial: it gives the trial a setup, and confirms afterwards that it held.

use super::{FrameworkLimit, Method};
use crate::io::size::Mib;
use crate::system::gpu::Card;
use anyhow::Result;
use std::collections::BTreeMap;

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
