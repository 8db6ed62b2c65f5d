//! A trial's state, mapped into the runner and every process of the workload.
//!
//! Both the binary and the preloaded library compile this file. All zeroes is a valid,
//! empty ledger. Counters may be bumped at any time; accounts change only under an
//! exclusive `flock` on the ledger's file, which orders the relaxed accesses.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Names the ledger's file in the workload's environment.
pub const PATH_VARIABLE: &str = "MINVRAM_LEDGER";
/// Under `run --copies`, the number of the copy that a process belongs to, from 1.
pub const COPY_VARIABLE: &str = "MINVRAM_COPY";
pub const MAX_COPIES: usize = 128;
pub const MIB: u64 = 1 << 20;
/// The driver takes device memory in pages of this size.
pub const PAGE: u64 = 2 * MIB;
/// The card loses this much more to a context than NVML books to its process.
pub const CONTEXT_SURCHARGE: u64 = 8 * MIB;
pub const MAX_GPUS: usize = 32;
pub const MAX_HOLDERS: usize = 256;

/// CUDA's UUID of a GPU as NVML spells it, which leads to the index of its account.
pub fn nvml_uuid(bytes: [u8; 16]) -> String {
    let mut name = String::from("GPU");
    for (position, byte) in bytes.iter().enumerate() {
        let dash = if matches!(position, 0 | 4 | 6 | 8 | 10) { "-" } else { "" };
        name += &format!("{dash}{byte:02x}");
    }
    name
}

pub fn uuid_halves(bytes: [u8; 16]) -> [u64; 2] {
    let whole = u128::from_ne_bytes(bytes);
    [whole as u64, (whole >> 64) as u64]
}

/// The file is a [`Ledger`], followed by the names of loaded CUDA libraries, one a line.
#[repr(C)]
pub struct Ledger {
    /// Set under ballast, where managed memory can hang the card.
    pub managed_forbidden: Figure,
    pub managed_requests: Figure,
    pub requests: Figure,
    pub launches: Figure,
    pub launches_at_last_refusal: Figure,
    /// Nonzero from a refusal until the next request.
    pub last_request_refused: Figure,
    pub cap_refusals: Figure,
    pub driver_refusals: Figure,
    pub overruns: Figure,
    /// How often idle pool or graph memory was dropped to make room.
    pub reclaims: Figure,
    pub largest_request: Figure,
    fault: Figure,
    /// How often the program asked for the free size, and how often it did so straight after a refusal.
    pub size_reads: Figure,
    pub size_reads_when_short: Figure,
    pub heap: HeapAccount,
    /// By NVML index.
    pub accounts: [Account; MAX_GPUS],
}

/// A cap, and the levels that were held against it up to the first overrun, in bytes. Any cap from
/// the highest that fitted to under the lowest that did not would have decided all of them alike.
#[repr(C)]
pub struct Limit {
    /// Zero: only observe.
    pub cap: Figure,
    pub highest_allowed: Figure,
    /// Zero while there is none.
    pub lowest_denied: Figure,
    pub last_denied: Figure,
    /// The highest level that a request reached straight after a denial.
    pub highest_retry: Figure,
    awaits_retry: Figure,
    /// The first level that the tree reached.
    pub first_level: Figure,
}

/// When allocations took the tree to a new peak, on a clock that counts requests and launches.
#[repr(C)]
pub struct Highs {
    /// Bit N stands for the ticks that give N when shifted right by `shift`.
    pub bits: Figure,
    pub shift: Figure,
}

/// What a built-in model on the CPU holds, in bytes. It needs no lock.
#[repr(C)]
pub struct HeapAccount {
    pub limit: Limit,
    pub held: Figure,
    pub peak: Figure,
    /// The highest level since the runner last wrote to the timeline.
    pub recent_high: Figure,
}

/// What the tree holds on one GPU, in bytes.
#[repr(C)]
pub struct Account {
    pub uuid: [Figure; 2],
    pub limit: Limit,
    /// Nonzero once NVML has failed to list a process. The tree then holds whatever the card's usage has grown by.
    pub is_by_card: Figure,
    /// The card's usage before the tree's first context.
    pub baseline: Figure,
    /// Nonzero once the card's usage has shown that something else gave memory back.
    pub has_drifted: Figure,
    pub has_launched: Figure,
    pub highs: Highs,
    pub peak: Figure,
    pub context_at_peak: Figure,
    pub allocations_at_peak: Figure,
    /// The highest level since the runner last wrote to the timeline.
    pub recent_high: Figure,
    pub held_at_exit: Figure,
    /// What each copy held at its own peak, whenever that was.
    pub copy_peaks: [Figure; MAX_COPIES],
    /// Filled from the front; a process id of zero ends the list.
    holders: [Holder; MAX_HOLDERS],
}

