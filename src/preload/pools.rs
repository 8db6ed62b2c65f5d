//! The stream-ordered pools that a process has allocated from on one GPU.

use crate::cuda::{self, Handle, PoolFigure, pool_figure};

#[derive(Default)]
pub struct Pools(Vec<Handle>);

impl Pools {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `pool` is new.
    pub fn add(&mut self, pool: Handle) -> bool {
        let is_new = !self.0.contains(&pool);
        if is_new {
            self.0.push(pool);
        }
        is_new
    }

    pub fn remove(&mut self, pool: Handle) {
        self.0.retain(|&known| known != pool);
    }

    pub fn reserved(&self) -> u64 {
        self.0.iter().map(|&pool| reserved(pool)).sum()
    }

    /// Whether the next synchronisation may give memory back.
    pub fn may_shrink(&self) -> bool {
        (self.0.iter())
            .any(|&pool| idle(pool) > 0 && reserved(pool) > pool_figure(pool, PoolFigure::ReleaseThreshold))
    }

    pub fn trim(&self) {
        for &pool in &self.0 {
            cuda::relaxed(|| cuda::cuMemPoolTrimTo(pool, 0));
        }
    }
}

pub fn reserved(pool: Handle) -> u64 {
    pool_figure(pool, PoolFigure::Reserved)
}

/// The most that `pool` could hand out without growing. Pending frees count as idle.
pub fn idle(pool: Handle) -> u64 {
    reserved(pool).saturating_sub(pool_figure(pool, PoolFigure::Used))
}
