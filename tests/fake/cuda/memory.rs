//! The fake driver's allocations and kernels.

use crate::card::{self, MIB};
use crate::model::Kind;
use crate::streams::synchronises;
use crate::{
    INVALID_CONTEXT, INVALID_VALUE, change, current_device, look, new_handle, put, put_if, text,
    visible,
};
use std::cell::Cell;
use std::ffi::c_char;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub type Out<'a> = Option<&'a mut usize>;

fn allocate(out: Out, kind: Kind, bytes: u64) -> i32 {
    if out.is_none() {
        return INVALID_VALUE;
    }
    // As on a real card, no block lies within another.
    static NEXT: AtomicUsize = AtomicUsize::new(1 << 41);
    let room = (bytes.clamp(1, 1 << 34) as usize).next_multiple_of(4096);
    let handle = Cell::new(NEXT.fetch_add(room, Relaxed));
    // A test keeps the call going for as long as this file is there.
    while std::fs::exists("stall").unwrap() {
        std::fs::write("stalled", "").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    let status = change(|memory| {
        if kind == Kind::Plain && bytes <= MIB {
            // Small blocks lie side by side, so that their addresses tell which share a page.
            let last = memory.blocks.range(FIRST_SMALL_BLOCK..).next_back();
            handle.set(last.map_or(FIRST_SMALL_BLOCK, |(address, (_, bytes))| {
                address + (*bytes).max(1) as usize
            }));
        }
        memory.blocks.insert(handle.get(), (kind, bytes));
    });
    put_if(status, out, handle.get())
}

fn free(handle: usize) -> i32 {
    synchronises();
    change(|memory| _ = memory.blocks.remove(&handle))
}

fn add_references(handle: usize, step: i32) -> i32 {
    change(|memory| {
        if let Some((Kind::Virtual(references), _)) = memory.blocks.get_mut(&handle) {
            *references = references.saturating_add_signed(step);
        }
        memory.blocks.retain(|_, &mut (kind, _)| kind != Kind::Virtual(0));
    })
}

/// A kernel's name is the MiB that its first launch takes, and its handle is made from that.
const FIRST_KERNEL: usize = 1 << 40;
const MANAGED_VARIABLE: usize = FIRST_KERNEL - 1;
const FIRST_SMALL_BLOCK: usize = 1 << 44;

driver! {
    fn cuMemGetInfo_v2(free: Option<&mut u64>, total: Option<&mut u64>) {
        let Some(device) = current_device() else { return INVALID_CONTEXT };
        put(free, card::USABLE.saturating_sub(card::used(visible()[device])));
        put(total, card::USABLE);
        0
    }
    fn cuMemAlloc_v2(out: Out, bytes: u64) { allocate(out, Kind::Plain, bytes) }
    fn cuMemAllocPitch_v2(out: Out, pitch: &mut u64, width: u64, height: u64, _: u32) {
        *pitch = width.next_multiple_of(512);
        allocate(out, Kind::Plain, *pitch * height)
    }
    fn cuMemAllocManaged(out: Out, bytes: u64, _: u32) {
        if bytes > card::USABLE.saturating_sub(card::used(0)) {
            card::tell("managed memory oversubscribed");
        }
        allocate(out, Kind::Managed, bytes)
    }
    // A variable's name is its MiB. It takes no device memory until it is touched.
    fn cuLibraryGetManaged(out: Out, bytes: Option<&mut u64>, _: usize, name: *const c_char) {
        put(bytes, text(name).parse::<u64>().unwrap() * MIB);
        put(out, MANAGED_VARIABLE)
    }
    fn cuPointerGetAttribute(is_managed: Option<&mut u32>, _: i32, address: usize) {
        put(is_managed, (address == MANAGED_VARIABLE).into())
    }
    fn cuMemHostAlloc(out: Out, bytes: u64, _: u32) { allocate(out, Kind::PinnedHost, bytes) }
    fn cuArrayCreate_v2(out: Out, shape: &[u64; 3]) {
        allocate(out, Kind::Plain, shape[0] * shape[1] * 4)
    }
    fn cuArray3DCreate_v2(out: Out, shape: &[u64; 5]) {
        allocate(out, Kind::Plain, shape[0] * shape[1] * shape[2] * 4)
    }
    fn cuMipmappedArrayCreate(out: Out, shape: &[u64; 5], _: u32) {
        allocate(out, Kind::Plain, shape[0] * shape[1] * shape[2] * 5)
    }
    fn cuMemFree_v2(address: usize) { free(address) }
    fn cuMemFreeHost(address: usize) {
        let kind = look(|memory| memory.blocks.get(&address).map(|&(kind, _)| kind));
        if kind.is_none_or(|kind| kind == Kind::PinnedHost) { free(address) } else { INVALID_VALUE }
    }
    fn cuArrayDestroy(array: usize) { free(array) }
    fn cuMipmappedArrayDestroy(array: usize) { free(array) }

    fn cuMemCreate(out: Out, bytes: u64, placement: &[i32; 4], _: u64) {
        // A device, or one of its locality domains.
        if matches!(placement[2], 1 | 6) {
            allocate(out, Kind::Virtual(1), bytes)
        } else {
            put(out, new_handle())
        }
    }
    // An allocation is mapped at the address that equals its handle.
    fn cuMemMap(_: usize, _: u64, _: u64, handle: usize, _: u64) { add_references(handle, 1) }
    fn cuMemUnmap(address: usize, _: u64) { add_references(address, -1) }
    fn cuMemRelease(handle: usize) { add_references(handle, -1) }

    fn cuModuleGetFunction(out: Out, _: usize, name: *const c_char) {
        put(out, FIRST_KERNEL + text(name).parse::<usize>().unwrap())
    }
    fn cuModuleUnload(_: usize) {
        change(|memory| memory.blocks.retain(|_, &mut (kind, _)| kind != Kind::Implicit))
    }
    fn cuLaunchKernel(kernel: usize) {
        if look(|memory| memory.blocks.contains_key(&kernel)) {
            return 0;
        }
        change(|memory| {
            memory.blocks.insert(kernel, (Kind::Implicit, (kernel - FIRST_KERNEL) as u64 * MIB));
        })
    }
}
