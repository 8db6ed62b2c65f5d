//! Tells a refusal that the program gets over from one that makes it go without.
//!
//! A caching allocator gets over most: it drops its cache, and asks again. So a refusal is *made
//! good* if the same thread is granted the same size next, with no launch or copy in between. Any
//! other stays on the ledger's list of unmet requests.

use crate::cuda::{Device, OUT_OF_MEMORY};
use crate::ledger::UnmetRequest;
use crate::recorder;
use crate::stacks::{self, Frames};
use crate::symbol::{SUCCESS, Status};
use crate::trial::Trial;
use std::cell::Cell;

/// A refusal that may yet be made good.
#[derive(Clone, Copy)]
struct OpenRefusal {
    bytes: u64,
    /// Its place on the list.
    place: u64,
    /// A hash of the stack that asked, to tell a retry by the same code from a request by other
    /// code.
    caller: u64,
    /// The log's generation. Under pytest, each test has a list of its own.
    generation: u64,
}

thread_local! {
    static OPEN: Cell<Option<OpenRefusal>> = const { Cell::new(None) };
}

/// Updates the list with the `status` that the program gets for a request of `bytes`.
pub fn note_answer(trial: &Trial, device: Device, bytes: u64, status: Status) {
    let retried = take_open().filter(|open| open.bytes == bytes);
    if retried.is_none() {
        trial.work().asked_bytes.add(bytes);
    }
    if status != OUT_OF_MEMORY && (status != SUCCESS || retried.is_none()) {
        return;
    }
    let caller = stacks::fingerprint();
    match retried {
        None => {
            let (place, generation) = (list(trial, Some(device), bytes), recorder::generation());
            OPEN.set(Some(OpenRefusal { bytes, place, caller, generation }));
        }
        Some(open) if status == SUCCESS => {
            trial.ledger().unmet.remove(open.place);
            // The same caller may be retrying, but it may also be a loop that skipped a batch and
            // began the next.
            trial.work().retries_in_place.add((caller == open.caller).into());
        }
        still_open => OPEN.set(still_open),
    }
}

/// Notes that this thread has launched or copied, and so has moved on from any refusal.
pub fn note_work() {
    OPEN.set(None);
}

/// Notes that PyTorch's allocator has given up on a tensor of `bytes`. That replaces its last
/// refusal, which may have been of only a piece. If PyTorch's own limit stopped it, there was no
/// refusal.
pub fn note_giving_up(trial: &Trial, device: Device, bytes: u64) {
    take_open().inspect(|open| trial.ledger().unmet.remove(open.place));
    list(trial, Some(device), bytes);
}

fn take_open() -> Option<OpenRefusal> {
    OPEN.take().filter(|open| open.generation == recorder::generation())
}

/// Puts this thread's request for `bytes` on the list, and returns its place.
pub fn list(trial: &Trial, device: Option<Device>, bytes: u64) -> u64 {
    let (stack, events) = (stacks::take(bytes, Frames::All), recorder::events_so_far());
    let gpu = device.and_then(recorder::gpu_of);
    trial.ledger().unmet.add(UnmetRequest { bytes, stack, events, gpu })
}
