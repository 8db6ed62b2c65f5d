//! Every hook of the preloaded library, in one table.
//!
//! Each row's workload runs twice under a cap of 1 GiB: once through the hook, and once straight to
//! the driver. The row's sign must show in the first run alone, so no row passes without its hook.

use crate::bench::Bench;
use std::collections::BTreeSet;
use std::process::Command;

/// What the output of `minvram run` says if the hook has done its job.
type Sign = &'static str;

const REFUSED: Sign = "CUDA error 2";
/// `hidden:100` adds memory that only a reading from inside the process can see.
const TOOK_A_READING: Sign = "peak 626 MiB";
/// With no launch between them, two refusals of one size are one request and its retry.
const COUNTED_A_LAUNCH: Sign = "and 1 later request";

const UPLOADED: Sign = "uploaded 6000 bytes, and downloaded 0 bytes";
const DOWNLOADED: Sign = "uploaded 0 bytes, and downloaded 6000 bytes";

/// Words that stand for copies of 6000 bytes, or for steps that make graph 1 of copies. The fake's
/// address 1 is on the GPU. A 3D copy's end is its kind (host, device, array, either) and address.
#[rustfmt::skip]
const COPIES: [(&str, &str); 9] = [
    ("EMPTY_GRAPH", "call:cuGraphAddMemcpyNode,0,1,0,0,@WITHIN_3D INSTANTIATE"),
    ("UPLOAD_GRAPH", "call:cuGraphAddMemcpyNode,0,2,0,0,@UP_3D"),
    ("INSTANTIATE", "call:cuGraphInstantiateWithFlags,out,1"),
    ("LAUNCH", "call:cuGraphLaunch,1"),
    ("UP_2D", "0/0/1/0/0/0/0/0/0/4/0/1/0/0/1000/6"),
    ("UP_3D", "0/0/0/0/1/0/0/0/0/0/0/0/0/0/0/2/0/0/0/0/0/0/1000/2/3"),
    ("DOWN_3D", "0/0/0/0/3/0/0/0/0/0/0/0/0/0/0/4/0/9/0/0/0/0/1000/2/3"),
    ("WITHIN_3D", "0/0/0/0/2/0/0/0/0/0/0/0/0/0/0/2/0/0/0/0/0/0/1000/2/3"),
    // From a host address to an array of floats.
    ("UP_BATCHED", "1/9/0/0/0/2/5/0/0/0/250/2/3/0"),
];

const LAUNCHES: &str = "cuLaunchKernel cuLaunchKernel_ptsz cuLaunchCooperativeKernel \
                        cuLaunchCooperativeKernel_ptsz";
const EXTENDED_LAUNCHES: &str = "cuLaunchKernelEx cuLaunchKernelEx_ptsz";

