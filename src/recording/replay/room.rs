//! Tells a model of an allocator whether it may grow under a cap.

use crate::io::size::Mib;
use crate::ledger::MIB;
use crate::search::Span;

/// What a cap limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limited {
    /// All that the processes hold of the card together.
    WholeProcess,
    /// What each process's allocator holds, as a framework's own fraction does.
    Allocator,
}

/// Answers an allocator that wants to grow, and notes the levels that it was asked about.
#[derive(Clone)]
pub struct Room {
    limited: Limited,
    cap: u64,
    /// What the card holds apart from the allocator that is asking.
    pub others: u64,
    highest_allowed: u64,
    lowest_denied: u64,
}

impl Room {
    pub fn new(limited: Limited, cap: Mib) -> Self {
        let cap = cap.saturating_mul(MIB);
        Self { limited, cap, others: 0, highest_allowed: 0, lowest_denied: u64::MAX }
    }

    /// Changes the cap, and keeps the levels that have been noted so far.
    pub fn set_cap(&mut self, cap: Mib) {
        self.cap = cap.saturating_mul(MIB);
    }

    /// Whether the driver would let the allocator hold `reserved` in all.
    pub fn is_on_the_card(&mut self, reserved: u64) -> bool {
        self.limited != Limited::WholeProcess || self.allows(self.others + reserved)
    }

    /// Whether the framework's own limit would let the allocator hold `reserved` in all.
    pub fn is_within_its_limit(&mut self, reserved: u64) -> bool {
        self.limited != Limited::Allocator || self.allows(reserved)
    }

    fn allows(&mut self, level: u64) -> bool {
        if level <= self.cap {
            self.highest_allowed = self.highest_allowed.max(level);
        } else {
            self.lowest_denied = self.lowest_denied.min(level);
        }
        level <= self.cap
    }

    /// The caps that would have given the same answer to every question so far.
    pub fn span(&self) -> Span {
        let to = match self.lowest_denied {
            u64::MAX => Mib::MAX,
            level => level.div_ceil(MIB) - 1,
        };
        Span { from: self.highest_allowed.div_ceil(MIB), to }
    }
}
