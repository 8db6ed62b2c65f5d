//! Hooks for stream-ordered pools, the synchronisations that trim them, and graph capture.

use super::blocks::{Location, Placement, block};
use super::unbooked::managed_is_allowed;
use super::{Argument, Out, release, stand_ins, waiting};
use crate::admission::{Pooled, admit};
use crate::cuda::{self, Handle, OUT_OF_MEMORY};
use crate::device_state::{Cause, DeviceState};
use crate::host_memory::{Movable, OnHost, release_idle_before_growing};
use crate::ledger::Fault;
use crate::process::{self, Home, Process};
use crate::refusals;
use crate::symbol::{SUCCESS, Status};
use crate::traced_blocks::Source;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Set at the first allocation from a pool, so that programs without pools synchronise at no cost.
static USES_POOLS: AtomicBool = AtomicBool::new(false);

/// How many captures have begun. Until the first, copies and tensors need not ask about their
/// stream.
static CAPTURES_BEGUN: AtomicU64 = AtomicU64::new(0);

/// A pointer that is only passed on.
type Opaque = *mut c_void;

hooks! { CUDA;
    cuMemAllocAsync: (out: Out, bytes: u64, stream: Handle)
        => |real| allocate(out, bytes, None, stream, real);
    cuMemAllocAsync_ptsz: (out: Out, bytes: u64, stream: Handle)
        => |real| allocate(out, bytes, None, per_thread(stream), real);
    cuMemAllocFromPoolAsync: (out: Out, bytes: u64, pool: Handle, stream: Handle)
        => |real| allocate(out, bytes, Some(pool), stream, real);
    cuMemAllocFromPoolAsync_ptsz: (out: Out, bytes: u64, pool: Handle, stream: Handle)
        => |real| allocate(out, bytes, Some(pool), per_thread(stream), real);

    cuMemPoolCreate: (out: Out, placement: Argument<Placement>)
        => |real| note_home(real(), out, || placement.get().map(Placement::home));
    cuMemGetDefaultMemPool | cuMemGetMemPool: (out: Out, location: Argument<Location>, kind: c_int)
        => |real| note_home(real(), out, || location.get().map(|location| location.home(kind)));
    cuMemPoolTrimTo: (pool: Handle, keep: usize)
        => |real| release(Cause::Other, || {
            stand_ins::update(|held| {
                held.pool_behind(pool).inspect(|&on_host| _ = cuda::cuMemPoolTrimTo(on_host, 0));
            });
            real()
        });
    cuMemPoolDestroy: (pool: Handle)
        => |real| release(Cause::Other, || destroy_pool(pool, real));

    cuCtxSynchronize: ()
        => |real| synchronise(|| waiting(real));
    cuCtxSynchronize_v2 | cuStreamSynchronize | cuStreamSynchronize_ptsz
    | cuEventSynchronize: (handle: Handle)
        => |real| synchronise(|| waiting(real));

    cuStreamBeginCapture | cuStreamBeginCapture_ptsz: (stream: Handle)
        => |real| begin_capture(real);
    cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz: (stream: Handle, mode: c_int)
        => |real| begin_capture(real);
    cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz: (
        stream: Handle, graph: Handle, nodes: Opaque, edges: Opaque, count: usize, mode: c_int
    ) => |real| begin_capture(real);
    cuStreamBeginRecaptureToGraph | cuStreamBeginRecaptureToGraph_ptsz: (
        stream: Handle, mode: c_int, graph: Handle, callback: Opaque, data: Opaque
    ) => |real| begin_capture(real);
    cuStreamEndCapture: (stream: Handle, graph: Opaque)
        => |real| end_capture(stream, real);
    cuStreamEndCapture_ptsz: (stream: Handle, graph: Opaque)
        => |real| end_capture(per_thread(stream), real);
}

/// Gives a `_ptsz` call's stream a handle that works in any call. In a `_ptsz` call, the null
/// stream is the thread's own.
pub fn per_thread(stream: Handle) -> Handle {
    const STREAM_PER_THREAD: Handle = 2;
    if stream == 0 { STREAM_PER_THREAD } else { stream }
}

