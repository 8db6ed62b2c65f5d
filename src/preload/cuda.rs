//! The calls that this library itself makes to the driver. They bypass the hooks.

use crate::host_memory::addresses;
use crate::symbol::{SUCCESS, Status, imports};
use std::ffi::{c_char, c_int, c_uint, c_void};

pub const INVALID_VALUE: Status = 1;
pub const OUT_OF_MEMORY: Status = 2;

pub type Device = c_int;
/// Any of the driver's opaque pointers, or a device address.
pub type Handle = usize;

/// `CUmemAllocationProp` or `CUmemPoolProps`. Both start with the type, the handle types and the
/// location, and the rest of either may be zero.
#[repr(C)]
pub struct MemoryProperties {
    pub start: [c_int; 4],
    pub rest: [u64; 9],
}

imports! { CUDA;
    fn cuDeviceGetAttribute(value: &mut c_int, attribute: c_int, device: Device);
    fn cuMemGetInfo_v2(free: &mut u64, total: &mut u64);
    fn cuCtxGetCurrent(context: &mut Handle);
    fn cuCtxGetDevice(device: &mut Device);
    fn cuDeviceGetCount(count: &mut c_int);
    fn cuDeviceGetGraphMemAttribute(device: Device, attribute: c_int, value: &mut u64);
    fn cuDeviceGetMemPool(pool: &mut Handle, device: Device);
    fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: Device);
    fn cuDevicePrimaryCtxGetState(device: Device, flags: &mut c_uint, active: &mut c_int);
    fn cuMemPoolGetAttribute(pool: Handle, attribute: c_int, value: &mut u64);
    fn cuPointerGetAttribute(value: &mut c_uint, attribute: c_int, address: Handle);
    fn cuStreamGetDevice(stream: Handle, device: &mut Device);
    fn cuStreamIsCapturing(stream: Handle, state: &mut c_int);
    fn cuThreadExchangeStreamCaptureMode(mode: &mut c_int);
    fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: &mut usize);
    fn cuPointerGetAttributes(
        count: c_uint, attribute: &c_int, value: &*mut c_uint, address: Handle
    );
    pub fn cuArray3DGetDescriptor_v2(shape: *mut c_void, array: Handle);
    pub fn cuGraphChildGraphNodeGetGraph(node: Handle, graph: &mut Handle);
    pub fn cuGraphMemcpyNodeGetParams(node: Handle, copy: *mut c_void);
    pub fn cuGraphNodeGetType(node: Handle, kind: &mut c_int);
    pub fn cuArrayDestroy(array: Handle);
    pub fn cuCtxSynchronize();
    pub fn cuDeviceGraphMemTrim(device: Device);
    pub fn cuLibraryGetGlobal(
        address: &mut Handle, bytes: &mut u64, library: Handle, name: *const c_char
    );
    pub fn cuLibraryGetManaged(
        address: &mut Handle, bytes: &mut u64, library: Handle, name: *const c_char
    );
    pub fn cuMemFree_v2(address: Handle);
    pub fn cuMemFreeAsync(address: Handle, stream: Handle);
    pub fn cuMemPoolTrimTo(pool: Handle, keep: usize);
    pub fn cuMemRelease(allocation: Handle);
    pub fn cuMipmappedArrayDestroy(array: Handle);
    pub fn cuModuleGetGlobal_v2(
        address: &mut Handle, bytes: &mut u64, module: Handle, name: *const c_char
    );
    pub fn cuStreamSynchronize(stream: Handle);

    pub fn cuMemAllocFromPoolAsync(out: &mut Handle, bytes: u64, pool: Handle, stream: Handle);
    pub fn cuMemCreate(out: &mut Handle, bytes: u64, what: &MemoryProperties, flags: u64);
    pub fn cuMemFreeHost(address: Handle);
    pub fn cuMemHostAlloc(out: &mut Handle, bytes: u64, flags: c_uint);
    pub fn cuMemPoolCreate(out: &mut Handle, what: &MemoryProperties);
    pub fn cuMemPoolDestroy(pool: Handle);
    pub fn cuMemPoolSetAccess(pool: Handle, access: &[c_int; 3], count: usize);
    pub fn cuMemPoolSetAttribute(pool: Handle, attribute: c_int, value: &u64);
    pub fn cuMemcpy(to: Handle, from: Handle, bytes: u64);
    pub fn cuMemcpyAsync(to: Handle, from: Handle, bytes: u64, stream: Handle);
}

/// Makes a driver or NVML call with one output, and returns that output if it succeeded.
pub fn query<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Option<T> {
    let mut value = T::default();
    (call(&mut value) == SUCCESS).then_some(value)
}

/// Whether the program has called `cuInit`.
pub fn is_initialised() -> bool {
    const NOT_INITIALIZED: Status = 3;
    cuDeviceGetCount(&mut 0) != NOT_INITIALIZED
}

