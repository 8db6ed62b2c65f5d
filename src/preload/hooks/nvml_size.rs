//! Reports the cap as the card's size, through NVML.

use super::Argument;
use super::card_size::{cap_after, count_size_read};
use crate::cuda::Handle;
use crate::nvml::Gpu;
use crate::symbol::Status;
use crate::trial;
use std::ffi::c_uint;

/// `nvmlMemory_t`
#[repr(C)]
#[derive(Clone, Copy)]
struct Memory {
    total: u64,
    free: u64,
    used: u64,
}

/// `nvmlMemory_v2_t`
#[repr(C)]
#[derive(Clone, Copy)]
struct MemoryV2 {
    version: c_uint,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

hooks! { NVML;
    nvmlDeviceGetMemoryInfo: (gpu: Handle, memory: Argument<Memory>)
        => |real| shrink(real(), Gpu(gpu), memory);
    nvmlDeviceGetMemoryInfo_v2: (gpu: Handle, memory: Argument<MemoryV2>)
        => |real| shrink_v2(real(), Gpu(gpu), memory);
}

fn shrink(status: Status, gpu: Gpu, memory: Argument<Memory>) -> Status {
    count_size_read();
    if let Some((cap, real)) = cap_after(status).zip(memory.get()) {
        memory.set(capped(gpu, cap, real.total, real.free));
    }
    status
}

fn shrink_v2(status: Status, gpu: Gpu, memory: Argument<MemoryV2>) -> Status {
    count_size_read();
    if let Some((cap, real)) = cap_after(status).zip(memory.get()) {
        let Memory { total, free, used } = capped(gpu, cap, real.total, real.free);
        memory.set(MemoryV2 { version: real.version, total, reserved: 0, free, used });
    }
    status
}

/// The caller may never have touched CUDA, so this reads the ledger and not its own state.
fn capped(gpu: Gpu, cap: u64, real_total: u64, real_free: u64) -> Memory {
    let held = || {
        let account = trial::current()?.ledger().accounts.get(gpu.index()?)?;
        Some(account.level(&gpu.bookings()?, None).total)
    };
    let total = real_total.min(cap);
    let free = real_free.min(total.saturating_sub(held().unwrap_or(0)));
    Memory { total, free, used: total - free }
}
