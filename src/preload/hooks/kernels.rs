//! Hooks for modules, launches and graphs: where the driver takes memory with no allocation call.
//!
//! Code, stacks and the device heap appear when a kernel is first loaded or launched, so only that
//! launch pays for a reading. The others cost a counter and a table lookup.

use super::{Out, graph_copies, noting_refusal, release};
use crate::cuda::{self, Handle};
use crate::device_state::{Cause, Idle};
use crate::process::{self, Process};
use crate::seen::Seen;
use crate::symbol::{SUCCESS, Status};
use crate::{refusals, trial};
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The modules and functions whose loading has had its reading.
static LOADED: Seen<16384> = Seen::new();
/// The kernels whose first launch has had its reading.
static LAUNCHED: Seen<16384> = Seen::new();
/// The graphs whose first upload or launch has had its reading.
static GRAPHS: Seen<2048> = Seen::new();

/// A pointer that is only passed on.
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
        kernel: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared: c_uint, stream: Handle, parameters: Opaque, extra: Opaque
    ) => |real| launch(real(), kernel);
    cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz: (
        kernel: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared: c_uint, stream: Handle, parameters: Opaque
    ) => |real| launch(real(), kernel);
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz: (
        config: Opaque, kernel: Handle, parameters: Opaque, extra: Opaque
    ) => |real| launch(real(), kernel);

    cuGraphLaunch | cuGraphLaunch_ptsz: (graph: Handle, stream: Handle)
        => |real| graph_copies::count_launch(counting_launch(upload(graph, real)), graph);
    cuGraphUpload | cuGraphUpload_ptsz: (graph: Handle, stream: Handle)
        => |real| upload(graph, real);
    cuGraphExecDestroy: (graph: Handle)
        => |real| destroy_graph(graph, real);
    cuDeviceGraphMemTrim: (device: c_int)
        => |real| release(Cause::Other, real);
}

/// Makes every module, kernel and graph count as new. After a teardown, handles are reused and
/// stacks may have to grow again.
pub fn forget_launches() {
    LOADED.clear();
    LAUNCHED.clear();
    GRAPHS.clear();
}

/// Runs a call that may free code or resize stacks, with a reading before and after.
pub fn unload(real: impl Fn() -> Status) -> Status {
    let status = release(Cause::Unload, real);
    forget_launches();
    status
}

/// Takes a reading if the module or function in `out` has been loaded for the first time.
fn load(status: Status, out: Out) -> Status {
    if status == SUCCESS && out.get().is_some_and(|handle| LOADED.is_new(handle)) {
        process::observe(Cause::Other);
    }
    noting_refusal(status)
}

/// Counts a launch, and takes a reading if it was `kernel`'s first.
fn launch(status: Status, kernel: Handle) -> Status {
    if status == SUCCESS && LAUNCHED.is_new(kernel) {
        process::observe(Cause::Other);
    }
    counting_launch(noting_refusal(status))
}

/// Passes `status` on, and counts a launch if it is a success.
fn counting_launch(status: Status) -> Status {
    if status == SUCCESS
        && let Some(trial) = trial::current()
    {
        trial.work().launches.bump();
        refusals::note_work();
        process::note_launch();
        trial.hold_at_the_last_launch();
    }
    status
}

/// Uploads or launches `graph`, with readings if it may take memory. Its allocation nodes take
/// theirs at that point, and again after a trim, so once any graph has taken memory all are read.
fn upload(graph: Handle, real: impl Fn() -> Status) -> Status {
    static SOME_GRAPH_ALLOCATES: AtomicBool = AtomicBool::new(false);
    // This runs under the mutex, or another thread's reading could trim this graph's memory unseen.
    let measured = |process: &mut Process| {
        let state = process.state_on(cuda::current_device()?)?;
        state.observe(Cause::Other);
        state.mark_provisional();
        let status = real();
        if cuda::has_graph_memory(state.device) {
            state.has_graph_memory = true;
            SOME_GRAPH_ALLOCATES.store(true, Relaxed);
        }
        let reading = state.reclaim_if_over_cap(state.read(), Idle::Pools);
        state.settle(&reading, Cause::Allocation);
        Some(status)
    };
    let may_grow = GRAPHS.is_new(graph) || SOME_GRAPH_ALLOCATES.load(Relaxed);
    noting_refusal(may_grow.then(|| process::with(measured)).flatten().unwrap_or_else(&real))
}

/// Destroys a graph, and forgets which have been seen: the next may get the same handle.
fn destroy_graph(graph: Handle, real: impl Fn() -> Status) -> Status {
    graph_copies::forget(graph);
    let status = release(Cause::Unload, real);
    GRAPHS.clear();
    status
}
