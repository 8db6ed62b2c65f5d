//! The stream-ordered pools that a process has allocated from on one GPU.

use crate::cuda::{self, Handle, PoolFigure, pool_figure};
use std::collections::BTreeMap;

/// For each pool, the largest request that each stream has made of it.
#[derive(Default)]
pub struct Pools(BTreeMap<Handle, BTreeMap<Handle, u64>>);

impl Pools {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records that `stream` asked `pool` for `bytes`. Returns whether the pool is new.
    pub fn note_request(&mut self, pool: Handle, stream: Handle, bytes: u64) -> bool {
        let streams = self.0.entry(pool).or_default();
        let is_new = streams.is_empty();
        let largest = streams.entry(stream).or_default();
        *largest = bytes.max(*largest);
        is_new
    }

    /// Whether a free of at least `bytes` could be pending on a stream other than `stream`.
    pub fn another_stream_may_free(&self, pool: Handle, stream: Handle, bytes: u64) -> bool {
        let mut streams = self.0.get(&pool).into_iter().flatten();
        idle(pool) >= bytes && streams.any(|(&other, &largest)| other != stream && largest >= bytes)
    }

    pub fn remove(&mut self, pool: Handle) {
        self.0.remove(&pool);
    }

    /// The bytes that all the pools hold of the card.
    pub fn reserved(&self) -> u64 {
        self.0.keys().map(|&pool| reserved(pool)).sum()
    }

    /// Whether the next synchronisation may give memory back.
    pub fn may_shrink(&self) -> bool {
        let is_over_threshold =
            |pool| reserved(pool) > pool_figure(pool, PoolFigure::ReleaseThreshold);
        self.0.keys().any(|&pool| idle(pool) > 0 && is_over_threshold(pool))
    }

    /// Makes every pool give its idle memory back to the card.
    pub fn trim(&self) {
        for &pool in self.0.keys() {
            cuda::relaxed(|| cuda::cuMemPoolTrimTo(pool, 0));
        }
    }
}

/// The bytes that `pool` holds of the card, whether in use or idle.
pub fn reserved(pool: Handle) -> u64 {
    pool_figure(pool, PoolFigure::Reserved)
}

/// The most that `pool` could hand out without growing. Pending frees count as idle.
pub fn idle(pool: Handle) -> u64 {
    reserved(pool).saturating_sub(pool_figure(pool, PoolFigure::Used))
}
