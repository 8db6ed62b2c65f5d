//! A fake `libcuda.so.1`: devices, contexts, and looking functions up.

#![allow(non_snake_case)]

// The fake NVML uses the other half.
#[allow(dead_code)]
#[path = "../card.rs"]
mod card;
mod model;

/// Exports driver functions and lists them, with their addresses, in `FUNCTIONS`.
macro_rules! driver {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {
        $(#[unsafe(no_mangle)] pub(crate) extern "C" fn $name($($argument: $type),*) -> i32 $body)*
        pub const FUNCTIONS: &[(&str, *const ())] = &[$((stringify!($name), $name as *const ())),*];
    };
}

mod copies;
mod memory;
mod streams;
mod variants;

use model::{Kind, Memory};
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const INVALID_VALUE: i32 = 1;
const NOT_INITIALIZED: i32 = 3;
const NO_DEVICE: i32 = 100;
const INVALID_CONTEXT: i32 = 201;
const NOT_FOUND: i32 = 500;

static MEMORY: Mutex<Vec<Memory>> = Mutex::new(Vec::new());
/// A context's handle is its device's ordinal plus one, and a multiple of 16 unless it is primary.
static CURRENT: AtomicUsize = AtomicUsize::new(0);

/// The cards behind CUDA's ordinals.
fn visible() -> Vec<usize> {
    let mut cards = Vec::from_iter(0..card::count());
    let is_by_bus = std::env::var("CUDA_DEVICE_ORDER").is_ok_and(|order| order == "PCI_BUS_ID");
    if card::setting("FAKE_GPU_FASTEST_LAST", 0) != 0 && !is_by_bus {
        cards.reverse();
    }
    let Ok(list) = std::env::var("CUDA_VISIBLE_DEVICES") else {
        return cards;
    };
    let by_uuid = |name: &str| cards.iter().find(|&&gpu| card::uuid(gpu) == name);
    let find =
        |name: &str| by_uuid(name).or_else(|| cards.get(name.parse::<usize>().ok()?)).copied();
    list.split(',').map_while(find).collect()
}

fn new_handle() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(16, Relaxed)
}

fn current_device() -> Option<usize> {
    (CURRENT.load(Relaxed) % 16).checked_sub(1)
}

fn change_on(device: usize, change: impl Fn(&mut Memory)) -> i32 {
    MEMORY.lock().unwrap()[device].change(visible()[device], change)
}

fn change(change: impl Fn(&mut Memory)) -> i32 {
    current_device().map_or(INVALID_CONTEXT, |device| change_on(device, change))
}

fn look<T>(look: impl FnOnce(&Memory) -> T) -> T {
    // Before `cuInit`, a process holds nothing.
    look(MEMORY.lock().unwrap().get(current_device().unwrap_or(0)).unwrap_or(&Memory::default()))
}

fn put<T>(out: Option<&mut T>, value: T) -> i32 {
    out.map(|out| *out = value).map_or(INVALID_VALUE, |()| 0)
}

fn put_if<T>(status: i32, out: Option<&mut T>, value: T) -> i32 {
    if status == 0 { put(out, value) } else { status }
}

fn text(pointer: *const c_char) -> String {
    // SAFETY: the driver's callers pass C strings.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// The real driver does so while it makes a context, and so needs the loader's lock.
fn load_a_library() {
    unsafe extern "C" {
        fn dlopen(name: *const c_char, flags: i32) -> usize;
    }
    // SAFETY: the name is a C string.
    assert_ne!(unsafe { dlopen(c"libc.so.6".as_ptr(), 1) }, 0);
}

/// Pools and virtual memory outlive their context.
fn tear_down(memory: &mut Memory) {
    if memory.contexts() == 0 {
        memory
            .blocks
            .retain(|_, (kind, _)| matches!(kind, Kind::Virtual(_) | Kind::VirtualOnHost(_)));
        memory.graph_reserve = 0;
    }
}

driver! {
    fn cuInit(_: u32) {
        MEMORY.lock().unwrap().resize(visible().len(), Memory::default());
        if visible().is_empty() { NO_DEVICE } else { card::setting("FAKE_GPU_INIT_ERROR", 0) as i32 }
    }
    fn cuDeviceGetCount(count: Option<&mut i32>) {
        let cards = MEMORY.lock().unwrap().len() as i32;
        if cards == 0 { NOT_INITIALIZED } else { put(count, cards) }
    }
    fn cuDeviceGet(device: Option<&mut i32>, ordinal: i32) { put(device, ordinal) }
    fn cuDeviceGetAttribute(value: Option<&mut i32>, _: i32, _: i32) { put(value, 1) }
    fn cuDeviceTotalMem_v2(bytes: Option<&mut u64>, _: i32) { put(bytes, card::USABLE) }
    fn cuDeviceGetUuid_v2(uuid: Option<&mut [u8; 16]>, device: i32) {
        put(uuid, card::uuid_bytes(visible()[device as usize]))
    }
    fn cuDeviceGetUuid(uuid: Option<&mut [u8; 16]>, device: i32) {
        cuDeviceGetUuid_v2(uuid, device)
    }

    fn cuDevicePrimaryCtxRetain(context: Option<&mut usize>, device: i32) {
        load_a_library();
        let status = change_on(device as usize, |memory| memory.primary_retains += 1);
        // A test keeps one such call going, after its context is there, until it removes this file.
        if std::fs::rename("stall-context", "stalled").is_ok() {
            while std::fs::exists("stalled").unwrap() {
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        }
        put_if(status, context, device as usize + 1)
    }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        change_on(device as usize, |memory| {
            memory.primary_retains -= 1;
            tear_down(memory);
        })
    }
    fn cuDevicePrimaryCtxReset_v2(device: i32) {
        change_on(device as usize, |memory| {
            memory.primary_retains = 0;
            tear_down(memory);
        })
    }
    fn cuDevicePrimaryCtxGetState(device: i32, _: &mut u32, active: Option<&mut i32>) {
        put(active, (MEMORY.lock().unwrap()[device as usize].primary_retains > 0).into())
    }
    fn cuCtxCreate_v2(context: Option<&mut usize>, _: u32, device: i32) {
        load_a_library();
        let handle = new_handle() + device as usize + 1;
        CURRENT.store(handle, Relaxed);
        put_if(change_on(device as usize, |memory| memory.created_contexts += 1), context, handle)
    }
    fn cuCtxDestroy_v2(context: usize) {
        change_on(context % 16 - 1, |memory| {
            memory.created_contexts -= 1;
            tear_down(memory);
        })
    }
    fn cuCtxSetCurrent(context: usize) {
        CURRENT.store(context, Relaxed);
        0
    }
    fn cuCtxGetCurrent(context: Option<&mut usize>) { put(context, CURRENT.load(Relaxed)) }
    fn cuCtxGetDevice(device: Option<&mut i32>) {
        current_device().map_or(INVALID_CONTEXT, |current| put(device, current as i32))
    }

    fn cuGetProcAddress_v2(
        name: *const c_char, found: Option<&mut *const ()>, _: i32, flags: u64, _: usize
    ) {
        let suffixes: &[&str] = if flags & 2 == 0 { &["_v2", ""] } else { &["_ptsz", "_v2", ""] };
        let all = [
            FUNCTIONS, copies::FUNCTIONS, memory::FUNCTIONS, streams::FUNCTIONS, variants::FUNCTIONS
        ].concat();
        let find = |suffix| all.iter().find(|&&(known, _)| known == text(name) + suffix);
        let function = suffixes.iter().copied().find_map(find);
        function.map_or(NOT_FOUND, |&(_, address)| put(found, address))
    }
}
