//! What this process holds on one GPU: takes readings, and enters them in the ledger.

use crate::cuda::{self, Device, Handle};
use crate::host_memory::HeldOnHost;
use crate::ledger::{
    Account, Booking, CONTEXT_SURCHARGE, CapLevels, Fault, Figure, Holder, HostMemoryAccount,
    Ledger, Level, PAGE,
};
use crate::nvml::Gpu;
use crate::pools::Pools;
use crate::recorder;
use crate::small_blocks::SmallBlocks;
use crate::trial::{Lock, Trial};
use std::collections::BTreeMap;

/// Pinned host memory costs the card 8 bytes of page table for each 4 KiB.
const PINNED_BYTES_PER_TABLE_BYTE: u64 = 512;

/// What happened since the last reading. It decides whether a change counts as the program's own
/// allocations, or as what the driver took by itself, such as kernels and stacks.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The program allocated: any change is in its own allocations.
    Allocation,
    /// Code or a graph was unloaded, or a limit was set: any change is in kernels and stacks.
    Unload,
    /// Anything else: growth is in kernels and stacks, and shrinkage in the program's allocations.
    Other,
}

/// Memory that the driver keeps for reuse, and drops when the card is full.
#[derive(Clone, Copy, PartialEq)]
pub enum Idle {
    Pools,
    PoolsAndGraphs,
}

/// One of this process's contexts on a GPU: the device's primary one, or one that it created.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Primary,
    Created(Handle),
}

/// Memory that costs the card something, though NVML books it to no process.
#[derive(Clone, Copy, PartialEq)]
pub enum Unbooked {
    Managed,
    PinnedHost,
}

/// One block of [`Unbooked`] memory, and the context whose end would free it.
struct UnbookedBlock {
    kind: Unbooked,
    bytes: u64,
    context: Context,
    /// A number that tells this block from a later one at the same address.
    serial: u64,
}

/// This process's state on one GPU.
pub struct DeviceState {
    pub device: Device,
    pub pools: Pools,
    pub small_blocks: SmallBlocks,
    pub on_host: HeldOnHost,
    /// Whether a graph has ever reserved memory here.
    pub has_graph_memory: bool,
    trial: &'static Trial,
    gpu: Gpu,
    account: &'static Account,
    /// This process's entry in `account`.
    holder: &'static Holder,
    pid: u32,
    /// The live contexts, each with what it cost when it was created.
    contexts: Vec<(Context, u64)>,
    /// How many contexts its threads are making now.
    pending_contexts: u32,
    /// What [`Self::unexplained`] was before the first of those contexts was begun.
    unexplained_before: u64,
    /// The blocks that NVML does not book, by address.
    unbooked_blocks: BTreeMap<Handle, UnbookedBlock>,
    /// Their total size for each kind, indexed by [`Unbooked`].
    unbooked_bytes: [u64; 2],
    /// The serial number of the newest such block.
    unbooked_serial: u64,
    /// This process's share of the last settled reading, contexts aside.
    beyond_contexts: u64,
    /// What its pools had reserved at the last settled reading.
    in_pools: u64,
    /// What all of the trial's processes held at that reading.
    last_level: Level,
}

/// NVML's figures at one moment. It holds the ledger's lock, so the trial's other processes can
/// take no reading while it lives.
pub struct Reading {
    bookings: Vec<Booking>,
    /// Whether NVML lists this process.
    pub listed: bool,
    /// What all of the trial's processes hold on this GPU.
    pub total: u64,
    /// NVML's figure for this process.
    booked: u64,
    /// What this process costs the card beyond that.
    unbooked: u64,
    lock: Lock,
}