/// The hooks' names, the workload's steps, and the sign. `HOOK` calls the hook, with the arguments
/// that follow it: `tests/fake/calls.rs` has their syntax. `KERNEL` gets a kernel's handle, and
/// `MANY` takes enough small blocks for the library to skip readings for them.
#[rustfmt::skip]
const TABLE: &[(&str, &str, Sign)] = &[
    // Looking functions up.
    ("cuGetProcAddress cuGetProcAddress_v2",
        "context HOOK,=cuMemAlloc,out,13000 call:pop,out,600M", REFUSED),

    // The card's size.
    ("cuDeviceTotalMem_v2", "context HOOK,out,0 show", "wrote [1024,"),
    ("cuMemGetInfo_v2", "context HOOK,out,@0 show", "wrote [498,"),
    ("nvmlDeviceGetMemoryInfo", "context HOOK,1,out show", "wrote [1024, 498, 526,"),
    ("nvmlDeviceGetMemoryInfo_v2", "context HOOK,1,out show", "1024, 0, 498, 526]"),

    // Contexts.
    ("cuDevicePrimaryCtxRetain cuGreenCtxCreate cuCtxCreate_v2 cuCtxCreate_v3 cuCtxCreate_v4",
        "call:cuInit HOOK,out", "(526 context"),
    ("cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxReset \
      cuDevicePrimaryCtxReset_v2 cuGreenCtxDestroy cuCtxSetLimit",
        "context hidden:100 HOOK", TOOK_A_READING),
    ("cuCtxDestroy cuCtxDestroy_v2 cuCtxDetach",
        "call:cuInit call:cuCtxCreate_v2,out hidden:100 HOOK,pop", TOOK_A_READING),

    // Requests for 600 MiB. An array's last word is its format and channels: one float.
    ("cuMemAlloc_v2 cuMemAllocManaged cuMemAllocAsync cuMemAllocAsync_ptsz",
        "context HOOK,out,600M", REFUSED),
    ("cuMemAllocFromPoolAsync cuMemAllocFromPoolAsync_ptsz", "context HOOK,out,600M,1", REFUSED),
    ("cuMemAllocPitch_v2", "context HOOK,out,@0,1M,600,4", REFUSED),
    ("cuMemCreate", "context HOOK,out,600M,@1/1", REFUSED),
    // The same in a locality domain: the second of device 0.
    ("cuMemCreate", "context HOOK,out,600M,@1/1099511627782", REFUSED),
    ("cuArrayCreate_v2", "context HOOK,out,@1M/150/4294967328", REFUSED),
    ("cuArray3DCreate_v2 cuMipmappedArrayCreate",
        "context HOOK,out,@1M/15/10/4294967328/0", REFUSED),

    // Memory that NVML books to no process.
    ("cuLibraryGetManaged cuLibraryGetGlobal cuModuleGetGlobal_v2",
        "context HOOK,out,0,0,=100", "peak 626 MiB"),
    ("cuMemAllocHost_v2 cuMemHostAlloc cuMemHostRegister_v2",
        "context HOOK,out,4096M", "peak 534 MiB"),

    // Giving memory back, which must not hide the level before it.
    ("cuMemFree_v2 cuMemFreeHost cuMemHostUnregister cuMemRelease cuMemUnmap cuArrayDestroy \
      cuMipmappedArrayDestroy cuMemMapArrayAsync cuMemMapArrayAsync_ptsz cuMemPoolTrimTo \
      cuMemPoolDestroy cuModuleUnload cuLibraryUnload cuGraphExecDestroy cuDeviceGraphMemTrim",
        "context hidden:100 HOOK", TOOK_A_READING),
    ("cuCtxSynchronize cuCtxSynchronize_v2 cuStreamSynchronize cuStreamSynchronize_ptsz \
      cuEventSynchronize",
        "context async:32 free hidden:68 HOOK", TOOK_A_READING),
    // The last block of a page gets a reading, if the other is known to be gone.
    ("cuMemFreeAsync cuMemFreeAsync_ptsz",
        "context MANY bytes:512 call:cuMemAlloc_v2,out,512 HOOK,pop hidden:98 free",
        TOOK_A_READING),

    // Pools of managed memory, which cannot be measured.
    ("cuMemPoolCreate", "context HOOK,out,@2/1 call:cuMemAllocFromPoolAsync,out,2M,pop",
        "pool of managed memory"),
    ("cuMemGetDefaultMemPool cuMemGetMemPool",
        "context HOOK,out,@1,2 call:cuMemAllocFromPoolAsync,out,2M,pop",
        "pool of managed memory"),

    // In a capture, a request takes nothing. After it, a block can be given back again.
    ("cuStreamBeginCapture cuStreamBeginCapture_ptsz cuStreamBeginCapture_v2 \
      cuStreamBeginCapture_v2_ptsz cuStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph_ptsz \
      cuStreamBeginRecaptureToGraph cuStreamBeginRecaptureToGraph_ptsz",
        "context HOOK,7 node:600", "passed"),
    ("cuStreamEndCapture cuStreamEndCapture_ptsz", "context capture HOOK,7,out pitch:600", REFUSED),

    // Code and kernels, which take memory with no request.
    ("cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary cuModuleGetFunction \
      cuKernelGetFunction cuLibraryGetModule",
        "context hidden:100 HOOK,out,0,=0", TOOK_A_READING),
    (LAUNCHES, "context KERNEL hidden:100 HOOK,pop", TOOK_A_READING),
    (LAUNCHES, "context KERNEL ?alloc:600 HOOK,pop ?alloc:600", COUNTED_A_LAUNCH),
    (EXTENDED_LAUNCHES, "context KERNEL hidden:100 HOOK,0,pop", TOOK_A_READING),
    (EXTENDED_LAUNCHES, "context KERNEL ?alloc:600 HOOK,0,pop ?alloc:600", COUNTED_A_LAUNCH),
    ("cuGraphLaunch cuGraphLaunch_ptsz cuGraphUpload cuGraphUpload_ptsz",
        "context hidden:100 HOOK,1", TOOK_A_READING),
    ("cuGraphLaunch cuGraphLaunch_ptsz", "context ?alloc:600 HOOK,1 ?alloc:600", COUNTED_A_LAUNCH),

    // Copies. Address 1 is on the GPU, 8 is pinned, and 9 is plain host memory.
    ("cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz",
        "context HOOK,8,9,7 HOOK,1,9,6000", UPLOADED),
    ("cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz",
        "context HOOK,9,8,7 HOOK,9,1,6000", DOWNLOADED),
    ("cuMemcpyHtoA_v2 cuMemcpyHtoA_v2_ptds cuMemcpyHtoAAsync_v2 cuMemcpyHtoAAsync_v2_ptsz",
        "context HOOK,1,0,9,6000", UPLOADED),
    ("cuMemcpyAtoH_v2 cuMemcpyAtoH_v2_ptds cuMemcpyAtoHAsync_v2 cuMemcpyAtoHAsync_v2_ptsz",
        "context HOOK,9,1,0,6000", DOWNLOADED),
    ("cuMemcpy cuMemcpy_ptds cuMemcpyAsync cuMemcpyAsync_ptsz cuMemcpyWithAttributesAsync \
      cuMemcpyWithAttributesAsync_ptsz",
        "context HOOK,1,1,7 HOOK,9,9,7 HOOK,9,1,6000", DOWNLOADED),
    ("cuMemcpy2D_v2 cuMemcpy2D_v2_ptds cuMemcpy2DUnaligned_v2 cuMemcpy2DUnaligned_v2_ptds \
      cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz",
        "context HOOK,@UP_2D", UPLOADED),
    ("cuMemcpy3D_v2 cuMemcpy3D_v2_ptds cuMemcpy3DAsync_v2 cuMemcpy3DAsync_v2_ptsz cuMemcpy3DPeer \
      cuMemcpy3DPeer_ptds cuMemcpy3DPeerAsync cuMemcpy3DPeerAsync_ptsz",
        "context HOOK,@WITHIN_3D HOOK,@DOWN_3D", DOWNLOADED),
    ("cuMemcpyBatchAsync cuMemcpyBatchAsync_ptsz cuMemcpyBatchAsync_v2 cuMemcpyBatchAsync_v2_ptsz",
        "context HOOK,@1/1/1,@9/1/9,@1000/7/5000,3", UPLOADED),
    ("cuMemcpy3DBatchAsync cuMemcpy3DBatchAsync_ptsz cuMemcpy3DBatchAsync_v2 \
      cuMemcpy3DBatchAsync_v2_ptsz",
        "context HOOK,2,@1/1/0/0/0/1/1/0/0/0/7/1/1/0/UP_BATCHED", UPLOADED),
    ("cuMemcpy3DWithAttributesAsync cuMemcpy3DWithAttributesAsync_ptsz",
        "context HOOK,@UP_BATCHED", UPLOADED),

    // Copies in graphs, which count at each launch and not when they are captured.
    ("cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags \
      cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz",
        "context capture call:cuMemcpyHtoDAsync_v2,1,9,3000,7 call:cuStreamEndCapture,7,out \
         HOOK,out,1 LAUNCH LAUNCH", UPLOADED),
    ("cuGraphLaunch cuGraphLaunch_ptsz",
        "context UPLOAD_GRAPH call:cuGraphAddChildGraphNode,0,1,0,0,2 INSTANTIATE HOOK,1",
        UPLOADED),
    ("cuGraphExecUpdate cuGraphExecUpdate_v2",
        "context EMPTY_GRAPH UPLOAD_GRAPH HOOK,1,2 LAUNCH", UPLOADED),
    ("cuGraphExecMemcpyNodeSetParams", "context EMPTY_GRAPH HOOK,1,1,@UP_3D LAUNCH", UPLOADED),
    ("cuGraphExecNodeSetParams", "context EMPTY_GRAPH HOOK,1,1,@1/0/0/0/UP_3D LAUNCH", UPLOADED),
    ("cuGraphExecChildGraphNodeSetParams",
        "context call:cuGraphAddChildGraphNode,0,1,0,0,3 INSTANTIATE UPLOAD_GRAPH HOOK,1,1,2 LAUNCH",
        UPLOADED),
    ("cuGraphNodeSetEnabled",
        "context call:cuGraphAddMemcpyNode,0,1,0,0,@UP_3D INSTANTIATE LAUNCH HOOK,1,1,0 LAUNCH",
        UPLOADED),
];

