//! The `heap` method: in a built-in model's process, the global allocator counts host memory.

use super::{Abilities, CapMethod, CapSetup, Device, Method};
use crate::io::size::Mib;
use crate::ledger::Ledger;
use crate::system::gpu::Card;
use crate::system::host;
use anyhow::Result;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicPtr};

pub const ABILITIES: Abilities = Abilities {
    name: "heap",
    device: Device::Cpu,
    sees_allocations: true,
    sees_refusals: true,
    caps_whole_process: true,
    lets_the_driver_refuse: false,
    needs_the_library: false,
    can_share_the_card: true,
    can_cap_several_gpus: false,
    can_cap_copies_together: false,
    can_be_verified: false,
    placeholders: &[],
};

/// The method as the runner sees it. The counting happens in the trial: see [`count_against`].
pub struct Heap {
    /// The host memory that was available when the method was opened.
    available: Mib,
}

impl Heap {
    pub fn new() -> Result<Self> {
        Ok(Self { available: host::available_memory()? })
    }
}

impl CapMethod for Heap {
    fn method(&self) -> Method {
        Method::Heap
    }

    fn highest_cap(&self, _: Option<&Card>) -> Mib {
        self.available
    }

    /// Holds even a control to what is available, or the kernel would pick a process to kill.
    fn impose(&mut self, cap: Option<Mib>) -> Result<CapSetup> {
        Ok(CapSetup {
            library_cap: Some(cap.unwrap_or(Mib::MAX).min(self.available)),
            ..CapSetup::default()
        })
    }

    /// Checks nothing: a process that counted nothing has no usage, and is judged on that.
    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The ledger that allocations are counted against. Null while nothing is counted.
static LEDGER: AtomicPtr<Ledger> = AtomicPtr::new(std::ptr::null_mut());
/// The bytes held. Signed, since a block from before the count may be freed during it.
static HELD: AtomicI64 = AtomicI64::new(0);

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// A guard that stops the counting when it is dropped.
pub struct Counting(());

/// Holds what this process allocates from now on under `ledger`'s cap.
pub fn count_against(ledger: &'static Ledger) -> Counting {
    LEDGER.store(std::ptr::from_ref(ledger).cast_mut(), Release);
    Counting(())
}

impl Drop for Counting {
    fn drop(&mut self) {
        LEDGER.store(std::ptr::null_mut(), Release);
    }
}

/// Adds `change` to the bytes held, and exits the process if that goes past the cap. It runs inside
/// the allocator, so it neither allocates nor unwinds.
fn count(change: i64) {
    // SAFETY: it is null, or came from the `&'static Ledger` given to `count_against`.
    let Some(ledger) = (unsafe { LEDGER.load(Acquire).as_ref() }) else {
        return;
    };
    let held = HELD.fetch_add(change, Relaxed).saturating_add(change).max(0) as u64;
    if change > 0 && ledger.exceeds(&ledger.heap.limit, held) {
        ledger.count_refusal(&ledger.cap_refusals);
        // Returning null would abort, and leave a core dump for every cap that is too small.
        let _ = rustix::io::write(
            std::io::stderr(),
            b"out of host memory: the heap would exceed its cap\n",
        );
        signal_hook::low_level::exit(1);
    }
    ledger.heap.record(held);
}

/// The system's allocator, with every change of size passed to [`count`].
struct CountingAllocator;

// SAFETY: every call goes on to the system's allocator unchanged, and `count` never unwinds.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller's promises are the ones that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as i64 - layout.size() as i64);
        // SAFETY: as in `alloc`; `System` made the block.
        unsafe { System.realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        // SAFETY: as in `realloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
