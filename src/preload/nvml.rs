//! Reads what NVML books to each process.

use crate::cuda::{Handle, query};
use crate::ledger::{Account, Booking, nvml_uuid};
use crate::symbol::{SUCCESS, Status, imports};
use std::ffi::{c_char, c_uint};

const UNINITIALIZED: Status = 1;
const NOT_SUPPORTED: Status = 3;
const INSUFFICIENT_SIZE: Status = 7;
/// What NVML gives as the usage of a process that it has no figure for.
const NOT_AVAILABLE: u64 = u64::MAX;

/// `nvmlProcessInfo_v2_t`
#[repr(C)]
#[derive(Clone, Default)]
struct ProcessInfo {
    pid: c_uint,
    used: u64,
    instance_ids: [c_uint; 2],
}

/// `nvmlMemory_v2_t`
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MemoryV2 {
    pub version: c_uint,
    pub total: u64,
    pub reserved: u64,
    pub free: u64,
    pub used: u64,
}

imports! { NVML;
    fn nvmlDeviceGetMemoryInfo_v2(gpu: Handle, memory: &mut MemoryV2);
    pub fn nvmlInit_v2();
    fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, gpu: &mut Handle);
    fn nvmlDeviceGetIndex(gpu: Handle, index: &mut c_uint);
    fn nvmlDeviceGetComputeRunningProcesses_v2(
        gpu: Handle, count: &mut c_uint, list: *mut ProcessInfo
    );
    fn nvmlDeviceGetComputeRunningProcesses_v3(
        gpu: Handle, count: &mut c_uint, list: *mut ProcessInfo
    );
}

/// NVML's handle for one GPU.
#[derive(Clone, Copy)]
pub struct Gpu(pub Handle);

impl Gpu {
    pub fn by_uuid(uuid: [u8; 16]) -> Option<Self> {
        let name = nvml_uuid(uuid) + "\0";
        query(|gpu| nvmlDeviceGetHandleByUUID(name.as_ptr().cast(), gpu)).map(Self)
    }

    pub fn index(self) -> Option<usize> {
        query(|index| nvmlDeviceGetIndex(self.0, index)).map(|index| index as usize)
    }

    /// The bytes that all processes on the card hold together.
    pub fn used(self) -> Option<u64> {
        let mut memory =
            MemoryV2 { version: size_of::<MemoryV2>() as c_uint | 2 << 24, ..MemoryV2::default() };
        (nvmlDeviceGetMemoryInfo_v2(self.0, &mut memory) == SUCCESS).then_some(memory.used)
    }

    /// The figures that `account` goes by: NVML's list or, under `is_by_card`, all of the card's
    /// growth booked to process `reader`.
    pub fn bookings_for(self, account: &Account, reader: u32) -> Option<Vec<Booking>> {
        match account.is_by_card.get() {
            0 => self.bookings(),
            _ => Some(account.card_as_booking(self.used()?, reader)),
        }
    }

    /// Every process on the card that NVML has a figure for.
    pub fn bookings(self) -> Option<Vec<Booking>> {
        let mut list = vec![ProcessInfo::default(); 64];
        // On drivers 535.43 to 535.98, version 3 has another layout or is missing.
        let list_processes = match nvmlDeviceGetComputeRunningProcesses_v2::REAL.address() {
            Some(_) => nvmlDeviceGetComputeRunningProcesses_v2,
            None => nvmlDeviceGetComputeRunningProcesses_v3,
        };
        // A retry follows a longer list, or a program that shut NVML down once too often.
        for _ in 0..4 {
            let mut count = list.len() as c_uint;
            match list_processes(self.0, &mut count, list.as_mut_ptr()) {
                SUCCESS => {
                    let known = list
                        .iter()
                        .take(count as usize)
                        .filter(|process| process.used != NOT_AVAILABLE);
                    return Some(
                        known
                            .map(|process| Booking { pid: process.pid, bytes: process.used })
                            .collect(),
                    );
                }
                NOT_SUPPORTED => return Some(Vec::new()),
                INSUFFICIENT_SIZE => list.resize(count as usize + 64, ProcessInfo::default()),
                UNINITIALIZED if nvmlInit_v2() == SUCCESS => {}
                _ => break,
            }
        }
        None
    }
}
