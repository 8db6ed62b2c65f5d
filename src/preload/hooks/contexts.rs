//! Hooks for creating and destroying contexts, and for the limits that size their stacks and heap.

use super::{Out, kernels, noting_refusal, release};
use crate::cuda::{self, Device, Handle};
use crate::device_state::{Cause, Context, DeviceState};
use crate::symbol::{SUCCESS, Status};
use crate::{process, recorder};
use std::ffi::{c_int, c_uint, c_void};

hooks! { CUDA;
    cuDevicePrimaryCtxRetain: (out: Out, device: Device)
        => |real| retain_primary(device, real);
    // A green context retains its device's primary one.
    cuGreenCtxCreate: (out: Out, resources: Handle, device: Device, flags: c_uint)
        => |real| retain_primary(device, real);
    cuCtxCreate_v2: (out: Out, flags: c_uint, device: Device)
        => |real| create(device, || out.get().map(Context::Created), real);
    cuCtxCreate_v3: (out: Out, affinity: *mut c_void, count: c_int, flags: c_uint, device: Device)
        => |real| create(device, || out.get().map(Context::Created), real);
    cuCtxCreate_v4: (out: Out, parameters: *mut c_void, flags: c_uint, device: Device)
        => |real| create(device, || out.get().map(Context::Created), real);

    cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2
    | cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2: (device: Device)
        => |real| release(Cause::Other, || forget_inactive_primaries(real()));
    cuGreenCtxDestroy: (context: Handle)
        => |real| release(Cause::Other, || forget_inactive_primaries(real()));
    cuCtxDestroy | cuCtxDestroy_v2 | cuCtxDetach: (context: Handle)
        => |real| release(Cause::Other, || forget_created(real(), context));

    cuCtxSetLimit: (limit: c_uint, value: u64)
        => |real| note_limit(kernels::unload(real), limit, value);
}

fn note_limit(status: Status, limit: c_uint, value: u64) -> Status {
    if status == SUCCESS {
        recorder::add_limit(limit, value);
    }
    status
}

/// Retains `device`'s primary context, and measures it if this call creates it.
fn retain_primary(device: Device, real: impl Fn() -> Status) -> Status {
    match process::with(|process| Some(process.state_on(device)?.has_context(Context::Primary))) {
        Some(false) => create(device, || Some(Context::Primary), real),
        _ => real(),
    }
}

/// Runs a call that creates the context that `made` then names, and records what it cost.
/// The cost is not known beforehand, so a context that ends above the cap is an overrun.
/// No lock is held across the call: the driver loads libraries in it, and so waits for any thread
/// that is in a library's constructor, which may itself be waiting in a hook.
fn create(device: Device, made: impl Fn() -> Option<Context>, real: impl Fn() -> Status) -> Status {
    process::without_cancellation(|| {
        let begun =
            process::with(|process| process.state_on(device).map(DeviceState::begin_context));
        let status = noting_refusal(real());
        let made = (status == SUCCESS).then(made).flatten();
        process::with(|process| {
            begun.and(process.state_on(device))?.end_context(made);
            made.and_then(|_| process.charge_variables(device))
        });
        status
    })
}

/// Forgets each primary context that the driver has torn down, and passes `status` on.
fn forget_inactive_primaries(status: Status) -> Status {
    process::update(|process| {
        for state in &mut process.devices {
            if !cuda::primary_context_is_active(state.device) {
                state.remove_context(Context::Primary);
                kernels::forget_launches();
            }
        }
    });
    status
}

/// Forgets `context` if the call that destroys it succeeded, and passes `status` on.
fn forget_created(status: Status, context: Handle) -> Status {
    if status == SUCCESS {
        process::update(|process| {
            process
                .devices
                .iter_mut()
                .for_each(|state| state.remove_context(Context::Created(context)));
        });
        kernels::forget_launches();
    }
    status
}
