//! Modules, launches and graphs: where the driver takes memory with no allocation call.
//!
//! Code, stacks and the device heap appear when a kernel is first loaded or launched, so
//! only that launch pays for a reading. The others cost a counter and a table lookup.

use super::{Argument, noting_refusal, release};
use crate::cuda::Handle;
use crate::holding::Cause;
use crate::seen::Seen;
use crate::symbol::{SUCCESS, Status};
use crate::{process, trial};
use std::ffi::{c_char, c_int, c_uint, c_void};

static LOADED: Seen<16384> = Seen::new();
static LAUNCHED: Seen<16384> = Seen::new();
static GRAPHS: Seen<2048> = Seen::new();

type Out = Argument<Handle>;
type Opaque = *mut c_void;

hooks! { CUDA;
    cuModuleLoad | cuModuleLoadData | cuModuleLoadFatBinary: (out: Out, image: Opaque)
        => |real| load(real(), out);
    cuModuleLoadDataEx: (out: Out, image: Opaque, count: c_uint, options: Opaque, values: Opaque)
        => |real| load(real(), out);
    cuModuleGetFunction: (out: Out, module: Handle, name: *const c_char)
        => |real| load(real(), out);
    cuKernelGetFunction | cuLibraryGetModule: (out: Out, owner: Handle)
        => |real| load(real(), out);
    cuModuleUnload | cuLibraryUnload: (module: Handle)
        => |real| unload(real);

    cuLaunchKernel | cuLaunchKernel_ptsz: (
        kernel: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Handle, parameters: Opaque, extra: Opaque
    ) => |real| launch(real(), kernel);
    cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz: (
        kernel: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Handle, parameters: Opaque
    ) => |real| launch(real(), kernel);
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz: (config: Opaque, kernel: Handle, parameters: Opaque, extra: Opaque)
        => |real| launch(real(), kernel);

    cuGraphLaunch | cuGraphLaunch_ptsz: (graph: Handle, stream: Handle)
        => |real| counting_launch(upload(graph, real));
    cuGraphUpload | cuGraphUpload_ptsz: (graph: Handle, stream: Handle)
        => |real| upload(graph, real);
    cuGraphExecDestroy: (graph: Handle)
        => |real| release_graphs(Cause::Unload, real);
    cuDeviceGraphMemTrim: (device: c_int)
        => |real| release_graphs(Cause::Other, real);
}

/// After a teardown, handles are reused and stacks may have to grow again.
pub fn forget_launches() {
    LOADED.clear();
    LAUNCHED.clear();
    GRAPHS.clear();
}

pub fn unload(real: impl Fn() -> Status) -> Status {
    let status = release(Cause::Unload, real);
    forget_launches();
    status
}

fn load(status: Status, out: Out) -> Status {
    if status == SUCCESS && out.get().is_some_and(|handle| LOADED.is_new(handle)) {
        process::observe(Cause::Other);
    }
    noting_refusal(status)
}

fn launch(status: Status, kernel: Handle) -> Status {
    if status == SUCCESS && LAUNCHED.is_new(kernel) {
        process::observe(Cause::Other);
    }
    counting_launch(noting_refusal(status))
}

fn counting_launch(status: Status) -> Status {
    if status == SUCCESS
        && let Some(trial) = trial::current()
    {
        trial.ledger().launches.bump();
    }
    status
}

/// A graph's allocation nodes take their memory when it is first uploaded or launched.
fn upload(graph: Handle, real: impl Fn() -> Status) -> Status {
    if !GRAPHS.is_new(graph) {
        return noting_refusal(real());
    }
    process::observe(Cause::Other);
    let status = noting_refusal(real());
    process::observe(Cause::Allocation);
    status
}

fn release_graphs(cause: Cause, real: impl Fn() -> Status) -> Status {
    let status = release(cause, real);
    GRAPHS.clear();
    status
}
