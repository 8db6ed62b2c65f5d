//! The small blocks that a process holds on one GPU.
//!
//! The driver packs them into shared pages. Taking or freeing one beside another changes nothing
//! that NVML shows, and a reading costs fifteen times as much as the call itself.

use crate::cuda::Handle;
use crate::ledger::PAGE;
use std::collections::BTreeSet;

pub const LARGEST: u64 = PAGE / 2;
/// Until then every request gets its readings, which also tell implicit growth from its own.
const REQUESTS_BEFORE_SKIPPING: u64 = 1000;

#[derive(Default)]
pub struct SmallBlocks {
    addresses: BTreeSet<Handle>,
    requests: u64,
}

impl SmallBlocks {
    pub fn may_skip_readings(&self) -> bool {
        self.requests >= REQUESTS_BEFORE_SKIPPING
    }

    /// Whether its page was in use before.
    pub fn add(&mut self, address: Handle) -> bool {
        self.requests += 1;
        let was_in_use = self.page_is_in_use(address);
        self.addresses.insert(address) && was_in_use
    }

    /// Whether it is a small block that can be freed with no reading.
    pub fn remove(&mut self, address: Handle) -> bool {
        self.addresses.remove(&address) && self.may_skip_readings() && self.page_is_in_use(address)
    }

    /// A context takes its blocks with it. Forgetting the others' only costs readings.
    pub fn forget_all(&mut self) {
        self.addresses.clear();
    }

    fn page_is_in_use(&self, address: Handle) -> bool {
        let start = address - address % PAGE as Handle;
        self.addresses.range(start..=start + (PAGE as Handle - 1)).next().is_some()
    }
}
