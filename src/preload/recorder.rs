//! Writes this process's events to the trial's log, in a trial that records.

use crate::cuda::{Device, Handle};
use crate::ledger::{Account, Booking, Event, EventLog, MAX_GPUS, Mapping, What};
use crate::trial::Trial;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

static LOG: OnceLock<Option<Mapping<EventLog>>> = OnceLock::new();
/// This process's id, which would cost a system call at each tensor.
static PID: AtomicU32 = AtomicU32::new(0);
/// NVML's index for each of CUDA's devices that this process has used.
static GPUS: [AtomicU8; MAX_GPUS] = [const { AtomicU8::new(0) }; MAX_GPUS];

/// Gets ready to record on `device`, which is NVML's GPU `index`, if the trial records.
pub fn start(trial: &Trial, device: Device, index: usize) {
    let path = trial.ledger().event_log.text();
    LOG.get_or_init(|| Mapping::open(Path::new(path.lines().next()?)).ok());
    PID.store(std::process::id(), Relaxed);
    GPUS.get(device as usize).inspect(|gpu| gpu.store(index as u8, Relaxed));
}

fn log() -> Option<&'static EventLog> {
    LOG.get()?.as_deref()
}

pub fn is_on() -> bool {
    log().is_some()
}

/// Records what this process did on `device`.
pub fn add(device: Device, what: What) {
    if let Some((log, gpu)) = log().zip(GPUS.get(device as usize)) {
        log.add(Event { pid: PID.load(Relaxed), gpu: gpu.load(Relaxed), what });
    }
}

/// Records that the memory at `address` is about to go back to the driver.
pub fn add_release(address: Handle) {
    if let Some(log) = log() {
        let what = What::Released { address: address as u64 };
        log.add(Event { pid: PID.load(Relaxed), gpu: 0, what });
    }
}

/// Records each of the tree's processes whose figure in `bookings` is new. That includes those that
/// have gone, which cannot say so themselves. Call it under the ledger's lock.
pub fn add_levels(device: Device, account: &Account, bookings: &[Booking]) {
    let Some((log, gpu)) = log().zip(GPUS.get(device as usize)) else {
        return;
    };
    for holder in account.holders() {
        let pid = holder.pid.get() as u32;
        let own = bookings.iter().find(|booking| booking.pid == pid);
        let bytes = own.map_or(0, |&own| account.level(&[own], Some(PID.load(Relaxed))).total);
        if bytes != holder.recorded.get() {
            holder.recorded.set(bytes);
            log.add(Event { pid, gpu: gpu.load(Relaxed), what: What::Holds { bytes } });
        }
    }
}