impl DeviceState {
    /// Enters this process in `device`'s account, before it takes anything there. `None` for an
    /// unknown device, or after reporting a [`Fault`].
    pub fn open(trial: &'static Trial, device: Device) -> Option<Self> {
        // A device that the driver does not know is the driver's error to report.
        let uuid = cuda::uuid(device)?;
        let enrol = || {
            let gpu = Gpu::by_uuid(uuid).ok_or(Fault::NoFigure)?;
            let index = gpu.index().ok_or(Fault::NoFigure)?;
            let account = trial.ledger().accounts.get(index).ok_or(Fault::LedgerFull)?;
            let _lock = trial.lock();
            let bookings = gpu.bookings().ok_or(Fault::NoFigure)?;
            if account.is_untouched() {
                account.baseline.set(gpu.used().unwrap_or(0));
            }
            recorder::start(trial, device, index);
            let pid = std::process::id();
            Ok(Self {
                device,
                pools: Pools::default(),
                small_blocks: SmallBlocks::default(),
                on_host: HeldOnHost::new(device),
                has_graph_memory: false,
                trial,
                gpu,
                account,
                holder: account.enrol(pid, trial.copy, &bookings).ok_or(Fault::LedgerFull)?,
                pid,
                contexts: Vec::new(),
                pending_contexts: 0,
                unexplained_before: 0,
                unbooked_blocks: BTreeMap::new(),
                unbooked_bytes: [0; 2],
                unbooked_serial: 0,
                beyond_contexts: 0,
                in_pools: 0,
                last_level: Level::default(),
            })
        };
        enrol().map_err(|fault| trial.ledger().report(fault)).ok()
    }