/// Grants or refuses an allocation from `pool`, or from the current pool of the stream's device.
fn allocate(
    out: Out,
    bytes: u64,
    pool: Option<Handle>,
    stream: Handle,
    real: impl Fn() -> Status,
) -> Status {
    process::with(|process| {
        let capturing = process.captures > 0;
        // A captured allocation is only a node: its graph takes the memory at launch.
        if capturing && cuda::is_capturing(stream) {
            return None;
        }
        let stream_device = cuda::relaxed(|| cuda::stream_device(stream))?;
        let pool = pool.or_else(|| cuda::relaxed(|| cuda::current_pool(stream_device)))?;
        let device = match process.pool_homes.get(&pool) {
            None => stream_device,
            Some(&Home::Gpu(device)) => device,
            Some(Home::Host) => return None,
            Some(Home::Managed) => return refuse_to_measure_managed_pool(process),
        };
        USES_POOLS.store(true, Relaxed);
        process.trial.count_request(bytes);
        let block = block(bytes, out, &real, |address| cuda::cuMemFreeAsync(address, stream));
        let (on_card, state) = (Pooled { block, pool, stream }, process.state_on(device)?);
        let status = if state.host_terms().is_on() {
            state.pools.note_request(pool, stream, bytes);
            if !capturing {
                state.observe(Cause::Other);
                release_idle_before_growing(state, pool, stream, bytes);
            }
            let on_host = OnHost::FromPool { pool, stream };
            admit(state, &Movable { on_card, on_host, bytes, out }, capturing)
        } else {
            on_card.admit(state, capturing)
        };
        refusals::note_answer(process.trial, device, bytes, status);
        if let Some(address) = out.get().filter(|_| status == SUCCESS) {
            process.traced_blocks.add(device, address, bytes, Source::Pool);
        }
        Some(status)
    })
    .unwrap_or_else(real)
}

/// Reports a pool of managed memory as a fault. Returns a refusal where managed memory is
/// forbidden, and otherwise `None`, so that the call is forwarded.
fn refuse_to_measure_managed_pool(process: &Process) -> Option<Status> {
    process.trial.ledger().report(Fault::ManagedPool);
    (!managed_is_allowed()).then_some(OUT_OF_MEMORY)
}

/// Records where the memory of the pool in `out` lives, if the call succeeded.
fn note_home(status: Status, out: Out, home: impl Fn() -> Option<Home>) -> Status {
    if status == SUCCESS {
        process::with(|process| process.pool_homes.insert(out.get()?, home()?));
    }
    status
}

/// Destroys and forgets `pool` under the mutex, so that no thread asks about a pool that is gone.
fn destroy_pool(pool: Handle, real: impl Fn() -> Status) -> Status {
    process::with(|process| {
        let status = real();
        if status == SUCCESS {
            process.pool_homes.remove(&pool);
            for state in &mut process.devices {
                state.pools.remove(pool);
                state.on_host.destroy_pool_behind(pool).inspect(|&it| state.pools.remove(it));
            }
        }
        Some(status)
    })
    .unwrap_or_else(real)
}

/// Runs a synchronisation. If it may trim a pool, there is a reading before it, and one after it
/// where another process could take the room.
fn synchronise(real: impl Fn() -> Status) -> Status {
    let reserved =
        |process: &Process| process.devices.iter().map(|state| state.pools.reserved()).sum::<u64>();
    let if_shrinkable = |process: &mut Process| {
        (process.devices.iter().any(|state| state.pools.may_shrink())).then(|| reserved(process))
    };
    let Some(before) = USES_POOLS.load(Relaxed).then(|| process::with(if_shrinkable)).flatten()
    else {
        return real();
    };
    process::observe(Cause::Other);
    let status = real();
    let needs_no_reading = |process: &mut Process| {
        Some(process.devices.iter().all(DeviceState::is_alone) || reserved(process) == before)
    };
    if process::with(needs_no_reading) != Some(true) {
        process::observe(Cause::Other);
    }
    status
}

/// Whether work on `stream` only becomes a node of a graph.
pub fn is_captured(stream: Handle) -> bool {
    capture_number(|| stream) > 0
}

/// The number of the latest capture, from 1, if `stream` is being captured. Otherwise zero.
pub fn capture_number(stream: impl FnOnce() -> Handle) -> u16 {
    match CAPTURES_BEGUN.load(Relaxed) {
        begun if begun > 0 && cuda::is_capturing(stream()) => begun.try_into().unwrap_or(u16::MAX),
        _ => 0,
    }
}

/// Starts a capture and counts it. It holds the mutex, so that no capture starts while another
/// thread waits for its frees.
fn begin_capture(real: impl Fn() -> Status) -> Status {
    CAPTURES_BEGUN.fetch_add(1, Relaxed);
    process::with(|process| {
        let status = real();
        process.captures += usize::from(status == SUCCESS);
        Some(status)
    })
    .unwrap_or_else(real)
}

/// Ends a capture and stops counting it. An invalidated capture ends with an error, so the stream's
/// state decides, not the status.
fn end_capture(stream: Handle, real: impl Fn() -> Status) -> Status {
    let was_capturing = cuda::is_capturing(stream);
    let status = real();
    if was_capturing && !cuda::is_capturing(stream) {
        process::update(|process| process.captures = process.captures.saturating_sub(1));
    }
    status
}
