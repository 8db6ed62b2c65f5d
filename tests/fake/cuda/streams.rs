//! The fake driver's pools, graphs and capture. Work finishes only when it is waited for.

use crate::memory::{Out, is_on_host, new_addresses};
use crate::model::Memory;
use crate::{card, change, look, new_handle, put, put_if};
use std::cell::Cell;
use std::sync::Mutex;

const DEFAULT_POOL: usize = 0x100;
const RELAXED: i32 = 2;
const CAPTURE_UNSUPPORTED: i32 = 900;
const CAPTURE_INVALIDATED: i32 = 901;

struct Capture {
    stream: usize,
    bytes: u64,
    is_valid: bool,
}

static CAPTURE: Mutex<Option<Capture>> = Mutex::new(None);
thread_local!(static CAPTURE_MODE: Cell<i32> = const { Cell::new(0) });

/// Invalidates a capture that is under way, and says whether there was one.
pub fn synchronises() -> bool {
    let mut capture = CAPTURE.lock().unwrap();
    capture.iter_mut().for_each(|capture| capture.is_valid = false);
    capture.is_some()
}

pub fn is_capturing(stream: usize) -> bool {
    CAPTURE.lock().unwrap().as_ref().is_some_and(|capture| capture.stream == stream)
}

/// Calls that are not stream-ordered invalidate a capture too, except in relaxed mode.
fn breaks_capture() -> bool {
    CAPTURE_MODE.get() != RELAXED && synchronises()
}

fn synchronise(stream: Option<usize>) -> i32 {
    if synchronises() {
        return CAPTURE_UNSUPPORTED;
    }
    change(|memory| {
        for pool in memory.pools.values_mut() {
            pool.pending.retain(|&(other, _)| stream.is_some_and(|stream| stream != other));
            pool.trim_to(pool.threshold);
        }
    })
}

fn allocate(out: Out, bytes: u64, pool: usize, stream: usize) -> i32 {
    let address = new_addresses(bytes);
    if let Some(capture) =
        CAPTURE.lock().unwrap().as_mut().filter(|capture| capture.stream == stream)
    {
        capture.bytes += bytes;
        return put(out, address);
    }
    let attempt = |is_card_full: bool| {
        change(|memory| {
            memory
                .pools
                .entry(pool)
                .or_default()
                .allocate(address, bytes, |other| is_card_full || other == stream)
        })
    };
    put_if(if attempt(false) == 0 { 0 } else { attempt(true) }, out, address)
}

fn free(memory: &mut Memory, address: usize, stream: usize) {
    for pool in memory.pools.values_mut() {
        pool.pending.extend(pool.blocks.remove(&address).map(|bytes| (stream, bytes)));
    }
}

driver! {
    fn cuDeviceGetMemPool(out: Out, _: i32) { put(out, DEFAULT_POOL) }
    fn cuMemPoolCreate(out: Out, placement: &[i32; 4]) {
        let pool = new_handle();
        let status = is_on_host(placement).map(|is_on_host| {
            change(|memory| memory.pools.entry(pool).or_default().is_on_host = is_on_host)
        });
        put_if(status.unwrap_or_else(|status| status), out, pool)
    }
    fn cuMemPoolDestroy(pool: usize) { change(|memory| drop(memory.pools.remove(&pool))) }
    fn cuMemPoolSetAttribute(pool: usize, _: i32, threshold: &u64) {
        change(|memory| memory.pools.entry(pool).or_default().threshold = *threshold)
    }
    fn cuMemPoolGetAttribute(pool: usize, attribute: i32, value: Option<&mut u64>) {
        if breaks_capture() {
            return CAPTURE_UNSUPPORTED;
        }
        let pool = look(|memory| memory.pools.get(&pool).cloned()).unwrap_or_default();
        put(value, [pool.threshold, pool.reserved, 0, pool.used()][attribute as usize - 4])
    }
    fn cuMemPoolTrimTo(pool: usize, keep: u64) {
        if breaks_capture() {
            return CAPTURE_UNSUPPORTED;
        }
        change(|memory| memory.pools.entry(pool).or_default().trim_to(keep))
    }
    fn cuMemAllocAsync(out: Out, bytes: u64, stream: usize) {
        allocate(out, bytes, DEFAULT_POOL, stream)
    }
    fn cuMemAllocAsync_ptsz(out: Out, bytes: u64, stream: usize) {
        card::tell("per-thread allocation");
        allocate(out, bytes, DEFAULT_POOL, stream)
    }
    fn cuMemAllocFromPoolAsync(out: Out, bytes: u64, pool: usize, stream: usize) {
        allocate(out, bytes, pool, stream)
    }
    fn cuMemFreeAsync(address: usize, stream: usize) {
        change(|memory| free(memory, address, stream))
    }
    fn cuCtxSynchronize() { synchronise(None) }
    fn cuStreamSynchronize(stream: usize) { synchronise(Some(stream)) }

    fn cuThreadExchangeStreamCaptureMode(mode: &mut i32) {
        *mode = CAPTURE_MODE.replace(*mode);
        0
    }
    fn cuStreamBeginCapture_v2(stream: usize, _: i32) {
        *CAPTURE.lock().unwrap() = Some(Capture { stream, bytes: 0, is_valid: true });
        0
    }
    fn cuStreamIsCapturing(stream: usize, state: Option<&mut i32>) {
        put(state, is_capturing(stream).into())
    }
    // A graph needs no instantiating here: its handle is one more than the bytes that it allocates.
    fn cuStreamEndCapture(_: usize, graph: Out) {
        match CAPTURE.lock().unwrap().take() {
            Some(capture) if capture.is_valid => put(graph, capture.bytes as usize + 1),
            _ => CAPTURE_INVALIDATED,
        }
    }
    fn cuGraphLaunch(graph: usize, _: usize) {
        change(|memory| memory.graph_reserve = memory.graph_reserve.max(graph as u64 - 1))
    }
    fn cuDeviceGetGraphMemAttribute(_: i32, _: i32, bytes: Option<&mut u64>) {
        put(bytes, look(|memory| memory.graph_reserve))
    }
    fn cuDeviceGraphMemTrim(_: i32) { change(|memory| memory.graph_reserve = 0) }
}
