//! Hooks for plain, pitched, virtual and array allocations.

use super::{Argument, Out, release, stand_ins};
use crate::admission::{Block, Request, Small, admit};
use crate::cuda::{self, Device, Handle};
use crate::device_state::{Cause, DeviceState};
use crate::host_memory::{Movable, OnHost};
use crate::process::{self, Home, Process};
use crate::symbol::{SUCCESS, Status};
use crate::traced_blocks::{self, Source};
use crate::{recorder, refusals, small_blocks};
use std::ffi::{c_int, c_uint, c_void};

hooks! { CUDA;
    cuMemAlloc_v2: (out: Out, bytes: u64)
        => |real| plain(bytes, out, real);
    cuMemAllocPitch_v2: (out: Out, pitch: Argument<u64>, width: u64, height: u64, element: c_uint)
        => |real| pitched(out, pitch, [width, height], real);
    cuMemCreate: (out: Out, bytes: u64, placement: Argument<Placement>, flags: u64)
        => |real| match placement.get().map(|it| (it.home(), it.handle_types)) {
            Some((Home::Gpu(device), handle_types)) => {
                // Pieces of one size hide what they are for, so a leak cannot be told from larger
                // inputs.
                crate::trial::current().inspect(|trial| trial.mark_new_work());
                let on_card = block(bytes, out, real, cuda::cuMemRelease);
                let request = Movable { on_card, on_host: OnHost::Piece { handle_types }, bytes, out };
                take(Some(device), bytes, out, &request, real)
            }
            _ => real(),
        };
    cuArrayCreate_v2: (out: Out, shape: Argument<Shape2d>)
        => |real| on_current_device(
            shape.get().map_or(0, Shape2d::least_bytes), out, real, cuda::cuArrayDestroy
        );
    cuArray3DCreate_v2: (out: Out, shape: Argument<Shape3d>)
        => |real| on_current_device(
            shape.get().map_or(0, Shape3d::least_bytes), out, real, cuda::cuArrayDestroy
        );
    cuMipmappedArrayCreate: (out: Out, shape: Argument<Shape3d>, levels: c_uint)
        => |real| on_current_device(
            shape.get().map_or(0, Shape3d::least_bytes), out, real, cuda::cuMipmappedArrayDestroy
        );

    // This may free a plain block too. A pool's memory goes back only when the pool is trimmed.
    cuMemFreeAsync | cuMemFreeAsync_ptsz: (address: Handle, stream: Handle)
        => |real| {
            traced_blocks::remove(address, 1);
            forget_small(address);
            stand_ins::free(address).unwrap_or_else(real)
        };

    // Virtual memory lives until both its release and its last unmap; NVML knows when that is.
    cuMemRelease | cuArrayDestroy | cuMipmappedArrayDestroy: (handle: Handle)
        => |real| {
            traced_blocks::remove(handle, 1);
            release(Cause::Other, || {
                stand_ins::update(|held| held.release_piece(handle));
                real()
            })
        };
    cuMemMap: (address: Handle, bytes: usize, offset: usize, handle: Handle, flags: u64)
        => |real| {
            let status = real();
            if status == SUCCESS {
                traced_blocks::map(handle, address);
                stand_ins::update(|held| held.note_mapping(handle, address, bytes as u64));
            }
            status
        };
    cuMemUnmap: (address: Handle, bytes: usize)
        => |real| {
            recorder::add_release(address);
            traced_blocks::remove(address, bytes);
            release(Cause::Other, || {
                stand_ins::update(|held| held.note_unmapping(address, bytes));
                real()
            })
        };
    cuMemMapArrayAsync | cuMemMapArrayAsync_ptsz: (list: *mut c_void, count: c_uint, stream: Handle)
        => |real| release(Cause::Other, real);
}

/// The fields that `CUmemAllocationProp` and `CUmemPoolProps` both start with.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Placement {
    allocation_type: c_int,
    handle_types: c_int,
    location: Location,
}

/// `CUmemLocation`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Location {
    kind: c_int,
    id: c_int,
}

impl Placement {
    pub fn home(self) -> Home {
        self.location.home(self.allocation_type)
    }
}

impl Location {
    /// Where memory of `allocation_type` at this location lives.
    pub fn home(self, allocation_type: c_int) -> Home {
        const MANAGED: c_int = 2;
        const DEVICE: c_int = 1;
        const HOSTS: std::ops::RangeInclusive<c_int> = 2..=4;
        const LOCALITY_DOMAIN: c_int = 6;
        match (allocation_type, self.kind) {
            (MANAGED, _) => Home::Managed,
            (_, DEVICE) => Home::Gpu(self.id),
            // This is a part of a device. The id is two bytes: the device's, and then the part's.
            (_, LOCALITY_DOMAIN) => Home::Gpu(self.id.to_ne_bytes()[0].into()),
            (_, kind) if HOSTS.contains(&kind) => Home::Host,
            // An unknown kind, from a later CUDA, counts as the current GPU's so that it cannot
            // escape the cap.
            _ => cuda::current_device().map_or(Home::Host, Home::Gpu),
        }
    }
}

