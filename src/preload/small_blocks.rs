//! The small blocks that a process holds on one GPU.
//!
//! The driver packs them into shared pages. Taking or freeing one beside another changes nothing
//! that NVML shows, and a reading costs fifteen times as much as the call itself.

use crate::cuda::Handle;
use crate::ledger::PAGE;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The size of the largest block that counts as small.
pub const LARGEST: u64 = PAGE / 2;
/// How many small blocks get their readings before any is skipped. Those readings also tell the
/// growth of kernels and stacks from the program's own.
const REQUESTS_BEFORE_SKIPPING: u64 = 1000;

/// The lowest and the highest address that a small block has had, on any GPU.
static LOWEST: AtomicUsize = AtomicUsize::new(usize::MAX);
static HIGHEST: AtomicUsize = AtomicUsize::new(0);

/// Whether a small block may be at `address`. It needs no lock, which spares most of a pool's frees
/// the wait for one.
pub fn may_be_at(address: Handle) -> bool {
    (LOWEST.load(Relaxed)..=HIGHEST.load(Relaxed)).contains(&address)
}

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
        LOWEST.fetch_min(address, Relaxed);
        HIGHEST.fetch_max(address, Relaxed);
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
