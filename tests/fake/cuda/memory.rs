//! The fake driver's allocations and kernels.

use crate::card::{self, MIB};
use crate::model::{Kind, OUT_OF_MEMORY};
use crate::streams::synchronises;
use crate::{
    INVALID_CONTEXT, INVALID_VALUE, change, current_device, look, put, put_if, text, visible,
};
use std::cell::Cell;
use std::ffi::c_char;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub type Out<'a> = Option<&'a mut usize>;

const NOT_SUPPORTED: i32 = 801;
const HOST_NUMA: i32 = 3;

/// A range of addresses that no other block has. As on a real card, none lies within another.
pub fn new_addresses(bytes: u64) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1 << 41);
    NEXT.fetch_add((bytes.clamp(1, 1 << 35) as usize).next_multiple_of(4096), Relaxed)
}

/// Whether `placement` is on the host, or the status of a driver that has no such memory.
pub fn is_on_host(placement: &[i32; 4]) -> Result<bool, i32> {
    let lacks_it = card::setting("FAKE_GPU_LACKS_HOST_MEMORY", 0) > 0;
    if placement[2] == HOST_NUMA && lacks_it {
        Err(NOT_SUPPORTED)
    } else {
        Ok(placement[2] == HOST_NUMA)
    }
}

fn allocate(out: Out, kind: Kind, bytes: u64) -> i32 {
    if out.is_none() {
        return INVALID_VALUE;
    }
    let handle = Cell::new(new_addresses(bytes));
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
        if let Some((Kind::Virtual(references) | Kind::VirtualOnHost(references), _)) =
            memory.blocks.get_mut(&handle)
        {
            *references = references.saturating_add_signed(step);
        }
        memory
            .blocks
            .retain(|_, &mut (kind, _)| !matches!(kind, Kind::Virtual(0) | Kind::VirtualOnHost(0)));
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
    fn cuPointerGetAttribute(value: Option<&mut u32>, attribute: i32, address: usize) {
        const MEMORY_TYPE: i32 = 2;
        match attribute {
            MEMORY_TYPE => put(value, crate::copies::memory_type(address)),
            _ => put(value, (address == MANAGED_VARIABLE).into()),
        }
    }
    fn cuMemHostAlloc(out: Out, bytes: u64, _: u32) {
        let lacks_it = card::setting("FAKE_GPU_LACKS_HOST_MEMORY", 0) > 1;
        if lacks_it { OUT_OF_MEMORY } else { allocate(out, Kind::PinnedHost, bytes) }
    }
    fn cuArrayCreate_v2(out: Out, shape: &[u64; 3]) {
        allocate(out, Kind::Plain, shape[0] * shape[1] * 4)
    }
    fn cuArray3DCreate_v2(out: Out, shape: &[u64; 5]) {
        allocate(out, Kind::Plain, shape[0] * shape[1] * shape[2] * 4)
    }
    fn cuMipmappedArrayCreate(out: Out, shape: &[u64; 5], _: u32) {
        allocate(out, Kind::Plain, shape[0] * shape[1] * shape[2] * 5)
    }
    fn cuMemFree_v2(address: usize) {
        if look(|memory| memory.is_on_host(address)) { INVALID_VALUE } else { free(address) }
    }
    fn cuMemFreeHost(address: usize) {
        let kind = look(|memory| memory.blocks.get(&address).map(|&(kind, _)| kind));
        if kind.is_none_or(|kind| kind == Kind::PinnedHost) { free(address) } else { INVALID_VALUE }
    }
    fn cuArrayDestroy(array: usize) { free(array) }
    fn cuMipmappedArrayDestroy(array: usize) { free(array) }

    fn cuMemCreate(out: Out, bytes: u64, placement: &[i32; 4], _: u64) {
        match is_on_host(placement) {
            Ok(true) => allocate(out, Kind::VirtualOnHost(1), bytes),
            Ok(false) => allocate(out, Kind::Virtual(1), bytes),
            Err(status) => status,
        }
    }
    fn cuMemMap(address: usize, _: u64, _: u64, handle: usize, _: u64) {
        change(|memory| _ = memory.mappings.insert(address, handle));
        add_references(handle, 1)
    }
    fn cuMemUnmap(address: usize, _: u64) {
        let handle = look(|memory| memory.mappings.get(&address).copied());
        change(|memory| _ = memory.mappings.remove(&address));
        add_references(handle.unwrap_or(0), -1)
    }
    fn cuMemRetainAllocationHandle(out: Out, address: usize) {
        let handle = look(|memory| memory.mappings.get(&address).copied());
        handle.map_or(INVALID_VALUE, |handle| put_if(add_references(handle, 1), out, handle))
    }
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
