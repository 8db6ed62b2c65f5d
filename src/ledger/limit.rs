//! A cap with the levels that were compared with it, and the account of a model on the CPU.

use super::Figure;

/// A cap, and the levels that were compared with it up to the first overrun, in bytes. Any cap from
/// the highest that fitted to under the lowest that did not would have decided all of them alike.
#[repr(C)]
pub struct CapLevels {
    /// The cap. Zero means none: usage is only observed.
    pub cap: Figure,
    /// The highest level that fitted under the cap.
    pub highest_allowed: Figure,
    /// The lowest level that did not fit. Zero while there is none.
    pub lowest_denied: Figure,
    /// The latest level that did not fit.
    pub last_denied: Figure,
    /// The highest level that a request reached straight after a denial.
    pub highest_retry: Figure,
    /// Nonzero from a denial until the next grant.
    pub(super) awaits_retry: Figure,
    /// The first level that the tree reached.
    pub first_level: Figure,
}

/// What a built-in model on the CPU holds, in bytes. It needs no lock.
#[repr(C)]
pub struct HeapAccount {
    pub limit: CapLevels,
    pub held: Figure,
    pub peak: Figure,
    /// The highest level since the runner last wrote to the timeline.
    pub recent_high: Figure,
}

impl CapLevels {
    /// Records that a request was granted at `level`. The first after a denial counts as its retry.
    pub fn count_grant(&self, level: u64) {
        if self.awaits_retry.take() != 0 {
            self.highest_retry.raise_to(level);
        }
    }
}

impl HeapAccount {
    pub fn record(&self, held: u64) {
        self.held.set(held);
        self.peak.raise_to(held);
        self.recent_high.raise_to(held);
    }
}
