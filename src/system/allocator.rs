//! The global allocator. It ends minvram with a message when the host has no memory left. It also
//! counts a model's host memory, and enforces the `heap` method's cap.

use crate::io::exit::NOT_MEASURED;
use crate::ledger::Ledger;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::atomic::{AtomicI64, AtomicPtr};

/// The ledger that allocations are counted against. It is null while nothing is counted.
static LEDGER: AtomicPtr<Ledger> = AtomicPtr::new(std::ptr::null_mut());
/// The bytes held. It is signed, since a block from before the count may be freed during it.
static HELD: AtomicI64 = AtomicI64::new(0);

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// A guard that stops the counting when it is dropped.
#[cfg(feature = "models")]
pub struct Counting(());

/// Counts what this process allocates against `ledger`'s cap, until the guard is dropped.
#[cfg(feature = "models")]
pub fn count_against(ledger: &'static Ledger) -> Counting {
    LEDGER.store(std::ptr::from_ref(ledger).cast_mut(), Ordering::Release);
    Counting(())
}

#[cfg(feature = "models")]
impl Drop for Counting {
    fn drop(&mut self) {
        LEDGER.store(std::ptr::null_mut(), Ordering::Release);
    }
}

/// Adds `change` to the bytes held, and exits the process if that goes past the cap. It runs inside
/// the allocator, so it neither allocates nor unwinds.
fn count(change: i64) {
    // SAFETY: it is null, or came from the `&'static Ledger` given to `count_against`.
    let Some(ledger) = (unsafe { LEDGER.load(Ordering::Acquire).as_ref() }) else {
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

/// Passes `block` on, or exits with a message if the system has refused it. Rust would otherwise
/// abort, with no advice.
fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        let _ = rustix::io::write(
            std::io::stderr(),
            b"minvram: out of host memory. Raise the limit (ulimit -v), or give it less to read, \
              such as the recording of a shorter run\n",
        );
        signal_hook::low_level::exit(NOT_MEASURED.into());
    }
    block
}

/// The system's allocator, with every change of size passed to [`count`].
struct CountingAllocator;

// SAFETY: every call goes on to the system's allocator unchanged, and nothing else unwinds.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller's promises are the ones that `System` asks for.
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: as in `alloc`.
        granted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as i64 - layout.size() as i64);
        // SAFETY: as in `alloc`; `System` made the block.
        granted(unsafe { System.realloc(block, layout, new_size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        // SAFETY: as in `realloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