    pub fn ledger(&self) -> &'static Ledger {
        self.trial.ledger()
    }

    pub fn limit(&self) -> &'static CapLevels {
        &self.account.limit
    }

    pub fn host_terms(&self) -> &'static HostMemoryAccount {
        &self.account.host
    }

    /// Whether the real card has `bytes` free, within `--max`. Call it straight after a reading.
    pub fn card_has_room_for(&self, bytes: u64) -> bool {
        self.max_has_room_for(bytes)
            && cuda::free_bytes(self.device).is_none_or(|free| bytes <= free)
    }

    /// Whether `--max` leaves `bytes` more of the real card. Without host memory, the cap sees to that.
    pub fn max_has_room_for(&self, bytes: u64) -> bool {
        let (most, Level { total, on_host, .. }) =
            (self.host_terms().most_on_the_card.get(), self.last_level);
        most == 0 || total.saturating_sub(on_host).saturating_add(bytes) <= most
    }

    /// Whether what has been taken since the last settled reading is more than `--max` leaves.
    pub fn is_over_max(&self, reading: &Reading) -> bool {
        let growth = reading.total.saturating_sub(self.last_level.total);
        let on_host = self.on_host.pinned().saturating_sub(self.holder.on_host.get());
        growth > on_host && !self.max_has_room_for(growth - on_host)
    }

    /// Whether the trial may pin `bytes` more of the host. Call it straight after a reading.
    pub fn host_has_room_for(&self, bytes: u64) -> bool {
        self.last_level.on_host.saturating_add(bytes) <= self.host_terms().most.get()
    }

    pub fn has_launched(&self) -> &'static Figure {
        &self.account.has_launched
    }

    /// Whether a level of `bytes` is above the cap. The ledger records the comparison.
    pub fn exceeds_cap(&self, bytes: u64) -> bool {
        self.ledger().exceeds(self.limit(), bytes)
    }

    /// This process's own share of its last settled reading.
    pub fn last_held(&self) -> u64 {
        self.holder.context.get() + self.beyond_contexts
    }

    /// Whether this is the only process that the trial has had on this GPU. With no other to take
    /// the room meanwhile, a trim needs no reading, and nor does growing back.
    pub fn is_alone(&self) -> bool {
        self.account.holders().nth(1).is_none()
    }

    /// Whether this process is alone, and its pools are no larger than at the last settled reading.
    pub fn pools_only_grew_back(&self) -> bool {
        self.is_alone() && self.pools.reserved() <= self.in_pools
    }

    /// How many bytes the pools have given back since the last settled reading.
    pub fn trimmed_since_last_reading(&self) -> u64 {
        self.in_pools.saturating_sub(self.pools.reserved())
    }

    /// Locks the ledger, and takes a reading. It counts for nothing until it is settled.
    pub fn read(&self) -> Reading {
        self.read_under(self.trial.lock())
    }

    /// Takes a new reading, without letting go of the lock.
    pub fn read_again(&self, last: Reading) -> Reading {
        self.read_under(last.lock)
    }

    fn read_under(&self, lock: Lock) -> Reading {
        let bookings = self.gpu.bookings_for(self.account, self.pid).unwrap_or_else(|| {
            self.ledger().report(Fault::NoFigure);
            Vec::new()
        });
        let own = bookings.iter().find(|booking| booking.pid == self.pid);
        let (booked, unbooked) = own.map_or((0, 0), |own| (own.bytes, self.unbooked()));
        // The ledger keeps the settled charge: this one may include a block about to be refused.
        let settled = self.holder.unbooked.get();
        self.holder.unbooked.set(unbooked);
        let total = self.account.level(&bookings, Some(self.pid)).total;
        self.holder.unbooked.set(settled);
        Reading { listed: own.is_some(), total, bookings, booked, unbooked, lock }
    }

    /// Enters a reading in the ledger, as a level that the workload really reached.
    pub fn settle(&mut self, reading: &Reading, cause: Cause) {
        let context = self.contexts_cost();
        let beyond_contexts = (reading.booked + reading.unbooked).saturating_sub(context);
        let mut allocations = self.holder.allocations.get();
        if cause == Cause::Allocation {
            allocations += beyond_contexts.saturating_sub(self.beyond_contexts);
        }
        if cause != Cause::Unload {
            allocations =
                allocations.saturating_sub(self.beyond_contexts.saturating_sub(beyond_contexts));
        }
        self.beyond_contexts = beyond_contexts;
        self.in_pools = self.pools.reserved();
        self.holder.booked.set(reading.booked);
        self.holder.unbooked.set(reading.unbooked);
        self.holder.on_host.set(if reading.listed { self.on_host.pinned() } else { 0 });
        self.holder.context.set(context);
        self.holder.allocations.set(allocations.min(beyond_contexts));
        self.unmark_provisional();
        let level = self.account.level(&reading.bookings, Some(self.pid));
        self.last_level = level;
        self.ledger().record(self.account, level);
        recorder::add_levels(self.device, self.account, &reading.bookings);
        self.account.record_copy(self.holder.copy.get(), &reading.bookings, Some(self.pid));
    }

    /// Hides growth since the last settled reading from the trial's other processes.
    pub fn mark_provisional(&self) {
        self.holder.provisional.set(1);
    }

    /// Undoes [`Self::mark_provisional`], unless there is pool or graph memory to drop, or a
    /// context is being made.
    pub fn unmark_provisional(&self) {
        self.holder.provisional.set((self.can_reclaim() || self.pending_contexts > 0).into());
    }

    /// Takes a reading and settles it. If it is above the cap, idle memory is dropped first.
    pub fn observe(&mut self, cause: Cause) -> Reading {
        let reading = self.reclaim_if_over_cap(self.read(), Idle::PoolsAndGraphs);
        self.settle(&reading, cause);
        reading
    }

    /// If `reading` is above the cap, drops idle memory as a full card would, and reads again.
    pub fn reclaim_if_over_cap(&self, reading: Reading, idle: Idle) -> Reading {
        if !self.exceeds_cap(reading.total) || !self.can_reclaim() {
            return reading;
        }
        drop(reading);
        self.reclaim(idle);
        self.read()
    }

    /// Whether it has pools or graph memory, some of which may be idle.
    fn can_reclaim(&self) -> bool {
        !self.pools.is_empty() || self.has_graph_memory
    }

    /// Gives idle memory back to the card. Like the driver, it waits for nothing: a free counts
    /// once the program has synchronised.
    pub fn reclaim(&self, idle: Idle) {
        if self.can_reclaim() {
            self.ledger().reclaims.bump();
        }
        self.pools.trim();
        if idle == Idle::PoolsAndGraphs && self.has_graph_memory {
            cuda::relaxed(|| cuda::cuDeviceGraphMemTrim(self.device));
        }
    }

    /// Takes a last reading as this process exits, and records it as what was held at exit.
    pub fn observe_exit(&mut self) {
        let reading = self.observe(Cause::Other);
        // A process that has torn its context down says nothing of what the others hold.
        if reading.listed {
            self.account.held_at_exit.set(reading.total);
        }
    }

    pub fn has_context(&self, context: Context) -> bool {
        self.contexts.iter().any(|&(known, _)| known == context)
    }

    pub fn current_context(&self) -> Context {
        let created = cuda::current_context().map(Context::Created);
        created.filter(|&context| self.has_context(context)).unwrap_or(Context::Primary)
    }

    /// Takes the reading before a context is made.
    pub fn begin_context(&mut self) {
        self.pending_contexts += 1;
        let before = self.observe(Cause::Other);
        self.account.has_begun.set(1);
        // A later thread's reading may already have the context that an earlier one is making.
        if self.pending_contexts == 1 {
            self.unexplained_before = self.unexplained(&before);
        }
    }

    /// Records the context that was `made`, if any and if it is new: another thread may have
    /// retained the primary one first. Its cost is the growth that nothing else explains.
    /// If NVML books nothing to this process, the account switches to the whole card's usage.
    pub fn end_context(&mut self, made: Option<Context>) {
        self.pending_contexts = self.pending_contexts.saturating_sub(1);
        let Some(context) = made.filter(|&context| !self.has_context(context)) else {
            return self.unmark_provisional();
        };
        self.contexts.push((context, 0));
        let mut after = self.read();
        if after.booked == 0 {
            self.account.is_by_card.set(1);
            after = self.read_again(after);
        }
        if !after.listed || after.booked == 0 {
            self.ledger().report(Fault::NoFigure);
        }
        let growth = self.unexplained(&after).saturating_sub(self.unexplained_before);
        if let Some((_, cost)) = self.contexts.last_mut() {
            *cost = growth;
        }
        // Another thread's reading may have taken a part of the context for kernels.
        self.settle(&after, Cause::Unload);
    }

    /// What this process holds in `reading` beyond its contexts and its own allocations.
    fn unexplained(&self, reading: &Reading) -> u64 {
        let explained = self.contexts_cost() + self.holder.allocations.get();
        (reading.booked + reading.unbooked).saturating_sub(explained)
    }

    fn contexts_cost(&self) -> u64 {
        self.contexts.iter().map(|&(_, cost)| cost).sum()
    }

    /// Forgets a context that is gone, and the blocks that went with it.
    pub fn remove_context(&mut self, context: Context) {
        self.contexts.retain(|&(known, _)| known != context);
        self.small_blocks.forget_all();
        self.on_host.end_context(context);
        self.unbooked_blocks.retain(|_, block| {
            if block.context == context {
                self.unbooked_bytes[block.kind as usize] -= block.bytes;
            }
            block.context != context
        });
    }

    /// Charges a block that NVML does not book to the current context, from the next reading on.
    pub fn add_unbooked(&mut self, kind: Unbooked, address: Handle, bytes: u64) {
        self.remove_unbooked(address);
        let context = self.current_context();
        self.unbooked_bytes[kind as usize] += bytes;
        self.unbooked_serial += 1;
        let block = UnbookedBlock { kind, bytes, context, serial: self.unbooked_serial };
        self.unbooked_blocks.insert(address, block);
    }

    /// The serial number of the block at `address` that NVML does not book, if there is one.
    pub fn unbooked_at(&self, address: Handle) -> Option<u64> {
        self.unbooked_blocks.get(&address).map(|block| block.serial)
    }

    pub fn remove_unbooked(&mut self, address: Handle) {
        if let Some(block) = self.unbooked_blocks.remove(&address) {
            self.unbooked_bytes[block.kind as usize] -= block.bytes;
        }
    }

    /// What this process is charged beyond NVML's figure. Call it only if NVML lists the
    /// process, which then has a context even if no hook saw it made.
    fn unbooked(&self) -> u64 {
        let [managed, pinned] = self.unbooked_bytes;
        // The card's usage has the rest in it, but not the last page, which the driver keeps back.
        if self.account.is_by_card.get() != 0 {
            return PAGE + managed.next_multiple_of(PAGE) + self.on_host.charged();
        }
        CONTEXT_SURCHARGE * self.contexts.len().max(1) as u64
            + managed.next_multiple_of(PAGE)
            + pinned / PINNED_BYTES_PER_TABLE_BYTE / PAGE * PAGE
            + self.on_host.charged()
    }
}