/// One process on one GPU, as of its own last reading. Having one is its announcement.
#[repr(C)]
pub struct Holder {
    pub pid: Figure,
    /// Zero outside `run --copies`.
    pub copy: Figure,
    /// NVML's figure.
    pub booked: Figure,
    /// What the card loses beyond NVML's figure.
    pub unbooked: Figure,
    pub context: Figure,
    pub allocations: Figure,
    /// Nonzero while the process may give growth back unasked (it has pools to trim, or
    /// is returning a refused block). Other readers then count at most `booked`.
    pub provisional: Figure,
}

/// Why a trial's figures cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    NoFigure = 1,
    LedgerFull,
    LockFailed,
    ManagedPool,
}

/// A process and NVML's figure for it.
#[derive(Clone, Copy, Debug)]
pub struct Booking {
    pub pid: u32,
    pub bytes: u64,
}

/// The tree's memory on one GPU. What is neither context nor allocations is implicit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub total: u64,
    pub context: u64,
    pub allocations: u64,
}

#[repr(transparent)]
pub struct Figure(AtomicU64);

impl Figure {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn bump(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn take(&self) -> u64 {
        self.0.swap(0, Relaxed)
    }

    pub fn raise_to(&self, value: u64) {
        self.0.fetch_max(value, Relaxed);
    }

    /// For a figure whose zero means "none yet".
    fn lower_or_set(&self, value: u64) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |old| (old == 0 || value < old).then_some(value));
    }
}

impl Ledger {
    /// Every choice that depends on a cap is made here, which keeps `limit`'s record whole.
    pub fn exceeds(&self, limit: &Limit, bytes: u64) -> bool {
        let cap = limit.cap.get();
        let exceeds = cap != 0 && bytes > cap;
        // After an overrun the trial has failed, whatever follows.
        if self.overruns.get() == 0 && exceeds {
            limit.lowest_denied.lower_or_set(bytes);
            limit.last_denied.set(bytes);
            limit.awaits_retry.set(1);
        } else if self.overruns.get() == 0 {
            limit.highest_allowed.raise_to(bytes);
        }
        exceeds
    }

    pub fn account_of(&self, uuid: [u8; 16]) -> Option<&Account> {
        self.accounts.iter().find(|account| account.uuid.each_ref().map(Figure::get) == uuid_halves(uuid))
    }

    /// It follows the program's work, and not the time that it spends starting or exiting.
    pub fn clock(&self) -> u64 {
        self.requests.get() + self.launches.get()
    }

    pub fn count_size_read(&self) {
        let is_short = self.last_request_refused.get() != 0 || self.overruns.get() != 0;
        (if is_short { &self.size_reads_when_short } else { &self.size_reads }).bump();
    }

    pub fn count_request(&self, bytes: u64) {
        self.requests.bump();
        self.largest_request.raise_to(bytes);
        self.last_request_refused.set(0);
    }

    pub fn count_refusal(&self, counter: &Figure) {
        counter.bump();
        self.last_request_refused.set(1);
        self.launches_at_last_refusal.set(self.launches.get());
    }

    /// Records a level that the tree really reached.
    pub fn record(&self, account: &Account, level: Level) {
        if level.total > account.peak.get() {
            account.limit.first_level.lower_or_set(level.total);
            if level.allocations > account.allocations_at_peak.get() {
                account.highs.mark(self.clock());
            }
            account.peak.set(level.total);
            account.context_at_peak.set(level.context);
            account.allocations_at_peak.set(level.allocations);
            if self.exceeds(&account.limit, level.total) {
                self.overruns.bump();
            }
        }
        account.recent_high.raise_to(level.total);
    }

    pub fn report(&self, fault: Fault) {
        self.fault.set(fault as u64);
    }

    pub fn fault(&self) -> Option<Fault> {
        use Fault::*;
        [NoFigure, LedgerFull, LockFailed, ManagedPool]
            .into_iter()
            .find(|&fault| fault as u64 == self.fault.get())
    }
}

impl Limit {
    pub fn count_grant(&self, level: u64) {
        if self.awaits_retry.take() != 0 {
            self.highest_retry.raise_to(level);
        }
    }
}

impl Highs {
    fn mark(&self, tick: u64) {
        while tick >> self.shift.get() >= u64::BITS.into() {
            let bits = self.bits.get();
            self.bits.set((0..u64::BITS).fold(0, |folded, bit| folded | (bits >> bit & 1) << (bit / 2)));
            self.shift.bump();
        }
        self.bits.set(self.bits.get() | 1 << (tick >> self.shift.get()));
    }
}

