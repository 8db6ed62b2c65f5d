//! The driver and NVML functions that this library stands in for.
//!
//! Usage falls only at a release. So a reading after each growth that is seen and before each
//! release gives the exact peak, with no sampling. Each file has a `hooks!` table:
//!
//! | file | hooks |
//! | --- | --- |
//! | `blocks.rs` | plain, pitched, virtual and array allocations |
//! | `streams.rs` | stream-ordered pools, synchronisation and graph capture |
//! | `unbooked.rs` | managed and pinned host memory, and `cuMemFree` |
//! | `contexts.rs` | creating and destroying contexts, and setting their limits |
//! | `kernels.rs` | modules, launches and graphs |
//! | `copies.rs`, `graph_copies.rs` | copies between the host and a GPU, by a call and in a graph |
//! | `card_size.rs`, `nvml_size.rs` | questions about the card's size, through CUDA and NVML |
//! | `stand_ins.rs` | questions about an address, and copies, where host memory stands in |
//! | this one | `cuGetProcAddress` |

use crate::cuda::{Handle, OUT_OF_MEMORY};
use crate::device_state::Cause;
use crate::symbol::{CUDA, SUCCESS, Status, Symbol};
use crate::{lookup, process, refusals, trial};
use std::ffi::{c_char, c_int, c_void};

/// A real function, and the address of this library's replacement for it.
pub struct Hook {
    pub real: &'static Symbol,
    pub ours: *const (),
}

// SAFETY: `ours` is a function's address, and is never written through.
unsafe impl Sync for Hook {}

/// A pointer argument that the program gave the driver. It may be null.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Argument<T>(*mut T);

/// Where the driver writes a new handle or address.
type Out = Argument<Handle>;

impl<T: Copy> Argument<T> {
    /// Reads the value that it points to, unless it is null.
    pub fn get(self) -> Option<T> {
        // SAFETY: only a hook's caller makes an `Argument`, and owes the driver a valid `T`.
        (!self.0.is_null()).then(|| unsafe { self.0.read_unaligned() })
    }

    /// Reads element `index` of the array that it points to, unless it is null. `index` must be
    /// under the count that the program gave the driver with it.
    pub fn at(self, index: usize) -> Option<T> {
        (!self.0.is_null()).then(|| Self(self.0.wrapping_add(index)).get())?
    }

    /// The same pointer, for an argument whose type another argument decides.
    pub fn cast<Other>(self) -> Argument<Other> {
        Argument(self.0.cast())
    }

    /// Writes `value` through it, unless it is null. Only for output arguments.
    pub fn set(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: as for `get`; the driver itself writes to output arguments.
            unsafe { self.0.write_unaligned(value) }
        }
    }
}

/// Exports functions and lists them in `HOOKS`. An entry is `names: (parameters) => |real| body;`,
/// and in its body `real()` forwards the call to the driver.
macro_rules! hooks {
    ($library:ident; $($($name:ident)|+: $parameters:tt => |$real:ident| $body:expr;)*) => {
        $($(hooks!(@one $library, $name, $parameters, $real, $body);)+)*
        pub static HOOKS: &[$crate::hooks::Hook] =
            &[$($($crate::hooks::Hook { real: &$name::REAL, ours: $name as *const () },)+)*];
    };
    (
        @one $library:ident, $name:ident, ($($argument:ident: $type:ty),*), $real:ident, $body:expr
    ) => {
        $crate::symbol::symbol!($library, $name);

        // SAFETY: it is meant to hide the driver's function of this name, and has its prototype.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $crate::symbol::Status {
            let $real = || $crate::symbol::call!($name::REAL, ($($argument: $type),*));
            $body
        }
    };
}

mod blocks;
mod card_size;
mod contexts;
mod copies;
mod graph_copies;
mod kernels;
mod nvml_size;
mod stand_ins;
mod streams;
mod unbooked;

pub use graph_copies::GraphCopies;
pub use streams::capture_number;

/// Every hook, from all the tables.
pub fn all() -> impl Iterator<Item = &'static Hook> {
    [
        HOOKS,
        blocks::HOOKS,
        card_size::HOOKS,
        contexts::HOOKS,
        copies::HOOKS,
        graph_copies::HOOKS,
        kernels::HOOKS,
        nvml_size::HOOKS,
        stand_ins::HOOKS,
        streams::HOOKS,
        unbooked::HOOKS,
    ]
    .into_iter()
    .flatten()
}

hooks! { CUDA;
    cuGetProcAddress: (
        name: *const c_char, found: Argument<*mut c_void>, version: c_int, flags: u64
    ) => |real| swap_in_hook(real(), found);
    cuGetProcAddress_v2: (
        name: *const c_char, found: Argument<*mut c_void>, version: c_int, flags: u64,
        why: *mut c_int
    ) => |real| swap_in_hook(real(), found);
}

/// Replaces the address that `cuGetProcAddress` found with our hook's, if there is one.
fn swap_in_hook(status: Status, found: Argument<*mut c_void>) -> Status {
    if status == SUCCESS
        && let Some(address) = found.get()
    {
        found.set(lookup::hooked(&CUDA, address));
    }
    status
}

/// Passes `status` on, and counts it if the real driver refused. Under ballast, only it refuses.
pub fn counting_refusal(status: Status) -> Status {
    if status == OUT_OF_MEMORY
        && let Some(trial) = trial::current()
    {
        trial.ledger().count_refusal(&trial.ledger().driver_refusals);
    }
    status
}

/// Like [`counting_refusal`], for a call that takes memory of no known size, as for a context or a
/// kernel. Its refusal stays on the list of unmet requests, since no retry can be matched to it.
fn noting_refusal(status: Status) -> Status {
    if status == OUT_OF_MEMORY {
        trial::current().inspect(|trial| _ = refusals::list(trial, None, 0));
    }
    counting_refusal(status)
}

/// Runs a call that may wait for the GPU. Meanwhile, a server does not count as quiet.
fn waiting(real: impl Fn() -> Status) -> Status {
    let Some(trial) = trial::current() else {
        return real();
    };
    trial.ledger().waiting.bump();
    let status = real();
    trial.ledger().waiting.subtract(1);
    status
}

/// Runs a call that may give memory back, with a reading before and after. It may wait for the GPU,
/// so no lock is held across it.
fn release(cause: Cause, real: impl Fn() -> Status) -> Status {
    process::observe(Cause::Other);
    let status = noting_refusal(real());
    process::observe(cause);
    status
}
