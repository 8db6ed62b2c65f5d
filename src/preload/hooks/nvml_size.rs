//! Reports the cap as the card's size, through NVML.

use super::Argument;
use super::card_size::binding_cap;
use crate::cuda::Handle;
use crate::nvml::{Gpu, MemoryV2};
use crate::symbol::{SUCCESS, Status};
use crate::trial;

/// `nvmlMemory_t`
#[repr(C)]
#[derive(Clone, Copy)]
struct Memory {
    total: u64,
    free: u64,
    used: u64,
}

hooks! { NVML;
    nvmlDeviceGetMemoryInfo: (gpu: Handle, memory: Argument<Memory>)
        => |real| shrink(real(), Gpu(gpu), memory);
    nvmlDeviceGetMemoryInfo_v2: (gpu: Handle, memory: Argument<MemoryV2>)
        => |real| shrink_v2(real(), Gpu(gpu), memory);
}

/// Rewrites the figures that NVML wrote, as if the cap were the card's size.
fn shrink(status: Status, gpu: Gpu, memory: Argument<Memory>) -> Status {
    if let Some(capped) = memory.get().and_then(|real| capped(status, gpu, real.total)) {
        memory.set(capped);
    }
    status
}

/// Like [`shrink`], for the version that also has a reserved size, which becomes zero.
fn shrink_v2(status: Status, gpu: Gpu, memory: Argument<MemoryV2>) -> Status {
    if let Some(real) = memory.get()
        && let Some(Memory { total, free, used }) =
            capped(status, gpu, real.total.saturating_sub(real.reserved))
    {
        memory.set(MemoryV2 { version: real.version, total, reserved: 0, free, used });
    }
    status
}

/// The figures of a card the size of the cap. `None` unless the cap is binding.
/// The caller may never have touched CUDA, so this reads the ledger and not this process's state.
fn capped(status: Status, gpu: Gpu, real_total: u64) -> Option<Memory> {
    let trial = trial::current().filter(|_| status == SUCCESS)?;
    trial.ledger().count_size_read(trial.copy);
    let account = trial.ledger().accounts.get(gpu.index()?)?;
    let total = binding_cap(account, real_total)?;
    let held = || {
        let reader = account.holders().last()?.pid.get() as u32;
        Some(account.level(&gpu.bookings_for(account, reader)?, None).total)
    };
    let free = total.saturating_sub(held().unwrap_or(0));
    Some(Memory { total, free, used: total - free })
}
