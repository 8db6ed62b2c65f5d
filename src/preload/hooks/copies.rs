//! Hooks for copies between the host and a GPU, which show whether a trial did the whole job.
//!
//! Names that end in `_ptds` or `_ptsz` are for programs with a default stream for each thread.

use super::blocks::Shape3d;
use super::stand_ins::or_untyped;
use super::streams::{is_captured, per_thread};
use super::{Argument, waiting};
use crate::cuda::{self, Handle};
use crate::symbol::{SUCCESS, Status};
use crate::traffic::{Copy2d, Copy3d, Traffic, volume};
use std::ffi::{c_uint, c_void};

/// A pointer that is only passed on.
type Opaque = *mut c_void;
type Addresses = Argument<Handle>;

hooks! { CUDA;
    cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds: (to: Handle, from: Handle, bytes: u64)
        => |real| copy(
            || or_untyped(real(), [to, from], bytes, None),
            || Traffic::to_device(to, bytes)
        );
    cuMemcpyHtoDAsync_v2: (to: Handle, from: Handle, bytes: u64, stream: Handle)
        => |real| copy_on(
            stream,
            || or_untyped(real(), [to, from], bytes, Some(stream)),
            || Traffic::to_device(to, bytes)
        );
    cuMemcpyHtoDAsync_v2_ptsz: (to: Handle, from: Handle, bytes: u64, stream: Handle)
        => |real| copy_on(
            per_thread(stream),
            || or_untyped(real(), [to, from], bytes, Some(per_thread(stream))),
            || Traffic::to_device(to, bytes)
        );
    cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds: (to: Handle, from: Handle, bytes: u64)
        => |real| copy(
            || or_untyped(real(), [to, from], bytes, None),
            || Traffic::from_device(from, bytes)
        );
    cuMemcpyDtoHAsync_v2: (to: Handle, from: Handle, bytes: u64, stream: Handle)
        => |real| copy_on(
            stream,
            || or_untyped(real(), [to, from], bytes, Some(stream)),
            || Traffic::from_device(from, bytes)
        );
    cuMemcpyDtoHAsync_v2_ptsz: (to: Handle, from: Handle, bytes: u64, stream: Handle)
        => |real| copy_on(
            per_thread(stream),
            || or_untyped(real(), [to, from], bytes, Some(per_thread(stream))),
            || Traffic::from_device(from, bytes)
        );

    cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds: (to: Handle, at: u64, from: Handle, bytes: u64)
        => |real| copy(real, || Traffic::up(bytes));
    cuMemcpyHtoAAsync_v2: (to: Handle, at: u64, from: Handle, bytes: u64, stream: Handle)
        => |real| copy_on(stream, real, || Traffic::up(bytes));
    cuMemcpyHtoAAsync_v2_ptsz: (to: Handle, at: u64, from: Handle, bytes: u64, stream: Handle)
        => |real| copy_on(per_thread(stream), real, || Traffic::up(bytes));
    cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds: (to: Handle, from: Handle, at: u64, bytes: u64)
        => |real| copy(real, || Traffic::down(bytes));
    cuMemcpyAtoHAsync_v2: (to: Handle, from: Handle, at: u64, bytes: u64, stream: Handle)
        => |real| copy_on(stream, real, || Traffic::down(bytes));
    cuMemcpyAtoHAsync_v2_ptsz: (to: Handle, from: Handle, at: u64, bytes: u64, stream: Handle)
        => |real| copy_on(per_thread(stream), real, || Traffic::down(bytes));

    cuMemcpy | cuMemcpy_ptds: (to: Handle, from: Handle, bytes: u64)
        => |real| copy(real, || Traffic::untyped(from, to, bytes));
    cuMemcpyAsync: (to: Handle, from: Handle, bytes: u64, stream: Handle)
        => |real| copy_on(stream, real, || Traffic::untyped(from, to, bytes));
    cuMemcpyAsync_ptsz: (to: Handle, from: Handle, bytes: u64, stream: Handle)
        => |real| copy_on(per_thread(stream), real, || Traffic::untyped(from, to, bytes));
    cuMemcpyWithAttributesAsync: (to: Handle, from: Handle, bytes: u64, how: Opaque, stream: Handle)
        => |real| copy_on(stream, real, || Traffic::untyped(from, to, bytes));
    cuMemcpyWithAttributesAsync_ptsz: (
        to: Handle, from: Handle, bytes: u64, how: Opaque, stream: Handle
    ) => |real| copy_on(per_thread(stream), real, || Traffic::untyped(from, to, bytes));

    cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds
    | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds: (what: Argument<Copy2d>)
        => |real| copy(real, || each(what, 1, Copy2d::traffic));
    cuMemcpy2DAsync_v2: (what: Argument<Copy2d>, stream: Handle)
        => |real| copy_on(stream, real, || each(what, 1, Copy2d::traffic));
    cuMemcpy2DAsync_v2_ptsz: (what: Argument<Copy2d>, stream: Handle)
        => |real| copy_on(per_thread(stream), real, || each(what, 1, Copy2d::traffic));
    cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds
    | cuMemcpy3DPeer | cuMemcpy3DPeer_ptds: (what: Argument<Copy3d>)
        => |real| copy(real, || each(what, 1, Copy3d::traffic));
    cuMemcpy3DAsync_v2 | cuMemcpy3DPeerAsync: (what: Argument<Copy3d>, stream: Handle)
        => |real| copy_on(stream, real, || each(what, 1, Copy3d::traffic));
    cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync_ptsz: (what: Argument<Copy3d>, stream: Handle)
        => |real| copy_on(per_thread(stream), real, || each(what, 1, Copy3d::traffic));

    // CUDA 13 dropped the argument `failed` from the batches.
    cuMemcpyBatchAsync: (
        to: Addresses, from: Addresses, sizes: Argument<u64>, count: usize,
        how: Opaque, which: Opaque, kinds: usize, failed: Opaque, stream: Handle
    ) => |real| copy_on(stream, real, || batch(from, to, sizes, count));
    cuMemcpyBatchAsync_ptsz: (
        to: Addresses, from: Addresses, sizes: Argument<u64>, count: usize,
        how: Opaque, which: Opaque, kinds: usize, failed: Opaque, stream: Handle
    ) => |real| copy_on(per_thread(stream), real, || batch(from, to, sizes, count));
    cuMemcpyBatchAsync_v2: (
        to: Addresses, from: Addresses, sizes: Argument<u64>, count: usize,
        how: Opaque, which: Opaque, kinds: usize, stream: Handle
    ) => |real| copy_on(stream, real, || batch(from, to, sizes, count));
    cuMemcpyBatchAsync_v2_ptsz: (
        to: Addresses, from: Addresses, sizes: Argument<u64>, count: usize,
        how: Opaque, which: Opaque, kinds: usize, stream: Handle
    ) => |real| copy_on(per_thread(stream), real, || batch(from, to, sizes, count));
    cuMemcpy3DBatchAsync: (count: usize, all: Batch, failed: Opaque, flags: u64, stream: Handle)
        => |real| copy_on(stream, real, || each(all, count, Batched::traffic));
    cuMemcpy3DBatchAsync_ptsz: (
        count: usize, all: Batch, failed: Opaque, flags: u64, stream: Handle
    ) => |real| copy_on(per_thread(stream), real, || each(all, count, Batched::traffic));
    cuMemcpy3DBatchAsync_v2: (count: usize, all: Batch, flags: u64, stream: Handle)
        => |real| copy_on(stream, real, || each(all, count, Batched::traffic));
    cuMemcpy3DBatchAsync_v2_ptsz: (count: usize, all: Batch, flags: u64, stream: Handle)
        => |real| copy_on(per_thread(stream), real, || each(all, count, Batched::traffic));
    cuMemcpy3DWithAttributesAsync: (what: Batch, flags: u64, stream: Handle)
        => |real| copy_on(stream, real, || each(what, 1, Batched::traffic));
    cuMemcpy3DWithAttributesAsync_ptsz: (what: Batch, flags: u64, stream: Handle)
        => |real| copy_on(per_thread(stream), real, || each(what, 1, Batched::traffic));
}

