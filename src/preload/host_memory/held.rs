//! The host memory that stands in for one process's memory on one GPU.
//!
//! Each kind of allocation has its own route, since the program goes on to use it in that kind's way.

use super::addresses;
use crate::cuda::{self, Device, Handle, PoolFigure};
use crate::device_state::Context;
use crate::pools;
use crate::symbol::{SUCCESS, Status};
use std::collections::BTreeMap;
use std::ffi::c_int;

/// The values of `CUmemAllocationType` and `CUmemLocationType` that are used here.
const PINNED: c_int = 1;
const DEVICE: c_int = 1;
const HOST_NUMA: c_int = 3;
const READ_AND_WRITE: c_int = 3;

/// All that one process has on the host in place of one GPU's memory.
pub struct HeldOnHost {
    device: Device,
    /// Plain and pitched blocks, by address.
    blocks: BTreeMap<Handle, HostBlock>,
    /// Pieces of virtual memory, by handle, and the piece that is mapped at each address.
    pieces: BTreeMap<Handle, Piece>,
    mappings: BTreeMap<Handle, Handle>,
    /// The size of all the blocks and pieces.
    bytes: u64,
    /// For each of the program's pools, the pool on the host that takes its overflow.
    pools: BTreeMap<Handle, Handle>,
}

struct HostBlock {
    bytes: u64,
    /// Whether it is mapped virtual memory, and not from `cuMemHostAlloc`.
    is_mapped: bool,
    /// The context whose end would free it on the card.
    context: Context,
}

struct Piece {
    bytes: u64,
    /// Its handles and its mappings. It lives until the last has gone.
    references: u32,
}

impl HeldOnHost {
    pub fn new(device: Device) -> Self {
        let (blocks, pieces, mappings, pools) = Default::default();
        Self { device, blocks, pieces, mappings, bytes: 0, pools }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes + self.pools.values().map(|&pool| pools::reserved(pool)).sum::<u64>()
    }

    /// Takes a plain block of whole pages, and returns its address.
    pub fn take_block(&mut self, bytes: u64, context: Context) -> Result<Handle, Status> {
        // Older drivers, and some containers, have no virtual memory on the host.
        let (address, is_mapped) = match self.map_new_piece(bytes) {
            Ok(address) => (address, true),
            Err(_) => (pin(bytes)?, false),
        };
        self.blocks.insert(address, HostBlock { bytes, is_mapped, context });
        self.bytes += bytes;
        addresses::add(address, bytes, self.device);
        Ok(address)
    }

    pub fn has_block(&self, address: Handle) -> bool {
        self.blocks.contains_key(&address)
    }

    /// Frees the block at `address`, which the GPU must be done with. `None` if there is none.
    pub fn free_block(&mut self, address: Handle) -> Option<Status> {
        let HostBlock { bytes, is_mapped, .. } = self.forget_block(address)?;
        if !is_mapped {
            return Some(cuda::cuMemFreeHost(address));
        }
        let status = cuda::cuMemUnmap(address, bytes);
        cuda::cuMemAddressFree(address, bytes);
        Some(status)
    }

    /// Frees the blocks that would have gone with `context`. The driver has freed the pinned ones.
    pub fn end_context(&mut self, context: Context) {
        let its_own = self.blocks.iter().filter(|(_, block)| block.context == context);
        for (address, is_mapped) in Vec::from_iter(its_own.map(|(&at, it)| (at, it.is_mapped))) {
            if is_mapped {
                self.free_block(address);
            } else {
                self.forget_block(address);
            }
        }
    }

    fn forget_block(&mut self, address: Handle) -> Option<HostBlock> {
        let block = self.blocks.remove(&address)?;
        self.bytes -= block.bytes;
        addresses::remove(address);
        Some(block)
    }

    /// Takes a piece of virtual memory, which the program maps itself, and returns its handle.
    pub fn take_piece(&mut self, bytes: u64, handle_types: c_int) -> Result<Handle, Status> {
        // PyTorch asks for a piece that it could share, and seldom does.
        let handle = self.create(bytes, handle_types).or_else(|_| self.create(bytes, 0))?;
        self.pieces.insert(handle, Piece { bytes, references: 1 });
        self.bytes += bytes;
        Ok(handle)
    }

    /// Notes that the program has one more handle of a piece, if `handle` is one.
    pub fn retain_piece(&mut self, handle: Handle) -> Option<()> {
        self.pieces.get_mut(&handle).map(|piece| piece.references += 1)
    }

