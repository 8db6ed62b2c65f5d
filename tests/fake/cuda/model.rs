//! What one process holds on one fake card. The figures are an H200's, on driver 580.

use crate::card::{self, Entry, MIB};
use std::collections::BTreeMap;

pub const OUT_OF_MEMORY: i32 = 2;
const PAGE: u64 = 2 * MIB;
const POOL_CHUNK: u64 = 32 * MIB;
const CONTEXT_BOOKED: u64 = 518 * MIB;
const CONTEXT_UNBOOKED: u64 = 8 * MIB;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// A kernel's code, stack or heap.
    Implicit,
    /// Outlives a context reset. Counts its handle and its mappings.
    Virtual(u32),
    /// The same in host memory, which costs the card only its page tables.
    VirtualOnHost(u32),
    Managed,
    PinnedHost,
}

#[derive(Clone, Default)]
pub struct Pool {
    pub is_on_host: bool,
    pub reserved: u64,
    pub threshold: u64,
    pub blocks: BTreeMap<usize, u64>,
    /// The stream and size of each free that the program has not waited for. None can be trimmed.
    pub pending: Vec<(usize, u64)>,
}

#[derive(Clone, Default)]
pub struct Memory {
    pub primary_retains: u32,
    pub created_contexts: u32,
    pub blocks: BTreeMap<usize, (Kind, u64)>,
    pub pools: BTreeMap<usize, Pool>,
    /// The handle of the virtual memory that is mapped at each address.
    pub mappings: BTreeMap<usize, usize>,
    /// Kept after a graph has run, until it is trimmed.
    pub graph_reserve: u64,
}

impl Kind {
    fn is_on_host(self) -> bool {
        matches!(self, Self::PinnedHost | Self::VirtualOnHost(_))
    }
}

impl Pool {
    pub fn used(&self) -> u64 {
        self.blocks.values().sum()
    }

    fn unavailable(&self) -> u64 {
        self.used() + self.pending.iter().map(|&(_, bytes)| bytes).sum::<u64>()
    }

    /// Allocates, reusing a large enough pending free if `may_reuse` allows its stream.
    pub fn allocate(&mut self, address: usize, bytes: u64, may_reuse: impl Fn(usize) -> bool) {
        self.blocks.insert(address, bytes);
        if let Some((_, freed)) =
            self.pending.iter_mut().find(|(stream, freed)| may_reuse(*stream) && *freed >= bytes)
        {
            *freed -= bytes;
        }
        self.reserved = self.reserved.max(self.unavailable().next_multiple_of(POOL_CHUNK));
    }

    pub fn trim_to(&mut self, keep: u64) {
        let needed = self.unavailable().max(keep.min(self.reserved));
        self.reserved = self.reserved.min(needed.next_multiple_of(POOL_CHUNK));
    }
}

impl Memory {
    pub fn contexts(&self) -> u64 {
        u64::from(self.primary_retains.min(1) + self.created_contexts)
    }

    /// Blocks of up to half a page share pages; larger ones are rounded up.
    fn paged(&self, wanted: impl Fn(Kind) -> bool) -> u64 {
        let sizes =
            self.blocks.values().filter(|&&(kind, _)| wanted(kind)).map(|&(_, bytes)| bytes);
        sizes
            .map(|bytes| if bytes > MIB { bytes.next_multiple_of(PAGE) } else { bytes })
            .sum::<u64>()
            .next_multiple_of(PAGE)
    }

    fn in_pools(&self, is_on_host: bool) -> u64 {
        self.pools.values().filter(|it| it.is_on_host == is_on_host).map(|it| it.reserved).sum()
    }

    /// The host memory that it has pinned, in any way.
    fn on_host(&self) -> u64 {
        self.paged(Kind::is_on_host) + self.in_pools(true)
    }

    /// Whether a block of a pool on the host starts at `address`.
    pub fn is_in_a_host_pool(&self, address: usize) -> bool {
        self.pools.values().any(|pool| pool.is_on_host && pool.blocks.contains_key(&address))
    }

    /// Whether any block of host memory starts at `address`.
    pub fn is_on_host(&self, address: usize) -> bool {
        let block = self.blocks.get(self.mappings.get(&address).unwrap_or(&address));
        block.is_some_and(|(kind, _)| kind.is_on_host()) || self.is_in_a_host_pool(address)
    }

    fn entry(&self) -> Entry {
        let own = self.contexts() * CONTEXT_BOOKED
            + self.paged(|kind| kind != Kind::Managed && !kind.is_on_host())
            + self.in_pools(false)
            + self.graph_reserve;
        let page_tables = self.on_host() / 512 / PAGE * PAGE;
        Entry {
            pid: std::process::id(),
            booked: if self.contexts() > 0 { own } else { 0 },
            taken: own
                + self.contexts() * CONTEXT_UNBOOKED
                + self.paged(|kind| kind == Kind::Managed)
                + page_tables,
        }
    }

    /// Makes a change if the card has room, first dropping idle pool and graph memory if need be.
    pub fn change(&mut self, gpu: usize, change: impl Fn(&mut Self)) -> i32 {
        let others = card::entries(gpu).into_iter().filter(|entry| entry.pid != std::process::id());
        let room = card::USABLE.saturating_sub(others.map(|entry| entry.taken).sum());
        let fits =
            |changed: &Self, before: &Self| changed.entry().taken <= room.max(before.entry().taken);
        let changed = |before: &Self| {
            let mut changed = before.clone();
            change(&mut changed);
            fits(&changed, before).then_some(changed)
        };
        let changed = changed(self).or_else(|| {
            self.pools.values_mut().for_each(|pool| pool.trim_to(0));
            self.graph_reserve = 0;
            changed(self)
        });
        let status = match changed {
            Some(changed) => {
                if changed.on_host() != self.on_host() {
                    card::tell(&format!("pinned {}", changed.on_host() / MIB));
                }
                *self = changed;
                0
            }
            None => {
                card::tell("driver refused");
                OUT_OF_MEMORY
            }
        };
        card::publish(gpu, self.entry());
        status
    }
}