/// `CUDA_ARRAY_DESCRIPTOR`
#[repr(C)]
#[derive(Clone, Copy)]
struct Shape2d {
    extent: [u64; 2],
    format: c_int,
    channels: c_uint,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Shape3d {
    extent: [u64; 3],
    format: c_int,
    channels: c_uint,
    flags: c_uint,
}

impl Shape2d {
    fn least_bytes(self) -> u64 {
        least_array_bytes(&self.extent, self.format, self.channels)
    }
}

impl Shape3d {
    /// The size of one element. Zero for a packed format.
    pub fn element_bytes(self) -> u64 {
        least_array_bytes(&[], self.format, self.channels)
    }

    /// The least that the array can take. It is zero for a sparse or deferred one, which is mapped
    /// later.
    fn least_bytes(self) -> u64 {
        const SPARSE_OR_DEFERRED: c_uint = 0x40 | 0x80;
        match self.flags & SPARSE_OR_DEFERRED {
            0 => least_array_bytes(&self.extent, self.format, self.channels),
            _ => 0,
        }
    }
}

/// The least that an array can take. Zero for packed formats: the reading afterwards judges those.
fn least_array_bytes(extent: &[u64], format: c_int, channels: c_uint) -> u64 {
    let channel_bytes = match format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => 0,
    };
    (extent.iter())
        .fold(channel_bytes * u64::from(channels), |bytes, &side| bytes.saturating_mul(side.max(1)))
}

/// Builds the request for an allocation that writes its handle to `out`, and that `free` undoes.
pub fn block<Real: Fn() -> Status, Free: Fn(Handle) -> Status>(
    least_bytes: u64,
    out: Out,
    real: Real,
    free: Free,
) -> Block<Real, impl Fn()> {
    let undo = move || {
        out.get().map(&free);
        out.set(0);
    };
    Block { least_bytes, allocate: real, undo }
}

/// Grants or refuses a `cuMemAlloc`. A small block may need no reading.
fn plain(bytes: u64, out: Out, real: impl Fn() -> Status) -> Status {
    if bytes > small_blocks::LARGEST {
        let on_card = block(bytes, out, &real, cuda::cuMemFree_v2);
        let request = Movable { on_card, on_host: OnHost::Block, bytes, out };
        return take(cuda::current_device(), bytes, out, &request, &real);
    }
    let request = Small {
        block: block(bytes, out, &real, cuda::cuMemFree_v2),
        address: || out.get().unwrap_or(0),
    };
    take_by(
        cuda::current_device(),
        bytes,
        out,
        |state, capturing| request.admit(state, capturing),
        &real,
    )
}

/// Grants or refuses a `cuMemAllocPitch`. The driver pads each row, and so must a block on the host.
fn pitched(
    out: Out,
    pitch: Argument<u64>,
    [width, height]: [u64; 2],
    real: impl Fn() -> Status,
) -> Status {
    const ROW_ALIGNMENT: u64 = 512;
    let least_bytes = width.saturating_mul(height);
    let row = width.checked_next_multiple_of(ROW_ALIGNMENT).unwrap_or(u64::MAX);
    // The driver writes its own over this, if the block goes to the card.
    pitch.set(row);
    let on_card = block(least_bytes, out, &real, cuda::cuMemFree_v2);
    let request =
        Movable { on_card, on_host: OnHost::Block, bytes: row.saturating_mul(height), out };
    take(cuda::current_device(), least_bytes, out, &request, &real)
}

/// Forgets `address` if it is a small block. Returns whether it can be freed with no reading.
pub fn forget_small(address: Handle) -> bool {
    let forget = |process: &mut Process| {
        Some(process.devices.iter_mut().any(|state| state.small_blocks.remove(address)))
    };
    small_blocks::may_be_at(address) && process::with(forget).unwrap_or(false)
}

/// Grants or refuses an array of at least `bytes` on the current context's device.
fn on_current_device(
    bytes: u64,
    out: Out,
    real: impl Fn() -> Status,
    free: fn(Handle) -> Status,
) -> Status {
    take(cuda::current_device(), bytes, out, &block(bytes, out, &real, free), &real)
}

/// Grants or refuses `request` on `device`.
pub fn take(
    device: Option<Device>,
    bytes: u64,
    out: Out,
    request: &impl Request,
    real: impl Fn() -> Status,
) -> Status {
    take_by(device, bytes, out, |state, capturing| admit(state, request, capturing), real)
}

/// Counts a request, and lets `decide` answer it. With no state to decide by, it only calls `real`.
/// With no `device` there is no context either, and the driver reports that.
fn take_by(
    device: Option<Device>,
    bytes: u64,
    out: Out,
    decide: impl FnOnce(&mut DeviceState, bool) -> Status,
    real: impl Fn() -> Status,
) -> Status {
    process::with(|process| {
        process.trial.count_request(bytes);
        let capturing = process.captures > 0;
        let (device, status) = (device?, decide(process.state_on(device?)?, capturing));
        refusals::note_answer(process.trial, device, bytes, status);
        if let Some(address) = out.get().filter(|_| status == SUCCESS) {
            process.traced_blocks.add(device, address, bytes, Source::Card);
        }
        Some(status)
    })
    .unwrap_or_else(real)
}
