//! Hooks that follow what each executable graph copies, so that its launches count as traffic.
//!
//! The copies in a conditional node are left out: only the GPU knows how often they run.

use super::{Argument, Out};
use crate::cuda::{self, Handle};
use crate::process;
use crate::symbol::{SUCCESS, Status};
use crate::traffic::{Copy3d, Traffic};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Set once a graph has traffic, so that other programs' launches look nothing up.
static SOME_GRAPH_COPIES: AtomicBool = AtomicBool::new(false);

/// The values of `CUgraphNodeType` that can copy.
const COPY_NODE: c_int = 1;
const CHILD_NODE: c_int = 4;

/// For each executable graph, its nodes that can copy.
pub type GraphCopies = BTreeMap<Handle, Vec<Node>>;

/// A node that copies, or that runs a child graph.
pub struct Node {
    handle: Handle,
    traffic: Traffic,
    is_enabled: bool,
}

/// `CUgraphNodeParams`, as far as a copy or a child graph fills it.
#[repr(C)]
#[derive(Clone, Copy)]
struct NodeParameters {
    kind: c_int,
    reserved: [c_int; 3],
    /// A child's graph, or a copy's flags.
    graph: Handle,
    context: Handle,
    copy: Copy3d,
}

/// A pointer that is only passed on.
type Opaque = *mut c_void;

hooks! { CUDA;
    cuGraphInstantiate | cuGraphInstantiate_v2: (
        out: Out, graph: Handle, failed: Opaque, log: Opaque, log_bytes: usize
    ) => |real| instantiate(real(), out, graph);
    cuGraphInstantiateWithFlags: (out: Out, graph: Handle, flags: u64)
        => |real| instantiate(real(), out, graph);
    cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz: (
        out: Out, graph: Handle, parameters: Opaque
    ) => |real| instantiate(real(), out, graph);

    cuGraphExecUpdate: (executable: Handle, graph: Handle, failed: Opaque, result: Opaque)
        => |real| update(real(), executable, graph);
    cuGraphExecUpdate_v2: (executable: Handle, graph: Handle, result: Opaque)
        => |real| update(real(), executable, graph);
    cuGraphExecMemcpyNodeSetParams: (
        executable: Handle, node: Handle, copy: Argument<Copy3d>, context: Handle
    ) => |real| set_traffic(real(), executable, node, || Some(copy.get()?.traffic()));
    cuGraphExecChildGraphNodeSetParams: (executable: Handle, node: Handle, child: Handle)
        => |real| set_traffic(real(), executable, node, || Some(total(&nodes_of(child))));
    cuGraphExecNodeSetParams: (executable: Handle, node: Handle, new: Argument<NodeParameters>)
        => |real| set_traffic(real(), executable, node, || new.get()?.traffic());
    cuGraphNodeSetEnabled: (executable: Handle, node: Handle, is_enabled: c_uint)
        => |real| change_node(real(), executable, node, |node| node.is_enabled = is_enabled != 0);
}

impl NodeParameters {
    fn traffic(self) -> Option<Traffic> {
        match self.kind {
            COPY_NODE => Some(self.copy.traffic()),
            CHILD_NODE => Some(total(&nodes_of(self.graph))),
            _ => None,
        }
    }
}

/// Counts the traffic of one launch of `executable`, if that succeeded. Passes `status` on.
pub fn count_launch(status: Status, executable: Handle) -> Status {
    if status == SUCCESS && SOME_GRAPH_COPIES.load(Relaxed) {
        let traffic = process::with(|process| Some(total(process.graph_copies.get(&executable)?)));
        traffic.unwrap_or_default().count();
    }
    status
}

/// Forgets a graph that is about to be destroyed.
pub fn forget(executable: Handle) {
    process::update(|process| drop(process.graph_copies.remove(&executable)));
}

fn instantiate(status: Status, out: Out, graph: Handle) -> Status {
    if status == SUCCESS
        && let Some(executable) = out.get()
    {
        let nodes = nodes_of(graph);
        process::update(|process| drop(process.graph_copies.insert(executable, nodes)));
        return change(status, executable, |_| {});
    }
    status
}

/// Gives `executable` the traffic of `graph`. The driver pairs their nodes by order, and keeps the
/// old handles.
fn update(status: Status, executable: Handle, graph: Handle) -> Status {
    change(status, executable, |nodes| {
        nodes.iter_mut().zip(nodes_of(graph)).for_each(|(node, new)| node.traffic = new.traffic);
    })
}

fn set_traffic(
    status: Status,
    executable: Handle,
    node: Handle,
    traffic: impl Fn() -> Option<Traffic>,
) -> Status {
    change_node(status, executable, node, |node| node.traffic = traffic().unwrap_or_default())
}

fn change_node(
    status: Status,
    executable: Handle,
    node: Handle,
    how: impl Fn(&mut Node),
) -> Status {
    change(status, executable, |nodes| {
        nodes.iter_mut().filter(|each| each.handle == node).for_each(&how);
    })
}

/// Changes the nodes of `executable`, if `status` is a success and it has any. Passes `status` on.
fn change(status: Status, executable: Handle, how: impl Fn(&mut [Node])) -> Status {
    if status == SUCCESS {
        process::with(|process| {
            let nodes = process.graph_copies.get_mut(&executable).filter(|all| !all.is_empty())?;
            how(nodes);
            Some(SOME_GRAPH_COPIES.fetch_or(total(nodes) != Traffic::default(), Relaxed))
        });
    }
    status
}

/// The nodes of `graph` that can copy.
fn nodes_of(graph: Handle) -> Vec<Node> {
    let node = |handle| {
        let traffic = match cuda::query(|kind| cuda::cuGraphNodeGetType(handle, kind))? {
            COPY_NODE => cuda::query(|copy: &mut Copy3d| {
                cuda::cuGraphMemcpyNodeGetParams(handle, (&raw mut *copy).cast())
            })?
            .traffic(),
            CHILD_NODE => total(&nodes_of(cuda::query(|child| {
                cuda::cuGraphChildGraphNodeGetGraph(handle, child)
            })?)),
            _ => return None,
        };
        Some(Node { handle, traffic, is_enabled: true })
    };
    cuda::relaxed(|| cuda::graph_nodes(graph).into_iter().filter_map(node).collect())
}

fn total(nodes: &[Node]) -> Traffic {
    Traffic::total(nodes.iter().filter(|node| node.is_enabled).map(|node| node.traffic))
}
