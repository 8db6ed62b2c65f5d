//! Sees each tensor that PyTorch's caching allocator makes or frees, with no help from Python.
//!
//! The allocator asks one exported function how to round each request, and tells another, its
//! profiler's, of each tensor, and a third when it gives up. This library stands in for them, and
//! calls the real ones. All their arguments are plain numbers, so nothing depends on the layout of
//! PyTorch's own structures.

use crate::cuda::Handle;
use crate::export::Export;
use crate::ledger::{MIB, StackId, What};
use crate::seen::Seen;
use crate::stacks::{self, Frames};
use crate::{hooks, recorder, refusals, trial};
use std::cell::Cell;
use std::mem::transmute;

/// `c10::Device`
#[repr(C)]
#[derive(Clone, Copy)]
struct Device {
    kind: i8,
    index: i8,
}

/// `c10::cuda::CUDAStream`
#[repr(C)]
struct Stream {
    device: Device,
    id: i64,
}

/// `c10::DeviceType::CUDA`
const CUDA: i8 = 1;
/// The size of the smallest block. Its requests are not rounded by division.
const SMALLEST_BLOCK: u64 = 512;

thread_local! {
    /// The size that this thread last asked for, and the divisions that it is rounded to.
    static REQUEST: Cell<Option<(u64, u16)>> = const { Cell::new(None) };
}

/// Exports a stand-in for `roundup_power2_divisions(size_t)` under each of its mangled names.
macro_rules! divisions_hooks {
    ($($name:ident),*) => {$(
        // SAFETY: it is meant to hide PyTorch's function of this name, and has its prototype.
        #[unsafe(no_mangle)]
        extern "C" fn $name(bytes: u64) -> u64 {
            static REAL: Export = Export::new(concat!(stringify!($name), "\0"));
            let Some(real) = REAL.address_besides($name as *const ()) else {
                return 0;
            };
            // SAFETY: the mangled name fixes the argument, and PyTorch's header the result.
            let divisions = unsafe { transmute::<usize, extern "C" fn(u64) -> u64>(real) }(bytes);
            REQUEST.set(Some((bytes, divisions as u16)));
            divisions
        }
    )*};
}

// Newer versions of PyTorch have moved the function from the first of these classes to the second.
divisions_hooks!(
    _ZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig24roundup_power2_divisionsEm,
    _ZN3c1016CachingAllocator26AcceleratorAllocatorConfig24roundup_power2_divisionsEm
);

/// Stands in for `c10::reportMemoryUsageToProfiler`. `change` is a block's size, negated at a free.
// SAFETY: it is meant to hide PyTorch's function of this name, and has its prototype.
#[unsafe(export_name = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")]
extern "C" fn report(address: u64, change: i64, in_use: u64, reserved: u64, device: Device) {
    static REAL: Export = Export::new("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE\0");
    if device.kind == CUDA {
        note(address, change, (reserved / MIB) as u32, device);
        // One is added, since the ledger takes zero for "none yet".
        trial::current().inspect(|trial| trial.ledger().lowest_tensors.lower_or_set(in_use + 1));
    }
    if let Some(real) = REAL.address_besides(report as *const ()) {
        type Report = extern "C" fn(u64, i64, u64, u64, Device);
        // SAFETY: the mangled name fixes the arguments, and it returns nothing.
        let real = unsafe { transmute::<usize, Report>(real) };
        real(address, change, in_use, reserved, device);
    }
}

/// Stands in for `c10::reportOutOfMemoryToProfiler`, which the allocator calls just before it
/// throws.
// SAFETY: it is meant to hide PyTorch's function of this name, and has its prototype.
#[unsafe(export_name = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE")]
extern "C" fn give_up(bytes: i64, in_use: u64, reserved: u64, device: Device) {
    static REAL: Export = Export::new("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE\0");
    if let Some(trial) = trial::current().filter(|_| device.kind == CUDA) {
        refusals::note_giving_up(trial, device.index.into(), bytes.unsigned_abs());
    }
    if let Some(real) = REAL.address_besides(give_up as *const ()) {
        // SAFETY: the mangled name fixes the arguments, and it returns nothing.
        let real = unsafe { transmute::<usize, extern "C" fn(i64, u64, u64, Device)>(real) };
        real(bytes, in_use, reserved, device);
    }
}

/// Counts a tensor that has been made or freed, and records it in a trial that records.
fn note(address: u64, change: i64, reserved_mib: u32, device: Device) {
    static SIZES: Seen<16384> = Seen::new();
    let Ok(block) = u64::try_from(change) else {
        return recorder::add(device.index.into(), What::Freed { address, reserved_mib });
    };
    // A request that failed may have left its size behind.
    let is_its = |&(bytes, _): &(u64, u16)| block > SMALLEST_BLOCK && bytes <= block;
    let (bytes, divisions) = REQUEST.take().filter(is_its).unwrap_or((block, 0));
    // The driver sees only segments, which may keep one size while the tensors in them grow. So a
    // tensor of a new size counts as new work, or larger inputs would look like a leak.
    if SIZES.is_new(bytes as usize)
        && let Some(trial) = trial::current()
    {
        trial.mark_new_work();
        trial.work().distinct_tensor_bytes.add(if bytes >= MIB { bytes } else { 0 });
    }
    if recorder::is_on() {
        trial::current().filter(|_| bytes >= MIB).inspect(|trial| recorder::add_departures(trial));
        let (stream, capture) = stream_and_capture(device).unwrap_or_default();
        let stack = stack_for(bytes);
        let what = What::Made { address, bytes, divisions, stream, capture, reserved_mib, stack };
        recorder::add(device.index.into(), what);
    }
}

/// The stack that asks for a tensor of `bytes`. Only a large tensor may be a library's workspace,
/// so only that needs native frames. Most tensors are tiny, and only the first of those get a
/// stack.
fn stack_for(bytes: u64) -> StackId {
    static IS_GRAD_ON: Export = Export::new("_ZN3c108GradMode10is_enabledEv\0");
    if bytes < MIB / 4 && !recorder::is_an_early_tiny_tensor() {
        return 0;
    }
    let stack = stacks::take(bytes, if bytes < MIB { Frames::PythonIfAny } else { Frames::All });
    // SAFETY: it is `static bool GradMode::is_enabled()`, which reads a flag of this thread's.
    let ask = |address| unsafe { transmute::<usize, extern "C" fn() -> bool>(address) }();
    if IS_GRAD_ON.address().is_some_and(ask) { stacks::with_autograd(stack) } else { stack }
}

/// This thread's stream on `device`, and the number of the capture that it is in, or zero.
fn stream_and_capture(device: Device) -> Option<(u16, u16)> {
    static CURRENT: Export = Export::new("_ZN3c104cuda20getCurrentCUDAStreamEa\0");
    static HANDLE: Export = Export::new("_ZNK3c104cuda10CUDAStream6streamEv\0");
    let (current, handle) = (CURRENT.address()?, HANDLE.address()?);
    // SAFETY: these are `getCurrentCUDAStream(DeviceIndex)`, which the allocator has just called
    // for this device, and `CUDAStream::stream() const`.
    let (current, handle) = unsafe {
        (
            transmute::<usize, extern "C" fn(i8) -> Stream>(current),
            transmute::<usize, extern "C" fn(&Stream) -> Handle>(handle),
        )
    };
    let stream = current(device.index);
    // PyTorch's own streams have small ids, and any other's is its address.
    let folded = (0..4).fold(0, |folded, part| folded ^ (stream.id >> (16 * part)) as u16);
    Some((folded, hooks::capture_number(|| handle(&stream))))
}