pub fn current_context() -> Option<Handle> {
    query(cuCtxGetCurrent)
}

pub fn current_device() -> Option<Device> {
    query(cuCtxGetDevice)
}

/// The device that `stream` is on. Drivers before 12.8 cannot be asked, so it falls back on the
/// current context's, which is nearly always right.
pub fn stream_device(stream: Handle) -> Option<Device> {
    query(|device| cuStreamGetDevice(stream, device)).or_else(current_device)
}

pub fn uuid(device: Device) -> Option<[u8; 16]> {
    query(|uuid| cuDeviceGetUuid_v2(uuid, device))
}

/// What the real card has free, if the current context is on `device`.
pub fn free_bytes(device: Device) -> Option<u64> {
    current_device().filter(|&current| current == device)?;
    relaxed(|| query(|free| cuMemGetInfo_v2(free, &mut 0)))
}

/// The host's NUMA node that is nearest to `device`. A host without NUMA has only node zero.
pub fn nearest_numa_node(device: Device) -> c_int {
    const HOST_NUMA_ID: c_int = 134;
    query(|node| cuDeviceGetAttribute(node, HOST_NUMA_ID, device)).unwrap_or(0).max(0)
}

pub fn primary_context_is_active(device: Device) -> bool {
    query(|active| cuDevicePrimaryCtxGetState(device, &mut 0, active))
        .is_some_and(|active| active != 0)
}

pub fn is_capturing(stream: Handle) -> bool {
    query(|state| cuStreamIsCapturing(stream, state)).is_some_and(|state| state != 0)
}

pub fn is_managed(address: Handle) -> bool {
    const IS_MANAGED: c_int = 8;
    relaxed(|| query(|value| cuPointerGetAttribute(value, IS_MANAGED, address)))
        .is_some_and(|value| value != 0)
}

/// Whether `address` is in a GPU's memory, or in host memory that stands in for that.
pub fn is_on_a_gpu(address: Handle) -> bool {
    const DEVICE: c_uint = 2;
    addresses::device_at(address).is_some() || memory_type(address) == Some(DEVICE)
}

/// Whether `address` is in pinned host memory, which the driver accepts as a GPU's address too.
pub fn is_pinned(address: Handle) -> bool {
    const HOST: c_uint = 1;
    memory_type(address) == Some(HOST) && addresses::device_at(address).is_none()
}

/// The `CUmemorytype` at `address`. Unlike `cuPointerGetAttribute`, this takes any host address.
fn memory_type(address: Handle) -> Option<c_uint> {
    const MEMORY_TYPE: c_int = 2;
    let ask =
        |kind: &mut c_uint| cuPointerGetAttributes(1, &MEMORY_TYPE, &(&raw mut *kind), address);
    relaxed(|| query(ask))
}

/// The nodes of `graph`, not those of its children.
pub fn graph_nodes(graph: Handle) -> Vec<Handle> {
    let mut count = query(|count| cuGraphGetNodes(graph, std::ptr::null_mut(), count)).unwrap_or(0);
    let mut nodes = vec![0; count];
    if count > 0 && cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count) != SUCCESS {
        nodes.clear();
    }
    nodes
}

/// Whether graphs have any memory reserved on `device`.
pub fn has_graph_memory(device: Device) -> bool {
    const RESERVED: c_int = 2;
    relaxed(|| query(|bytes| cuDeviceGetGraphMemAttribute(device, RESERVED, bytes)))
        .is_some_and(|bytes| bytes > 0)
}

/// The pool that stream-ordered allocations on `device` use unless they name another.
pub fn current_pool(device: Device) -> Option<Handle> {
    query(|pool| cuDeviceGetMemPool(pool, device))
}

/// The values of `CUmemPool_attribute` that this library reads.
#[derive(Clone, Copy)]
pub enum PoolFigure {
    ReleaseThreshold = 4,
    Reserved = 5,
    Used = 7,
}

/// Reads one of `pool`'s figures, in bytes. Zero if the driver gives none.
pub fn pool_figure(pool: Handle, figure: PoolFigure) -> u64 {
    relaxed(|| query(|bytes| cuMemPoolGetAttribute(pool, figure as c_int, bytes))).unwrap_or(0)
}

/// Runs `calls` in relaxed capture mode. They could otherwise invalidate a graph capture in any
/// thread of the program: even reading a pool's size does.
pub fn relaxed<T>(calls: impl FnOnce() -> T) -> T {
    const RELAXED: c_int = 2;
    let mut mode = RELAXED;
    let exchanged = cuThreadExchangeStreamCaptureMode(&mut mode) == SUCCESS;
    let result = calls();
    if exchanged {
        cuThreadExchangeStreamCaptureMode(&mut mode);
    }
    result
}