    /// Notes that one handle or mapping of a piece is about to go, if `handle` is one.
    pub fn release_piece(&mut self, handle: Handle) {
        if let Some(piece) = self.pieces.get_mut(&handle) {
            piece.references -= 1;
            if piece.references == 0 {
                self.bytes -= piece.bytes;
                self.pieces.remove(&handle);
            }
        }
    }

    /// Notes that `bytes` of `handle` have been mapped at `address`.
    pub fn note_mapping(&mut self, handle: Handle, address: Handle, bytes: u64) {
        if self.retain_piece(handle).is_some() {
            self.mappings.insert(address, handle);
            addresses::add(address, bytes, self.device);
        }
    }

    /// Notes that the `length` bytes from `start` are about to be unmapped.
    pub fn note_unmapping(&mut self, start: Handle, length: usize) {
        let range = start..start.saturating_add(length);
        for (address, handle) in Vec::from_iter(self.mappings.extract_if(range, |_, _| true)) {
            addresses::remove(address);
            self.release_piece(handle);
        }
    }

    /// The pool on the host that belongs to the program's `pool`, if it has one yet.
    pub fn pool_behind(&self, pool: Handle) -> Option<Handle> {
        self.pools.get(&pool).copied()
    }

    /// The pool on the host for `pool`'s overflow. It keeps as much idle memory as `pool` does.
    pub fn open_pool_behind(&mut self, pool: Handle) -> Result<Handle, Status> {
        let on_host = match self.pool_behind(pool) {
            Some(on_host) => on_host,
            None => {
                let made = output(|out| cuda::cuMemPoolCreate(out, &self.properties(0)))?;
                if let Err(status) = check(cuda::cuMemPoolSetAccess(made, &self.access(), 1)) {
                    cuda::cuMemPoolDestroy(made);
                    return Err(status);
                }
                *self.pools.entry(pool).or_insert(made)
            }
        };
        let threshold = cuda::pool_figure(pool, PoolFigure::ReleaseThreshold);
        cuda::cuMemPoolSetAttribute(on_host, PoolFigure::ReleaseThreshold as c_int, &threshold);
        Ok(on_host)
    }

    /// Destroys the pool on the host that belongs to `pool`, and returns its handle.
    pub fn destroy_pool_behind(&mut self, pool: Handle) -> Option<Handle> {
        self.pools.remove(&pool).inspect(|&on_host| _ = cuda::cuMemPoolDestroy(on_host))
    }

    /// Makes a piece, and maps it where the GPU can reach it. It then lives until it is unmapped.
    fn map_new_piece(&self, bytes: u64) -> Result<Handle, Status> {
        let handle = self.create(bytes, 0)?;
        let mapped =
            output(|out| cuda::cuMemAddressReserve(out, bytes, 0, 0, 0)).and_then(|address| {
                let result = check(cuda::cuMemMap(address, bytes, 0, handle, 0))
                    .and_then(|()| check(cuda::cuMemSetAccess(address, bytes, &self.access(), 1)));
                if result.is_err() {
                    cuda::cuMemUnmap(address, bytes);
                    cuda::cuMemAddressFree(address, bytes);
                }
                result.map(|()| address)
            });
        cuda::cuMemRelease(handle);
        mapped
    }

    fn create(&self, bytes: u64, handle_types: c_int) -> Result<Handle, Status> {
        output(|out| cuda::cuMemCreate(out, bytes, &self.properties(handle_types), 0))
    }

    /// Describes pinned memory on the part of the host that is nearest to the GPU.
    fn properties(&self, handle_types: c_int) -> cuda::MemoryProperties {
        cuda::MemoryProperties {
            start: [PINNED, handle_types, HOST_NUMA, cuda::nearest_numa_node(self.device)],
            rest: [0; 9],
        }
    }

    /// A `CUmemAccessDesc` that lets the GPU read and write.
    fn access(&self) -> [c_int; 3] {
        [DEVICE, self.device, READ_AND_WRITE]
    }
}

/// Takes pinned memory that every context can reach, at the same address as the host.
fn pin(bytes: u64) -> Result<Handle, Status> {
    const PORTABLE_AND_MAPPED: u32 = 3;
    output(|out| cuda::cuMemHostAlloc(out, bytes, PORTABLE_AND_MAPPED))
}

fn check(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

/// Makes a call that writes a handle or an address, and returns that.
pub fn output(call: impl FnOnce(&mut Handle) -> Status) -> Result<Handle, Status> {
    let mut handle = 0;
    check(call(&mut handle)).map(|()| handle)
}
