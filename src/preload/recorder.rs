//! Writes this process's events to the trial's log, in a trial that records.

use crate::cuda::{Device, Handle};
use crate::ledger::{
    Account, Booking, Event, EventLog, Figure, Holder, Level, MAX_GPUS, MIB, Mapping, StackTable,
    What,
};
use crate::stacks::{self, Frames};
use crate::trial::Trial;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

/// Kernels and stacks that grow by this much at once get a stack. PyTorch's own code takes less.
const LARGE_STEP: u64 = 128 * MIB;

static LOG: OnceLock<Option<Mapping<EventLog>>> = OnceLock::new();
/// This process's id. It is kept here, since asking for it would cost a system call at each tensor.
static PID: AtomicU32 = AtomicU32::new(0);
/// NVML's index for each of CUDA's devices that this process has used.
static GPUS: [AtomicU8; MAX_GPUS] = [const { AtomicU8::new(0) }; MAX_GPUS];

/// Gets ready to record on `device`, which is NVML's GPU `index`.
pub fn start(trial: &Trial, device: Device, index: usize) {
    let path = trial.ledger().event_log.text();
    LOG.get_or_init(|| Mapping::open(Path::new(path.lines().next()?)).ok());
    PID.store(std::process::id(), Relaxed);
    GPUS.get(device as usize).inspect(|gpu| gpu.store(index as u8, Relaxed));
}

/// The log, if the trial records.
fn log() -> Option<&'static EventLog> {
    LOG.get()?.as_deref().filter(|log| log.takes_events.get() != 0)
}

pub fn is_on() -> bool {
    log().is_some()
}

/// The table of stacks. A trial that does not record has one too, for its refused requests.
pub fn stack_table() -> Option<&'static StackTable> {
    Some(&LOG.get()?.as_deref()?.stacks)
}

/// How often the log has started afresh, as it does for each test under pytest.
pub fn generation() -> u64 {
    log().map_or(0, |log| log.generation.get())
}

/// How many events the trial has recorded so far, in all its processes.
pub fn events_so_far() -> u32 {
    log().map_or(0, |log| log.count().try_into().unwrap_or(u32::MAX))
}

/// NVML's index for CUDA's `device`, which this process has used.
pub fn gpu_of(device: Device) -> Option<u8> {
    GPUS.get(device as usize).map(|gpu| gpu.load(Relaxed))
}

/// How many small blocks to record. `None` unless the trial records. Under pytest it is all of
/// them, since a test's figure needs them.
pub fn most_small_blocks() -> Option<u64> {
    log().map(|log| if generation() > 0 { u64::MAX } else { log.most_small_blocks.get() })
}

/// Counts a tiny tensor, and says whether it is among the first of this generation.
pub fn is_an_early_tiny_tensor() -> bool {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    static COUNTED_IN: AtomicU64 = AtomicU64::new(0);
    if COUNTED_IN.load(Relaxed) != generation() {
        COUNTED_IN.store(generation(), Relaxed);
        COUNT.store(0, Relaxed);
    }
    log().is_some_and(|log| COUNT.fetch_add(1, Relaxed) < log.most_small_blocks.get())
}

/// Under pytest, records the processes that have exited. A reading would do that too, but a tensor
/// from the cache causes no reading, and would then seem to have been held beside their memory.
pub fn add_departures(trial: &Trial) {
    let Some(log) = log().filter(|_| generation() > 0) else {
        return;
    };
    for (gpu, account) in (0..).zip(&trial.ledger().accounts) {
        for holder in account.holders().filter(|holder| holder.recorded.get() != 0) {
            let pid = holder.pid.get() as u32;
            if pid != PID.load(Relaxed) && has_exited(pid) {
                holder.recorded.set(0);
                log.add(Event { pid, gpu, what: What::Holds { bytes: 0 } });
            }
        }
    }
}

fn has_exited(pid: u32) -> bool {
    unsafe extern "C" {
        safe fn getpgid(pid: u32) -> i32;
    }
    getpgid(pid) < 0
}

/// Records what this process did on `device`.
pub fn add(device: Device, what: What) {
    add_for(PID.load(Relaxed), device, what);
}

fn add_for(pid: u32, device: Device, what: What) {
    if let Some((log, gpu)) = log().zip(GPUS.get(device as usize)) {
        log.add_clock();
        log.add(Event { pid, gpu: gpu.load(Relaxed), what });
    }
}

/// Records what this process did, where the GPU is not known or none is meant.
pub fn add_on_no_gpu(what: What) {
    if let Some(log) = log() {
        log.add_clock();
        log.add(Event { pid: PID.load(Relaxed), gpu: 0, what });
    }
}

/// Records that the memory at `address` is about to go back to the driver.
pub fn add_release(address: Handle) {
    add_on_no_gpu(What::Released { address: address as u64 });
}

/// Records that the program has set one of its context's limits.
pub fn add_limit(limit: u32, value: u64) {
    if is_on() {
        add_on_no_gpu(What::SetLimit { limit, value, stack: stacks::take(0, Frames::All) });
    }
}

/// Records each of the tree's processes whose figures in `bookings` are new. That includes those
/// that have gone, which cannot say so themselves. Call it under the ledger's lock.
pub fn add_levels(device: Device, account: &Account, bookings: &[Booking]) {
    if !is_on() {
        return;
    }
    let reader = PID.load(Relaxed);
    let level_of = |holder: &Holder| {
        let own = bookings.iter().find(|booking| u64::from(booking.pid) == holder.pid.get());
        own.map(|&own| account.level(&[own], Some(reader))).unwrap_or_default()
    };
    // Where only the card's usage is known, all of it is booked to the reader. Under pytest, that
    // must not make the other processes seem to have gone.
    let is_unknown = |pid| {
        pid != reader && account.is_by_card.get() != 0 && generation() > 0 && !has_exited(pid)
    };
    let holders = account.holders().filter(|holder| !is_unknown(holder.pid.get() as u32));
    let mut levels = Vec::from_iter(holders.map(|holder| (holder, level_of(holder))));
    // Those that have shrunk come first, or the sum would pass through a level that never was.
    levels.sort_by_key(|(holder, level)| level.total > holder.recorded.get());
    for (holder, Level { total: bytes, context, allocations, .. }) in levels {
        let pid = holder.pid.get() as u32;
        let parts = [context / MIB, (bytes - context - allocations) / MIB];
        let earlier = holder.recorded_parts.each_ref().map(Figure::get);
        if parts != earlier {
            holder.recorded_parts.iter().zip(parts).for_each(|(place, mib)| place.set(mib));
            let [context_mib, implicit_mib] = parts.map(|mib| mib as u32);
            add_for(pid, device, What::Parts { context_mib, implicit_mib });
        }
        let step = parts[1].saturating_sub(earlier[1]) * MIB;
        if step >= LARGE_STEP && pid == reader {
            add(device, What::Grew { bytes: step, stack: stacks::take(0, Frames::All) });
        }
        if bytes != holder.recorded.get() {
            holder.recorded.set(bytes);
            add_for(pid, device, What::Holds { bytes });
        }
    }
}
