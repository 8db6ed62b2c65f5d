//! A fake `libnvidia-ml.so.1`. A device handle is its index plus one.

#![allow(non_snake_case)]

// The fake driver uses the other half.
#[allow(dead_code)]
mod card;

use card::{RESERVED, USABLE};
use std::ffi::{CStr, c_char};

const NOT_SUPPORTED: i32 = 3;
const NOT_FOUND: i32 = 6;
const INSUFFICIENT_SIZE: i32 = 7;

/// # Safety
/// `buffer` has room for `text` and a NUL.
unsafe fn write_text(buffer: *mut u8, text: &str) -> i32 {
    // SAFETY: the caller vouches for the room.
    unsafe { buffer.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> i32 {
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlSystemGetDriverVersion(buffer: *mut u8, _length: u32) -> i32 {
    // SAFETY: NVML's callers pass at least 80 bytes.
    unsafe { write_text(buffer, "580.0.fake") }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetName(gpu: usize, buffer: *mut u8, _length: u32) -> i32 {
    let names = std::env::var("FAKE_GPU_NAMES").unwrap_or("Fake GPU".into());
    let name = names.split(',').cycle().nth(gpu - 1).unwrap();
    // SAFETY: NVML's callers pass at least 64 bytes.
    unsafe { write_text(buffer, name) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, handle: &mut usize) -> i32 {
    // SAFETY: NVML's callers pass a C string.
    let uuid = unsafe { CStr::from_ptr(uuid) }.to_string_lossy();
    match (0..card::count()).find(|&gpu| card::uuid(gpu) == uuid) {
        Some(gpu) => *handle = gpu + 1,
        None => return NOT_FOUND,
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetIndex(gpu: usize, index: &mut u32) -> i32 {
    *index = gpu as u32 - 1;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo(gpu: usize, memory: &mut [u64; 3]) -> i32 {
    let used = card::used(gpu - 1);
    *memory = [USABLE + RESERVED, USABLE.saturating_sub(used), used + RESERVED];
    memory_status()
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(gpu: usize, memory: &mut [u64; 5]) -> i32 {
    let used = if card::setting("FAKE_GPU_NO_FIGURES", 0) == 3 { 0 } else { card::used(gpu - 1) };
    *memory = [memory[0], USABLE + RESERVED, RESERVED, USABLE.saturating_sub(used), used];
    memory_status()
}

fn memory_status() -> i32 {
    if card::setting("FAKE_GPU_SHARES_MEMORY", 0) == 0 { 0 } else { NOT_SUPPORTED }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetComputeRunningProcesses_v2(
    gpu: usize,
    count: &mut u32,
    list: *mut u64,
) -> i32 {
    // SAFETY: the caller's count says how many entries the list has room for.
    unsafe { list_processes(gpu, count, list, 3) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetComputeRunningProcesses_v3(
    gpu: usize,
    count: &mut u32,
    list: *mut u64,
) -> i32 {
    // SAFETY: as for version 2, in a caller that knows this driver's entries.
    unsafe {
        list_processes(gpu, count, list, 3 + card::setting("FAKE_GPU_DRIVER_535", 0) as usize)
    }
}

/// # Safety
/// `list` has room for `count` entries of `words` words.
unsafe fn list_processes(gpu: usize, count: &mut u32, list: *mut u64, words: usize) -> i32 {
    card::count_listing();
    let no_figures = card::setting("FAKE_GPU_NO_FIGURES", 0);
    if no_figures >= 2 {
        return NOT_SUPPORTED;
    }
    let listed: Vec<_> =
        card::entries(gpu - 1).into_iter().filter(|entry| entry.booked > 0).collect();
    if (std::mem::replace(count, listed.len() as u32) as usize) < listed.len() {
        return INSUFFICIENT_SIZE;
    }
    let offset = card::setting("FAKE_GPU_PID_OFFSET", 0);
    let hidden = card::setting("FAKE_GPU_HIDDEN_MIB", 0) * card::MIB;
    for (position, entry) in listed.iter().enumerate() {
        let booked = if no_figures == 1 { u64::MAX } else { entry.booked + hidden };
        // SAFETY: the caller's count says that the list has room.
        unsafe {
            list.add(position * words).cast::<[u64; 3]>().write([
                u64::from(entry.pid) + offset,
                booked,
                u64::MAX,
            ])
        };
    }
    0
}