/// The output of `steps`, with `call` for their `HOOK`. They end with no last reading.
fn output(steps: &str, call: &str) -> String {
    let steps = (COPIES.iter())
        .fold(steps.to_owned(), |steps, (word, meaning)| steps.replace(word, meaning))
        .replace("HOOK", call)
        .replace("KERNEL", "call:cuModuleGetFunction,out,0,=0")
        .replace("MANY", "repeat:1000,bytes:512,free");
    let finished = Bench::new().minvram(&format!("run --cap 1GiB -- workload {steps} vanish"));
    assert!(!finished.stderr.contains("panicked"), "{steps}: {}", finished.stderr);
    finished.stdout + &finished.stderr
}

#[test]
fn every_hook_does_its_job() {
    let mut wrong = Vec::new();
    for &(names, steps, sign) in TABLE {
        for name in names.split(' ') {
            for (step, is_hooked) in [("call", true), ("call-unhooked", false)] {
                let output = output(steps, &format!("{step}:{name}"));
                if output.contains(sign) != is_hooked {
                    wrong.push(format!("{step}:{name}, {sign:?}: {output}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_table_has_every_function_that_the_library_exports() {
    let library = concat!(env!("OUT_DIR"), "/preload.so");
    let listing = Command::new("nm").args(["-D", "--defined-only", library]).output().unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    let exported = listing.lines().filter_map(|line| Some(line.split_once(" T ")?.1));
    // PyTorch's have C++ names, and are tested in `replay.rs`.
    let exported = exported.filter(|name| !name.starts_with("_ZN3c10"));
    // Every row goes through the hook on `dlsym`, and `loader.rs` tests that on `dlopen`.
    // That on `cuMemMap` only records, and `explain.rs` tests it.
    // The pytest plugin calls the last.
    let elsewhere = ["dlsym", "dlopen", "cuMemMap", "minvram_attach"];
    // These act only where host memory stands in, and `host_memory.rs` tests them.
    let elsewhere = elsewhere.into_iter().chain(crate::host_memory::ITS_OWN_HOOKS);
    let tested = TABLE.iter().flat_map(|(names, ..)| names.split(' ')).chain(elsewhere);
    let (exported, tested) = (BTreeSet::from_iter(exported), BTreeSet::from_iter(tested));
    assert_eq!(Vec::from_iter(exported.symmetric_difference(&tested)), [&""; 0]);
}
