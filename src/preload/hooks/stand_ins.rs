//! Keeps the books of host memory that stands in for a card's, and lets it pass for the card's.

use super::Argument;
use crate::cuda::{self, Handle, INVALID_VALUE};
use crate::host_memory::{HeldOnHost, addresses};
use crate::process;
use crate::symbol::{SUCCESS, Status};
use std::ffi::{c_int, c_uint};

/// The values of `CUpointer_attribute` that differ between host memory and a card's.
const MEMORY_TYPE: c_int = 2;
const HOST_POINTER: c_int = 4;
const DEVICE_ORDINAL: c_int = 9;

/// Where the driver writes an attribute, whose type depends on the attribute.
type Value = Argument<c_int>;

hooks! { CUDA;
    cuPointerGetAttribute: (value: Value, attribute: c_int, address: Handle)
        => |real| match addresses::device_at(address) {
            Some(_) if attribute == HOST_POINTER => INVALID_VALUE,
            _ => answer_as_the_card(real(), address, [(attribute, value)]),
        };
    cuPointerGetAttributes: (
        count: c_uint, attributes: Argument<c_int>, values: Argument<Value>, address: Handle
    ) => |real| {
        let asked = (0..count as usize).filter_map(|at| attributes.at(at).zip(values.at(at)));
        answer_as_the_card(real(), address, asked)
    };
    cuMemRetainAllocationHandle: (out: Argument<Handle>, address: Handle)
        => |real| {
            let status = real();
            if let Some(handle) = out.get().filter(|_| status == SUCCESS) {
                update(|held| _ = held.retain_piece(handle));
            }
            status
        };

    cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds: (to: Handle, from: Handle, bytes: u64)
        => |real| or_untyped(real(), [to, from], bytes, None);
    cuMemcpyDtoDAsync_v2: (to: Handle, from: Handle, bytes: u64, stream: Handle)
        => |real| or_untyped(real(), [to, from], bytes, Some(stream));
    cuMemcpyDtoDAsync_v2_ptsz: (to: Handle, from: Handle, bytes: u64, stream: Handle)
        => |real| or_untyped(real(), [to, from], bytes, Some(super::streams::per_thread(stream)));
}

/// Corrects the attributes that the driver wrote, if host memory stands in at `address`.
fn answer_as_the_card(
    status: Status,
    address: Handle,
    asked: impl IntoIterator<Item = (c_int, Value)>,
) -> Status {
    const ON_A_DEVICE: c_int = 2;
    if let Some(device) = addresses::device_at(address).filter(|_| status == SUCCESS) {
        for (attribute, value) in asked {
            match attribute {
                MEMORY_TYPE => value.set(ON_A_DEVICE),
                DEVICE_ORDINAL => value.set(device),
                HOST_POINTER => value.cast::<Handle>().set(0),
                _ => {}
            }
        }
    }
    status
}

/// Repeats a copy that names its direction as one that does not, if the driver rejected it. The driver
/// takes no address in a pool on the host for a device's.
pub fn or_untyped(status: Status, ends: [Handle; 2], bytes: u64, stream: Option<Handle>) -> Status {
    if status != INVALID_VALUE || ends.iter().all(|&end| addresses::device_at(end).is_none()) {
        return status;
    }
    let [to, from] = ends;
    match stream {
        Some(stream) => cuda::cuMemcpyAsync(to, from, bytes, stream),
        None => cuda::cuMemcpy(to, from, bytes),
    }
}

/// Does `work` on what the process has on the host for each GPU, in a trial that allows any.
pub fn update(mut work: impl FnMut(&mut HeldOnHost)) {
    if crate::trial::current().is_some_and(|trial| trial.ledger().uses_host_memory.get() != 0) {
        process::update(|process| process.devices.iter_mut().for_each(|it| work(&mut it.on_host)));
    }
}

/// Frees `address` if it is a plain block on the host, once the GPU has finished with it.
/// `None` for any other address, which the driver must free.
pub fn free(address: Handle) -> Option<Status> {
    addresses::device_at(address)?;
    let mut is_a_block = false;
    update(|held| is_a_block |= held.has_block(address));
    if !is_a_block {
        addresses::remove(address);
        return None;
    }
    super::waiting(cuda::cuCtxSynchronize);
    process::with(|process| {
        process.devices.iter_mut().find_map(|it| it.on_host.free_block(address))
    })
}
