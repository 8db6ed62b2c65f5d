//! The small blocks that a process holds on one GPU.
//!
//! The driver packs them into shared pages. Taking or freeing one beside another changes nothing
//! that NVML shows, and a reading costs fifteen times as much as the call itself.

use crate::cuda::Handle;
use crate::ledger::PAGE;
use std::collections::BTreeSet;

/// The size of the largest block that counts as small.
pub const LARGEST: u64 = PAGE / 2;
/// How many small blocks get their readings before any is skipped. Those readings also tell the
/// growth of kernels and stacks from the program's own.
const REQUESTS_BEFORE_SKIPPING: u64 = 1000;

/// The addresses of the live small blocks, and a count of all that were ever added.
#[derive(Default)]
pub struct SmallBlocks {
    addresses: BTreeSet<Handle>,
    requests: u64,
}

impl SmallBlocks {
    pub fn may_skip_readings(&self) -> bool {
        self.requests >= REQUESTS_BEFORE_SKIPPING
    }

    /// Records a new block. Returns whether its page was already in use.
    pub fn add(&mut self, address: Handle) -> bool {
        self.requests += 1;
        let was_in_use = self.page_is_in_use(address);
        self.addresses.insert(address) && was_in_use
    }

    /// Forgets a block. Returns whether it was a small one that can be freed with no reading.
    pub fn remove(&mut self, address: Handle) -> bool {
        self.addresses.remove(&address) && self.may_skip_readings() && self.page_is_in_use(address)
    }

    /// Forgets every block, when a context has gone and taken its own with it. Forgetting those of
    /// other contexts only costs readings.
    pub fn forget_all(&mut self) {
        self.addresses.clear();
    }

    fn page_is_in_use(&self, address: Handle) -> bool {
        let start = address - address % PAGE as Handle;
        self.addresses.range(start..=start + (PAGE as Handle - 1)).next().is_some()
    }
}
