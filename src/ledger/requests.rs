//! Counts the tree's requests for memory, its refusals, and what it had copied by then.
//!
//! A caching allocator gets over most refusals: it drops its cache, and asks again. A *setback* is
//! a refusal that reaches the program, which may then repeat or change its work.

use super::{Figure, Ledger};

/// Bytes copied between the host and the GPU.
#[repr(C)]
pub struct Copied {
    pub up: Figure,
    pub down: Figure,
}

/// What is kept of the latest request, to tell what the next one means.
#[repr(C)]
pub struct LastRequest {
    /// Nonzero from a refusal until the next request.
    pub was_refused: Figure,
    bytes: Figure,
    /// Nonzero if it asked again for what had just been refused.
    was_a_retry: Figure,
}

impl Copied {
    fn set(&self, (up, down): (u64, u64)) {
        self.up.set(up);
        self.down.set(down);
    }

    /// The bytes up, and the bytes down.
    pub fn get(&self) -> (u64, u64) {
        (self.up.get(), self.down.get())
    }
}

impl Ledger {
    /// The bytes copied up to, and down from, all GPUs.
    pub fn copied(&self) -> (u64, u64) {
        let each = self.accounts.iter().map(|account| account.copied.get());
        each.fold((0, 0), |(up, down), more| (up.wrapping_add(more.0), down.wrapping_add(more.1)))
    }

    /// Counts a request for `bytes`.
    pub fn count_request(&self, bytes: u64) {
        let last = &self.last_request;
        let (was_refused, is_equal) = (last.was_refused.take() != 0, last.bytes.get() == bytes);
        if was_refused && !is_equal {
            self.count_setback();
        }
        last.bytes.set(bytes);
        last.was_a_retry.set((was_refused && is_equal).into());
        self.requests.bump();
        self.largest_request.raise_to(bytes);
    }

    /// Counts a refusal in `counter`, which is `cap_refusals` or `driver_refusals`.
    pub fn count_refusal(&self, counter: &Figure) {
        counter.bump();
        self.last_request.was_refused.set(1);
        self.launches_at_last_refusal.set(self.launches.get());
        self.copied_at_last_refusal.set(self.copied());
        if self.last_request.was_a_retry.get() != 0 {
            self.count_setback();
        }
    }

    /// Counts a question about how much memory is free. After a refusal, it shows a setback.
    pub fn count_size_read(&self) {
        let was_refused = self.last_request.was_refused.get() != 0;
        if was_refused {
            self.count_setback();
        }
        let is_short = was_refused || self.overruns.get() != 0;
        (if is_short { &self.size_reads_when_short } else { &self.size_reads }).bump();
    }

    /// What had been copied at the last setback, if there was one.
    pub fn copied_before_setback(&self) -> Option<(u64, u64)> {
        match self.last_request.was_refused.get() {
            0 => (self.had_a_setback.get() != 0).then(|| self.copied_at_last_setback.get()),
            _ => Some(self.copied_at_last_refusal.get()),
        }
    }

    /// Takes the last refusal as a setback.
    fn count_setback(&self) {
        self.had_a_setback.set(1);
        self.copied_at_last_setback.set(self.copied_at_last_refusal.get());
    }
}