impl HeapAccount {
    pub fn record(&self, held: u64) {
        self.held.set(held);
        self.peak.raise_to(held);
        self.recent_high.raise_to(held);
    }
}

impl Account {
    /// What stands in for NVML's list under `is_by_card`: all growth, booked to `pid`.
    pub fn card_as_booking(&self, used: u64, pid: u32) -> Vec<Booking> {
        if used + PAGE <= self.baseline.get() {
            self.has_drifted.set(1);
        }
        let bytes = used.saturating_sub(self.baseline.get());
        Vec::from_iter((bytes > 0).then_some(Booking { pid, bytes }))
    }

    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().take_while(|holder| holder.pid.get() != 0)
    }

    pub fn holder(&self, pid: u32) -> Option<&Holder> {
        self.holders().find(|holder| holder.pid.get() == u64::from(pid))
    }

    /// A cleared entry for `pid`: its own from before an `exec`, a dead process's, or a new one.
    pub fn enrol(&self, pid: u32, copy: u64, bookings: &[Booking]) -> Option<&Holder> {
        let is_gone = |holder: &&Holder| {
            let pid = holder.pid.get();
            !bookings.iter().any(|booking| u64::from(booking.pid) == pid)
                && !std::path::Path::new(&format!("/proc/{pid}")).exists()
        };
        let holder = (self.holder(pid))
            .or_else(|| self.holders.iter().find(|holder| holder.pid.get() == 0))
            .or_else(|| self.holders().find(is_gone))?;
        holder.booked.set(0);
        holder.unbooked.set(0);
        holder.context.set(0);
        holder.allocations.set(0);
        holder.provisional.set(0);
        holder.copy.set(copy);
        holder.pid.set(pid.into());
        Some(holder)
    }

    /// Call with a reading that was really reached.
    pub fn record_copy(&self, copy: u64, bookings: &[Booking], reader: Option<u32>) {
        if let Some(peak) = (copy as usize).checked_sub(1).and_then(|index| self.copy_peaks.get(index)) {
            let is_its =
                |booking: &&Booking| self.holder(booking.pid).is_some_and(|it| it.copy.get() == copy);
            peak.raise_to(self.level(&Vec::from_iter(bookings.iter().filter(is_its).copied()), reader).total);
        }
    }

    /// Adds up the tree's processes among `bookings`. A `reader` counts its own figure in full.
    pub fn level(&self, bookings: &[Booking], reader: Option<u32>) -> Level {
        let mut level = Level::default();
        for booking in bookings {
            let Some(holder) = self.holder(booking.pid) else {
                continue;
            };
            let mut booked = booking.bytes;
            if holder.provisional.get() != 0 && reader != Some(booking.pid) {
                booked = booked.min(holder.booked.get());
            }
            let held = booked + holder.unbooked.get();
            let context = holder.context.get().min(held);
            level.total += held;
            level.context += context;
            level.allocations += holder.allocations.get().min(held - context);
        }
        level
    }
}

/// A shared mapping of a ledger's file.
pub struct Mapping(NonNull<Ledger>);

// SAFETY: the mapping belongs to no thread, and holds only atomics.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

unsafe extern "C" {
    fn mmap(at: *mut c_void, len: usize, prot: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    fn munmap(at: *mut c_void, len: usize) -> c_int;
}

impl Mapping {
    /// The ledger of the trial that this process is part of, and its path. `None` outside one.
    pub fn of_trial() -> Option<io::Result<(PathBuf, Self)>> {
        let path = PathBuf::from(std::env::var_os(PATH_VARIABLE)?);
        let file = File::options().read(true).write(true).open(&path);
        Some(file.and_then(|file| Self::new(&file)).map(|mapping| (path, mapping)))
    }

    pub fn new(file: &File) -> io::Result<Self> {
        const READ_WRITE: c_int = 3;
        const SHARED: c_int = 1;
        let len = size_of::<Ledger>();
        if file.metadata()?.len() < len as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let address = unsafe { mmap(std::ptr::null_mut(), len, READ_WRITE, SHARED, file.as_raw_fd(), 0) };
        match NonNull::new(address.cast()) {
            Some(ledger) if address as isize != -1 => Ok(Self(ledger)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Deref for Mapping {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        // SAFETY: mapped until drop, page-aligned, long enough, and valid for any bit pattern.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no borrow of it outlives `self`.
        unsafe { munmap(self.0.as_ptr().cast(), size_of::<Ledger>()) };
    }
}
