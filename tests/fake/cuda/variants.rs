//! The rest of the functions that the preloaded library hooks. Most are another's variant, or do
//! nothing but succeed. Each may ignore arguments that its callers pass.

use crate::memory::*;
use crate::streams::*;
use crate::*;

/// Returns `status`. The name gives each function a body of its own, and so an address of its own,
/// by which the library tells functions apart.
fn apart(name: &str, status: i32) -> i32 {
    std::hint::black_box(name);
    status
}

macro_rules! variants {
    ($($($name:ident)|+: $parameters:tt => $body:expr;)*) => {
        driver! { $($(fn $name $parameters { apart(stringify!($name), $body) })+)* }
    };
}

variants! {
    cuGetProcAddress: (name: *const c_char, found: Option<&mut *const ()>, version: i32, flags: u64)
        => cuGetProcAddress_v2(name, found, version, flags, 0);

    cuGreenCtxCreate: (out: Out, _: usize, device: i32) => cuDevicePrimaryCtxRetain(out, device);
    cuCtxCreate_v3: (out: Out, _: usize, _: i32, flags: u32, device: i32)
        => cuCtxCreate_v2(out, flags, device);
    cuCtxCreate_v4: (out: Out, _: usize, flags: u32, device: i32)
        => cuCtxCreate_v2(out, flags, device);
    cuDevicePrimaryCtxRelease: (device: i32) => cuDevicePrimaryCtxRelease_v2(device);
    cuDevicePrimaryCtxReset: (device: i32) => cuDevicePrimaryCtxReset_v2(device);
    cuCtxDestroy | cuCtxDetach: (context: usize) => cuCtxDestroy_v2(context);

    cuMemAllocHost_v2: (out: Out, bytes: u64) => cuMemHostAlloc(out, bytes, 0);
    cuLibraryGetGlobal | cuModuleGetGlobal_v2:
        (out: Out, bytes: Option<&mut u64>, owner: usize, name: *const c_char)
        => cuLibraryGetManaged(out, bytes, owner, name);

    cuMemAllocFromPoolAsync_ptsz: (out: Out, bytes: u64, pool: usize, stream: usize)
        => cuMemAllocFromPoolAsync(out, bytes, pool, stream);
    cuMemFreeAsync_ptsz: (address: usize, stream: usize) => cuMemFreeAsync(address, stream);
    cuCtxSynchronize_v2 | cuStreamSynchronize_ptsz | cuEventSynchronize: () => cuCtxSynchronize();

    cuStreamBeginCapture | cuStreamBeginCapture_ptsz | cuStreamBeginCapture_v2_ptsz
    | cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz
    | cuStreamBeginRecaptureToGraph | cuStreamBeginRecaptureToGraph_ptsz: (stream: usize)
        => cuStreamBeginCapture_v2(stream, 0);
    cuStreamEndCapture_ptsz: (stream: usize, graph: Out) => cuStreamEndCapture(stream, graph);
    cuGraphLaunch_ptsz | cuGraphUpload | cuGraphUpload_ptsz: (graph: usize, stream: usize)
        => cuGraphLaunch(graph, stream);

    cuLaunchKernel_ptsz | cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz:
        (kernel: usize) => cuLaunchKernel(kernel);
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz: (_: usize, kernel: usize) => cuLaunchKernel(kernel);

    cuModuleLoad | cuModuleLoadData | cuModuleLoadDataEx | cuModuleLoadFatBinary
    | cuKernelGetFunction | cuLibraryGetModule | cuMemGetDefaultMemPool | cuMemGetMemPool:
        (out: Out) => put(out, new_handle());

    cuGreenCtxDestroy | cuCtxSetLimit | cuLibraryUnload | cuGraphExecDestroy | cuMemHostRegister_v2
    | cuMemHostUnregister | cuMemMapArrayAsync | cuMemMapArrayAsync_ptsz: () => 0;

    cuGraphInstantiate | cuGraphInstantiate_v2 | cuGraphInstantiateWithFlags
    | cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz: (out: Out, graph: usize)
        => put(out, graph);
    cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds | cuMemcpyHtoDAsync_v2_ptsz | cuMemcpyDtoH_v2
    | cuMemcpyDtoH_v2_ptds | cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz
    | cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds | cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz:
        (to: usize, from: usize) => copies::typed_copy(to, from);
    cuMemPoolSetAccess: () => 0;
    cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds | cuMemcpyHtoAAsync_v2
    | cuMemcpyHtoAAsync_v2_ptsz | cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds
    | cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz | cuMemcpy | cuMemcpy_ptds
    | cuMemcpyAsync | cuMemcpyAsync_ptsz | cuMemcpyWithAttributesAsync
    | cuMemcpyWithAttributesAsync_ptsz | cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds
    | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds | cuMemcpy2DAsync_v2
    | cuMemcpy2DAsync_v2_ptsz | cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds | cuMemcpy3DPeer
    | cuMemcpy3DPeer_ptds | cuMemcpy3DAsync_v2 | cuMemcpy3DPeerAsync
    | cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync_ptsz | cuMemcpyBatchAsync
    | cuMemcpyBatchAsync_ptsz | cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz
    | cuMemcpy3DBatchAsync | cuMemcpy3DBatchAsync_ptsz | cuMemcpy3DBatchAsync_v2
    | cuMemcpy3DBatchAsync_v2_ptsz | cuMemcpy3DWithAttributesAsync
    | cuMemcpy3DWithAttributesAsync_ptsz | cuGraphExecUpdate | cuGraphExecUpdate_v2
    | cuGraphExecMemcpyNodeSetParams | cuGraphExecChildGraphNodeSetParams
    | cuGraphExecNodeSetParams | cuGraphNodeSetEnabled: () => 0;
}
