//! The host memory that stands in for one process's memory on one GPU.
//!
//! Each kind of allocation has its own route, since the program goes on to use it in that kind's way.

use super::addresses;
use crate::cuda::{self, Device, Handle, PoolFigure};
use crate::device_state::Context;
use crate::ledger::MIB;
use crate::pools;
use crate::symbol::{SUCCESS, Status};
use std::collections::BTreeMap;
use std::ffi::c_int;

/// A stream-ordered pool grows in steps of this size, on the host as on a card.
pub const POOL_STEP: u64 = 32 * MIB;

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
    /// How each such pair was rounded when it last grew, by the program's pool.
    roundings: BTreeMap<Handle, Rounding>,
}

/// A pool and the one behind it each round up to a whole step, where one pool would round once.
struct Rounding {
    /// What the two had reserved.
    sizes: [u64; 2],
    /// Whether that is a step more than one pool would have.
    has_a_step_too_many: bool,
}

struct HostBlock {
    bytes: u64,
    /// The context whose end frees it.
    context: Context,
}

struct Piece {
    bytes: u64,
    /// Its handles and its mappings. It lives until the last has gone.
    references: u32,
}

impl HeldOnHost {
    pub fn new(device: Device) -> Self {
        let (blocks, pieces, mappings, pools, roundings) = Default::default();
        Self { device, blocks, pieces, mappings, bytes: 0, pools, roundings }
    }

    /// The host memory that it really takes.
    pub fn pinned(&self) -> u64 {
        self.bytes + self.pools.values().map(|&pool| pools::reserved(pool)).sum::<u64>()
    }

    /// What the same would take on a card.
    pub fn charged(&self) -> u64 {
        let too_many = self.roundings.iter().filter(|&(&pool, rounding)| {
            rounding.has_a_step_too_many && self.pair_sizes(pool) == Some(rounding.sizes)
        });
        self.pinned().saturating_sub(too_many.count() as u64 * POOL_STEP)
    }

    /// Notes how `pool` and the one behind it are rounded, if a request has just changed their size.
    pub fn note_rounding(&mut self, pool: Handle) {
        let (Some(behind), Some(sizes)) = (self.pool_behind(pool), self.pair_sizes(pool)) else {
            return;
        };
        if self.roundings.get(&pool).is_none_or(|known| known.sizes != sizes) {
            let unused = pools::idle(pool) % POOL_STEP + pools::idle(behind) % POOL_STEP;
            let has_a_step_too_many = unused >= POOL_STEP;
            self.roundings.insert(pool, Rounding { sizes, has_a_step_too_many });
        }
    }

    fn pair_sizes(&self, pool: Handle) -> Option<[u64; 2]> {
        self.pool_behind(pool).map(|behind| [pool, behind].map(pools::reserved))
    }

    /// Takes a plain block of whole pages, and returns its address.
    ///
    /// `cuMemHostAlloc` hands out the very addresses that `cuMemAlloc` would have, and virtual memory
    /// does not. That matters, since PyTorch chooses between free blocks by their addresses.
    pub fn take_block(&mut self, bytes: u64, context: Context) -> Result<Handle, Status> {
        const PORTABLE_AND_MAPPED: u32 = 3;
        let address = output(|out| cuda::cuMemHostAlloc(out, bytes, PORTABLE_AND_MAPPED))?;
        self.blocks.insert(address, HostBlock { bytes, context });
        self.bytes += bytes;
        addresses::add(address, bytes, self.device);
        Ok(address)
    }

    pub fn has_block(&self, address: Handle) -> bool {
        self.blocks.contains_key(&address)
    }

    /// Frees the block at `address`, which the GPU must be done with. `None` if there is none.
    pub fn free_block(&mut self, address: Handle) -> Option<Status> {
        self.bytes -= self.blocks.remove(&address)?.bytes;
        addresses::remove(address);
        Some(cuda::cuMemFreeHost(address))
    }

    /// Forgets the blocks that the driver has freed with `context`.
    pub fn end_context(&mut self, context: Context) {
        for (address, block) in self.blocks.extract_if(.., |_, block| block.context == context) {
            self.bytes -= block.bytes;
            addresses::remove(address);
        }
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
        self.roundings.remove(&pool);
        self.pools.remove(&pool).inspect(|&on_host| _ = cuda::cuMemPoolDestroy(on_host))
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

fn check(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

/// Makes a call that writes a handle or an address, and returns that.
pub fn output(call: impl FnOnce(&mut Handle) -> Status) -> Result<Handle, Status> {
    let mut handle = 0;
    check(call(&mut handle)).map(|()| handle)
}
