//! A lock-free set of handles or sizes, to tell the first use of each from its later ones.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A hash set of at most `SLOTS` handles. Zero marks an empty slot.
pub struct Seen<const SLOTS: usize>([AtomicUsize; SLOTS]);

impl<const SLOTS: usize> Seen<SLOTS> {
    pub const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; SLOTS])
    }

    /// Adds `handle`, and returns whether it is new. When the set is crowded the answer is no:
    /// launches stay quick, and the next reading finds their growth.
    pub fn is_new(&self, handle: usize) -> bool {
        let start = handle.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        for probe in 0..16 {
            let slot = &self.0[(start + probe) % SLOTS];
            match slot.load(Relaxed) {
                0 if slot.compare_exchange(0, handle, Relaxed, Relaxed).is_ok() => return true,
                found if found == handle => return false,
                _ => {}
            }
        }
        false
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|slot| slot.store(0, Relaxed));
    }
}
