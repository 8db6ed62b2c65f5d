//! The addresses at which host memory stands in for a card's. The driver calls them the host's.

use crate::cuda::{Device, Handle};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The size and the device of each range, by its start. No other lock is taken under this one.
static RANGES: Mutex<BTreeMap<Handle, (u64, Device)>> = Mutex::new(BTreeMap::new());
/// Set with the first range, so that all other programs take no lock here.
static HAS_HAD_ANY: AtomicBool = AtomicBool::new(false);

fn ranges() -> MutexGuard<'static, BTreeMap<Handle, (u64, Device)>> {
    RANGES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn has_had_any() -> bool {
    HAS_HAD_ANY.load(Relaxed)
}

pub fn add(start: Handle, bytes: u64, device: Device) {
    HAS_HAD_ANY.store(true, Relaxed);
    ranges().insert(start, (bytes, device));
}

pub fn remove(start: Handle) {
    if has_had_any() {
        ranges().remove(&start);
    }
}

/// The device whose memory the program takes `address` for, if host memory stands in there.
pub fn device_at(address: Handle) -> Option<Device> {
    if !has_had_any() {
        return None;
    }
    let (&start, &(bytes, device)) = ranges().range(..=address).next_back()?;
    (((address - start) as u64) < bytes).then_some(device)
}
