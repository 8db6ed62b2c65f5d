//! The fake driver's graphs of copies, and what it knows of addresses. No copy moves any data.

use crate::memory::Out;
use crate::streams::is_capturing;
use crate::{INVALID_VALUE, look, put};
use std::sync::Mutex;

/// A `CUDA_MEMCPY3D`, as words.
type Copy3d = [usize; 25];

/// The one address that is on a GPU, for copies that do not say their direction.
const ON_THE_GPU: usize = 1;
/// The one address of pinned host memory.
const PINNED: usize = 8;
/// The handle of a captured graph that allocates nothing.
const CAPTURED_GRAPH: usize = 1;

#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant)]
enum Node {
    Copy(Copy3d),
    Child(usize),
}

/// Each node with its graph. A node's handle is its position plus one.
static NODES: Mutex<Vec<(usize, Node)>> = Mutex::new(Vec::new());

fn add(graph: usize, node: Node) -> i32 {
    NODES.lock().unwrap().push((graph, node));
    0
}

fn node(handle: usize) -> Node {
    NODES.lock().unwrap()[handle - 1].1
}

/// The `CUmemorytype` at `address`: 1 for the host, 2 for a device, and 0 if it is unknown.
pub fn memory_type(address: usize) -> u32 {
    match address {
        ON_THE_GPU => 2,
        _ => (address == PINNED || look(|memory| memory.is_on_host(address))).into(),
    }
}

/// A copy that names its direction. Like the real driver, it rejects an address in a pool on the host.
pub fn typed_copy(to: usize, from: usize) -> i32 {
    let is_rejected = look(|memory| memory.is_in_a_host_pool(to) || memory.is_in_a_host_pool(from));
    if is_rejected { INVALID_VALUE } else { 0 }
}

driver! {
    fn cuPointerGetAttributes(_: u32, _: usize, kind: &mut &mut u32, address: usize) {
        **kind = memory_type(address);
        0
    }
    // Every array holds one float in each element.
    fn cuArray3DGetDescriptor_v2(shape: Option<&mut [usize; 5]>, _: usize) {
        put(shape, [1, 1, 1, 0x20 | 1 << 32, 0])
    }
    fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        let mut copy = [0; 25];
        (copy[4], copy[15], copy[22], copy[23], copy[24]) = (1, 2, bytes, 1, 1);
        if is_capturing(stream) { add(CAPTURED_GRAPH, Node::Copy(copy)) } else { typed_copy(to, from) }
    }
    fn cuGraphAddMemcpyNode(_: usize, graph: usize, _: usize, _: usize, copy: &Copy3d) {
        add(graph, Node::Copy(*copy))
    }
    fn cuGraphAddChildGraphNode(_: usize, graph: usize, _: usize, _: usize, child: usize) {
        add(graph, Node::Child(child))
    }
    fn cuGraphGetNodes(graph: usize, out: *mut usize, count: &mut usize) {
        let nodes = NODES.lock().unwrap();
        let own = Vec::from_iter((1..=nodes.len()).filter(|handle| nodes[handle - 1].0 == graph));
        if !out.is_null() {
            // SAFETY: the caller has room for `count` handles.
            unsafe { out.copy_from(own.as_ptr(), own.len().min(*count)) };
        }
        put(Some(count), own.len())
    }
    fn cuGraphNodeGetType(handle: usize, kind: Option<&mut i32>) {
        put(kind, if let Node::Copy(_) = node(handle) { 1 } else { 4 })
    }
    fn cuGraphMemcpyNodeGetParams(handle: usize, out: Option<&mut Copy3d>) {
        if let Node::Copy(copy) = node(handle) { put(out, copy) } else { 1 }
    }
    fn cuGraphChildGraphNodeGetGraph(handle: usize, out: Out) {
        if let Node::Child(graph) = node(handle) { put(out, graph) } else { 1 }
    }
}
