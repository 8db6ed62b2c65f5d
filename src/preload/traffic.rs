//! Sizes a copy between the host and a GPU from the driver's descriptions, and counts it.
//!
//! A copy within a GPU, between two, or within the host is no traffic.

use crate::cuda::{self, Handle};
use crate::ledger::{Account, MAX_GPUS};
use crate::{refusals, trial};
use std::ffi::c_uint;
use std::sync::OnceLock;

/// Bytes copied up to a GPU, and down from it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Traffic {
    pub up: u64,
    pub down: u64,
}

/// `CUDA_MEMCPY2D`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Copy2d {
    source: End<2, 2>,
    target: End<2, 2>,
    extent: [u64; 2],
}

/// `CUDA_MEMCPY3D`, and `CUDA_MEMCPY3D_PEER`, which has the same layout.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3d {
    source: End<4, 4>,
    target: End<4, 4>,
    extent: [u64; 3],
}

/// The source or the target of a 2D or 3D copy, with so many words before and after the fields that
/// matter here.
#[repr(C)]
#[derive(Clone, Copy)]
struct End<const BEFORE: usize, const AFTER: usize> {
    position: [u64; BEFORE],
    /// A `CUmemorytype`.
    kind: c_uint,
    host: Handle,
    address: Handle,
    layout: [u64; AFTER],
}

impl Traffic {
    pub fn up(bytes: u64) -> Self {
        Self { up: bytes, down: 0 }
    }

    pub fn down(bytes: u64) -> Self {
        Self { up: 0, down: bytes }
    }

    /// The traffic of a copy from the host to `target`. There is none if that is really pinned host
    /// memory.
    pub fn to_device(target: Handle, bytes: u64) -> Self {
        Self::between(false, !cuda::is_pinned(target), bytes)
    }

    /// The traffic of a copy from `source` to the host. There is none if that is really pinned host
    /// memory, from which XLA reads the results of its tuning.
    pub fn from_device(source: Handle, bytes: u64) -> Self {
        Self::between(!cuda::is_pinned(source), false, bytes)
    }

    /// The traffic of a copy of `bytes` whose ends are, or are not, on a GPU.
    pub fn between(source_is_gpu: bool, target_is_gpu: bool, bytes: u64) -> Self {
        match (source_is_gpu, target_is_gpu) {
            (false, true) => Self::up(bytes),
            (true, false) => Self::down(bytes),
            _ => Self::default(),
        }
    }

    /// The traffic of a copy whose direction only its addresses tell.
    pub fn untyped(source: Handle, target: Handle, bytes: u64) -> Self {
        Self::between(cuda::is_on_a_gpu(source), cuda::is_on_a_gpu(target), bytes)
    }

    pub fn total(each: impl Iterator<Item = Self>) -> Self {
        each.fold(Self::default(), |sum, more| Self {
            up: sum.up.saturating_add(more.up),
            down: sum.down.saturating_add(more.down),
        })
    }

    /// Adds this traffic to the program's work, and to the current GPU's account.
    pub fn count(self) {
        if self != Self::default()
            && let Some((trial, account)) = trial::current().zip(current_account())
        {
            trial.work().copied.add(self.up, self.down);
            account.copied.add(self.up, self.down);
            refusals::note_work();
        }
    }
}

impl Copy2d {
    pub fn traffic(self) -> Traffic {
        Traffic::between(self.source.is_gpu(), self.target.is_gpu(), volume(&self.extent))
    }
}

impl Copy3d {
    pub fn traffic(self) -> Traffic {
        Traffic::between(self.source.is_gpu(), self.target.is_gpu(), volume(&self.extent))
    }
}

impl<const BEFORE: usize, const AFTER: usize> End<BEFORE, AFTER> {
    fn is_gpu(self) -> bool {
        const HOST: c_uint = 1;
        const DEVICE: c_uint = 2;
        const UNIFIED: c_uint = 4;
        match self.kind {
            HOST => false,
            DEVICE => !cuda::is_pinned(self.address),
            UNIFIED => cuda::is_on_a_gpu(self.address),
            _ => true,
        }
    }
}

impl<const BEFORE: usize, const AFTER: usize> Default for End<BEFORE, AFTER> {
    fn default() -> Self {
        Self { position: [0; BEFORE], kind: 0, host: 0, address: 0, layout: [0; AFTER] }
    }
}

pub fn volume(extent: &[u64]) -> u64 {
    extent.iter().fold(1, |volume, &side| volume.saturating_mul(side))
}

/// The account of the current context's GPU. It is kept, so that a copy takes no lock.
fn current_account() -> Option<&'static Account> {
    static BY_DEVICE: [OnceLock<&Account>; MAX_GPUS] = [const { OnceLock::new() }; MAX_GPUS];
    let device = cuda::current_device()?;
    let kept = BY_DEVICE.get(device as usize)?;
    if kept.get().is_none() {
        // This avoids `get_or_init`, since asking the driver may wait for the loader's lock.
        let _ = kept.set(trial::current()?.ledger().account_of(cuda::uuid(device)?)?);
    }
    kept.get().copied()
}
