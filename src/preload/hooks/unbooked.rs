//! Hooks for memory that costs the card something, though NVML books it to no process: managed
//! memory, and the page tables of pinned host memory. It is charged by size.

use super::blocks::{block, forget_small, take};
use super::{Out, counting_refusal, noting_refusal, release, stand_ins};
use crate::admission::Managed;
use crate::cuda::{self, Handle, OUT_OF_MEMORY};
use crate::device_state::{Cause, Unbooked};
use crate::symbol::{SUCCESS, Status};
use crate::{process, recorder, traced_blocks, trial};
use std::ffi::{c_char, c_uint};

hooks! { CUDA;
    cuMemAllocManaged: (out: Out, bytes: u64, flags: c_uint)
        => |real| managed(bytes, out, real);
    cuLibraryGetManaged: (out: Out, bytes: *mut u64, library: Handle, name: *const c_char)
        => |real| variable(
            real(),
            |address, size| cuda::cuLibraryGetManaged(address, size, library, name),
            |_| true
        );
    cuLibraryGetGlobal: (out: Out, bytes: *mut u64, library: Handle, name: *const c_char)
        => |real| variable(
            real(),
            |address, size| cuda::cuLibraryGetGlobal(address, size, library, name),
            cuda::is_managed
        );
    cuModuleGetGlobal_v2: (out: Out, bytes: *mut u64, module: Handle, name: *const c_char)
        => |real| variable(
            real(),
            |address, size| cuda::cuModuleGetGlobal_v2(address, size, module, name),
            cuda::is_managed
        );

    cuMemAllocHost_v2: (out: Out, bytes: u64)
        => |real| pinned(real(), || out.get(), bytes);
    cuMemHostAlloc: (out: Out, bytes: u64, flags: c_uint)
        => |real| pinned(real(), || out.get(), bytes);
    cuMemHostRegister_v2: (address: Handle, bytes: u64, flags: c_uint)
        => |real| pinned(real(), || Some(address), bytes);

    // Plain blocks are freed here too.
    cuMemFree_v2 | cuMemFreeHost | cuMemHostUnregister: (address: Handle)
        => |real| free(address, real);
}

fn free(address: Handle, real: impl Fn() -> Status) -> Status {
    traced_blocks::remove(address, 1);
    if forget_small(address) {
        return real();
    }
    recorder::add_release(address);
    release(Cause::Other, || stand_ins::free(address).unwrap_or_else(|| forget(address, &real)))
}

/// Whether the trial permits managed memory. It also counts the request, so that the runner can
/// keep this workload away from ballast.
pub fn managed_is_allowed() -> bool {
    trial::current().is_none_or(|trial| {
        trial.ledger().managed_requests.bump();
        trial.ledger().managed_forbidden.get() == 0
    })
}

/// Grants or refuses a `cuMemAllocManaged`.
fn managed(bytes: u64, out: Out, real: impl Fn() -> Status) -> Status {
    if !managed_is_allowed() {
        return OUT_OF_MEMORY;
    }
    let request = Managed {
        block: block(bytes, out, &real, cuda::cuMemFree_v2),
        address: || out.get().unwrap_or(0),
    };
    take(cuda::current_device(), bytes, out, &request, &real)
}

/// Charges the global variable that the program has looked up, if it is `__managed__`.
/// It exists once its module is loaded, so the cap cannot refuse it. That may be before there is
/// any context: it is then charged with the first.
fn variable(
    status: Status,
    locate: impl Fn(&mut Handle, &mut u64) -> Status,
    is_managed: fn(Handle) -> bool,
) -> Status {
    // The driver is asked again, since the program need not have asked for the size. CUDA's runtime
    // never does.
    let (mut address, mut bytes) = (0, 0);
    if status != SUCCESS || locate(&mut address, &mut bytes) != SUCCESS || !is_managed(address) {
        return noting_refusal(status);
    }
    if !managed_is_allowed() {
        return OUT_OF_MEMORY;
    }
    process::with(|process| {
        process.uncharged_variables.push((address, bytes));
        process.charge_variables(cuda::current_device()?)
    });
    status
}

/// Charges the page tables of host memory that has just been pinned.
fn pinned(status: Status, address: impl Fn() -> Option<Handle>, bytes: u64) -> Status {
    if status == SUCCESS {
        process::with(|process| {
            let state = process.state_on(cuda::current_device()?)?;
            state.add_unbooked(Unbooked::PinnedHost, address()?, bytes);
            state.observe(Cause::Other);
            Some(())
        });
    }
    counting_refusal(status)
}

/// Frees `address`, and stops charging for it if that worked. By then the address may have gone to
/// another thread, whose block stays charged.
fn forget(address: Handle, real: impl Fn() -> Status) -> Status {
    let charged = process::with(|process| {
        process.devices.iter().find_map(|state| Some((state.device, state.unbooked_at(address)?)))
    });
    let status = real();
    if let Some((device, serial)) = charged.filter(|_| status == SUCCESS) {
        process::with(|process| {
            let state = process.state_on(device)?;
            (state.unbooked_at(address)? == serial).then(|| state.remove_unbooked(address))
        });
    }
    status
}