type Batch = Argument<Batched>;

/// `CUDA_MEMCPY3D_BATCH_OP`. Its extent is in an array's elements, or else in bytes.
#[repr(C)]
#[derive(Clone, Copy)]
struct Batched {
    source: Operand,
    target: Operand,
    extent: [u64; 3],
    flags: [c_uint; 2],
}

/// `CUmemcpy3DOperand`
#[repr(C)]
#[derive(Clone, Copy)]
struct Operand {
    kind: c_uint,
    /// An address, or an array.
    handle: Handle,
    layout: [u64; 3],
}

impl Batched {
    fn traffic(self) -> Traffic {
        let Self { source, target, extent, .. } = self;
        let element = source.array().or(target.array()).map_or(1, element_bytes);
        let is_gpu = |end: Operand| end.array().is_some() || cuda::is_on_a_gpu(end.handle);
        Traffic::between(is_gpu(source), is_gpu(target), volume(&extent).saturating_mul(element))
    }
}

impl Operand {
    fn array(self) -> Option<Handle> {
        const ARRAY: c_uint = 2;
        (self.kind == ARRAY).then_some(self.handle)
    }
}

/// The size of an element of `array`. One of a packed format counts as a byte.
fn element_bytes(array: Handle) -> u64 {
    let ask =
        |shape: &mut Shape3d| cuda::cuArray3DGetDescriptor_v2((&raw mut *shape).cast(), array);
    cuda::relaxed(|| cuda::query(ask)).map_or(0, Shape3d::element_bytes).max(1)
}

/// Makes a copy, and counts its `traffic` if it succeeded.
fn copy(real: impl Fn() -> Status, traffic: impl Fn() -> Traffic) -> Status {
    let status = waiting(real);
    if status == SUCCESS {
        traffic().count();
    }
    status
}

/// Like [`copy`]. A captured copy is only a node, which counts each time that its graph runs.
fn copy_on(stream: Handle, real: impl Fn() -> Status, traffic: impl Fn() -> Traffic) -> Status {
    copy(real, || if is_captured(stream) { Traffic::default() } else { traffic() })
}

/// The traffic of `count` descriptions.
fn each<T: Copy>(all: Argument<T>, count: usize, traffic: fn(T) -> Traffic) -> Traffic {
    Traffic::total((0..count).filter_map(|index| all.at(index)).map(traffic))
}

fn batch(from: Addresses, to: Addresses, sizes: Argument<u64>, count: usize) -> Traffic {
    let one = |index| Some(Traffic::untyped(from.at(index)?, to.at(index)?, sizes.at(index)?));
    Traffic::total((0..count).filter_map(one))
}
