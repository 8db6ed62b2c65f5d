//! A number that several processes can read and change at once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One number in the ledger: an atomic with relaxed ordering.
#[repr(transparent)]
pub struct Figure(pub(super) AtomicU64);

impl Figure {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn bump(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Claims the next `count` places in a list whose length this is, and returns the first of
    /// them.
    pub(super) fn take_places(&self, count: u64) -> u64 {
        self.0.fetch_add(count, Relaxed)
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn set_bits(&self, bits: u64) {
        self.0.fetch_or(bits, Relaxed);
    }

    /// Returns the value, and resets it to zero. Like [`Self::raise_to`], it writes only if it
    /// must, since every request comes here and few change anything.
    pub fn take(&self) -> u64 {
        if self.get() == 0 { 0 } else { self.0.swap(0, Relaxed) }
    }

    pub fn raise_to(&self, value: u64) {
        if self.get() < value {
            self.0.fetch_max(value, Relaxed);
        }
    }

    /// Lowers the figure to `value`, or sets it if it is zero, which means "none yet".
    pub fn lower_or_set(&self, value: u64) {
        let _ =
            self.0.fetch_update(Relaxed, Relaxed, |old| (old == 0 || value < old).then_some(value));
    }
}
