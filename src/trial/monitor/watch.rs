//! Watches a running trial from outside, through NVML.
//!
//! The preloaded library's readings give the peak. Those taken here catch what it cannot: a process
//! that it never entered, one that is killed, and another program on a card under ballast.

use super::ledger_file::LedgerFile;
use crate::cap::{self, CapSetup};
use crate::io::exit::{Failure, Status};
use crate::io::size::{Mib, held_mib};
use crate::ledger::{Booking, CONTEXT_SURCHARGE, Fault, Figure, MAX_HOLDERS, MIB, PAGE};
use crate::system::gpu::{Card, Machine};
use crate::system::{host, procfs};
use anyhow::{Result, bail};
use serde::Serialize;
use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

/// How long a dead process's memory may take to come back.
const RETURN_LIMIT: Duration = Duration::from_secs(30);
/// How long to wait for it where only the whole card's usage is known, which a neighbour may keep
/// up for good.
const RETURN_LIMIT_BY_CARD: Duration = Duration::from_secs(5);

/// A row of a trial's memory timeline, made whenever the level has moved.
#[derive(Serialize)]
pub struct Sample {
    pub time_s: f64,
    /// `None` for host memory.
    pub gpu_index: Option<u32>,
    pub held_mib: Mib,
    /// The highest level since the row before.
    pub high_mib: Mib,
}

/// Polls NVML during one trial, for its timeline and for anything that makes its figures wrong.
pub struct Watch<'a> {
    machine: &'a Machine,
    file: &'a LedgerFile,
    setup: &'a CapSetup,
    /// The keeper's process id. Every process of the trial descends from it.
    pub root: u32,
    /// The program's number among those that share the ledger, or zero if it is alone.
    pub copy: u64,
    /// What the tree held at the last reading, by GPU. `None` is host memory.
    last_levels: HashMap<Option<u32>, Mib>,
    /// Processes of the tree that hold GPU memory, but that the library did not enter.
    pub unentered: BTreeSet<u32>,
    /// By GPU, the card's lowest and highest usage before the tree's first context there.
    usage_before_contexts: HashMap<u32, (u64, u64)>,
    /// The GPUs on which something outside the tree held memory.
    pub shared_gpus: BTreeSet<u32>,
    /// Why the trial says nothing about its cap.
    pub problem: Option<Failure>,
}

impl<'a> Watch<'a> {
    /// Records each card's usage. Call before the tree starts, and then set `root`.
    pub fn new(machine: &'a Machine, file: &'a LedgerFile, setup: &'a CapSetup) -> Self {
        let (mut shared_gpus, mut usage_before_contexts) = (BTreeSet::new(), HashMap::new());
        for card in &machine.cards {
            let used = card.used_bytes().unwrap_or(0);
            // Ballast is minvram's own, and has made sure that the rest of its card is idle.
            if used > cap::IDLE_ALLOWANCE && setup.exclusive_gpu != Some(card.index) {
                shared_gpus.insert(card.index);
            }
            usage_before_contexts.insert(card.index, (used, used));
        }
        Self {
            shared_gpus,
            usage_before_contexts,
            machine,
            file,
            setup,
            root: 0,
            copy: 0,
            last_levels: HashMap::new(),
            unentered: BTreeSet::new(),
            problem: None,
        }
    }

    /// Takes one reading of each GPU. `None` if the workload had the ledger locked.
    pub fn look(&mut self, elapsed: Duration) -> Result<Option<Vec<Sample>>> {
        for card in &self.machine.cards {
            for booking in card.bookings()? {
                self.identify(card, booking);
            }
        }
        self.check_ledger();
        self.protect_the_host();
        let file = self.file;
        let heap =
            self.sample(None, file.ledger.heap.held.get(), &file.ledger.heap.recent_high, elapsed);
        let read_all = || {
            let gpus =
                self.machine.cards.iter().filter_map(|card| self.read(card, elapsed).transpose());
            gpus.chain(heap.map(Ok)).collect()
        };
        file.if_unlocked(read_all)?.transpose()
    }

    /// Finds out whether a process that NVML lists is the workload's, and records what that means
    /// for the trial. The library lists each process in the ledger before it takes memory, so one
    /// that is missing there is either out of the library's reach or not the workload's.
    fn identify(&mut self, card: &Card, Booking { pid, bytes }: Booking) {
        let account = &self.file.ledger.accounts[card.index as usize];
        // Where NVML has no figure by process, its ids may be the host's, which mean nothing in a
        // container.
        let is_by_card = account.is_by_card.get() != 0;
        if is_by_card
            || account.holder(pid).is_some()
            || pid == std::process::id()
            || self.unentered.contains(&pid)
        {
            return;
        }
        let is_exclusive = self.setup.exclusive_gpu == Some(card.index);
        match procfs::descends_from(pid, self.root) {
            Some(true) if self.setup.exclusive_gpu.is_some() => drop(self.unentered.insert(pid)),
            Some(true) => self.note(Status::CapNotApplied.because(format!(
                "process {pid} ({}) holds GPU memory, but minvram's library could not enter it, \
                 so the cap did not apply. It may be setuid, or something may have cleared \
                 LD_PRELOAD. Try --method ballast",
                procfs::name(pid)
            ))),
            Some(false) if is_exclusive => {
                self.note(cap::busy(card, format!("process {pid} took {} MiB", held_mib(bytes))))
            }
            _ => drop(self.shared_gpus.insert(card.index)),
        }
    }

    /// Notes a problem if the ledger shows a fault, or managed memory under ballast.
    fn check_ledger(&mut self) {
        let ledger = &self.file.ledger;
        if ledger.managed_forbidden.get() != 0
            && (ledger.managed_requests.get() > 0
                || self.unentered.iter().any(|&pid| procfs::maps_managed_memory(pid)))
        {
            self.note(cap::managed_memory_refusal());
        }
        // A card whose usage has drifted gives no figure either. `await_memory` reports that.
        if let Some(fault) = ledger.fault()
            && ledger.accounts.iter().all(|account| account.has_drifted.get() == 0)
        {
            self.note(Status::CapNotApplied.because(fault_in_words(fault)));
        }
    }

    /// Stops a trial that pins host memory, if the host runs low. Its bound was set before the
    /// workload, or anybody else, took more.
    fn protect_the_host(&mut self) {
        let Some(backing) = self.setup.host_backing else {
            return;
        };
        let pinned = held_mib(self.file.ledger.accounts[backing.gpu as usize].host.peak.get());
        if pinned > 0 && host::is_nearly_full() {
            self.note(Status::DoesNotFit.because(format!(
                "the host itself ran low while {pinned} MiB of its memory stood in for the \
                 card's, so the trial was stopped. Free some, or use a machine with more"
            )));
        }
    }

    /// Records `problem`, unless there is an earlier one.
    fn note(&mut self, problem: Failure) {
        self.problem.get_or_insert(problem);
    }

    /// Reads what the tree holds on `card` into the ledger. Call under the ledger's lock.
    fn read(&mut self, card: &Card, elapsed: Duration) -> Result<Option<Sample>> {
        let ledger = &self.file.ledger;
        let account = &ledger.accounts[card.index as usize];
        if account.is_untouched()
            && let Some((low, high)) = self.usage_before_contexts.get_mut(&card.index)
        {
            let used = card.used_bytes()?;
            (*low, *high) = (used.min(*low), used.max(*high));
        }
        let bookings = match account.holders().last() {
            Some(holder) if account.is_by_card.get() != 0 => {
                account.card_as_booking(card.used_bytes()?, holder.pid.get() as u32)
            }
            _ => card.bookings()?,
        };
        // A process without the library cannot list itself in the ledger, so that is done for it
        // here.
        for &Booking { pid, .. } in
            bookings.iter().filter(|booking| self.unentered.contains(&booking.pid))
        {
            match account.holder(pid).or_else(|| account.enrol(pid, self.copy, &bookings)) {
                Some(holder) => holder.unbooked.raise_to(CONTEXT_SURCHARGE),
                None => ledger.report(Fault::LedgerFull),
            }
        }
        let level = account.level(&bookings, None);
        ledger.record(account, level);
        account.record_copy(self.copy, &bookings, None);
        Ok(self.sample(Some(card.index), level.total, &account.recent_high, elapsed))
    }

    /// Makes a row for the timeline, if the level has moved or spiked since the last reading.
    fn sample(
        &mut self,
        gpu_index: Option<u32>,
        held: u64,
        recent_high: &Figure,
        elapsed: Duration,
    ) -> Option<Sample> {
        let (held_mib, high_mib) = (held_mib(held), held_mib(recent_high.take().max(held)));
        let last = self.last_levels.insert(gpu_index, held_mib).unwrap_or(0);
        let time_s = elapsed.as_millis() as f64 / 1000.0;
        (held_mib != last || high_mib > last).then_some(Sample {
            time_s,
            gpu_index,
            held_mib,
            high_mib,
        })
    }

    /// A number that changes with each use of the GPU. `None` while a thread waits for the GPU.
    pub fn activity(&self) -> Option<u64> {
        (self.file.ledger.waiting.get() == 0).then(|| self.file.ledger.work(self.copy).activity())
    }

    /// What the tree held at the last reading, on all its GPUs, in bytes.
    pub fn held(&self) -> u64 {
        self.last_levels.values().sum::<Mib>() * MIB
    }

    /// Records the last readings as `held_at_exit`. A server is stopped, and runs no exit handler.
    pub fn record_held_at_exit(&self) {
        for (&gpu, &mib) in &self.last_levels {
            if let Some(index) = gpu {
                self.file.ledger.accounts[index as usize].held_at_exit.set(mib * MIB);
            }
        }
    }

    /// Notes a problem if something other than the tree changed `card`'s usage. Call it for a tree
    /// that was measured by that usage, once it has exited.
    fn ensure_card_was_quiet(&mut self, card: &Card) -> Result<()> {
        let (account, started) = (&self.file.ledger.accounts[card.index as usize], Instant::now());
        let baseline = account.baseline.get();
        while card.used_bytes()? >= baseline + PAGE && started.elapsed() < RETURN_LIMIT_BY_CARD {
            std::thread::sleep(Duration::from_millis(5));
        }
        let (low, high) = self.usage_before_contexts[&card.index];
        let has_moved = high.max(baseline) - low.min(baseline) > cap::IDLE_ALLOWANCE;
        if has_moved
            || account.has_drifted.get() != 0
            || card.used_bytes()?.abs_diff(baseline) >= PAGE
        {
            self.note(Status::CardBusy.because(format!(
                "NVML has no figure for each process here, so minvram goes by all of GPU {}'s \
                 usage, and something else has changed that: a neighbour, or a process that \
                 minvram's library could not enter",
                card.index
            )));
        }
        Ok(())
    }

    /// Waits until NVML lists none of the tree's processes, which must all have exited.
    pub fn await_memory(&mut self) -> Result<()> {
        let started = Instant::now();
        for card in &self.machine.cards {
            let account = &self.file.ledger.accounts[card.index as usize];
            if account.is_by_card.get() != 0 {
                self.ensure_card_was_quiet(card)?;
            }
            while let Some(left) =
                card.bookings()?.iter().find(|booking| account.holder(booking.pid).is_some())
            {
                if started.elapsed() > RETURN_LIMIT {
                    bail!(
                        "process {} has exited, but still holds {} MiB on GPU {}",
                        left.pid,
                        held_mib(left.bytes),
                        card.index
                    );
                }
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        Ok(())
    }
}

/// Why a workload that had this `fault` has no figure.
pub fn fault_in_words(fault: Fault) -> String {
    match fault {
        Fault::NoFigure => "NVML has no memory figure for the workload's process, and the \
                            card's usage did not grow with it"
            .to_owned(),
        Fault::LedgerFull => {
            format!("the workload has more than {MAX_HOLDERS} processes on one GPU")
        }
        Fault::LockFailed => "a process of the workload lost access to the trial's \
                              ledger: it may have changed its user, or run out of file \
                              descriptors"
            .to_owned(),
        Fault::ManagedPool => "the workload allocates from a pool of managed memory, \
                               which minvram cannot measure"
            .to_owned(),
        Fault::DeepBound => "the workload loads a library with RTLD_DEEPBIND, which \
                             minvram's library can follow only where /proc/self/mem may \
                             be written. Try --method ballast"
            .to_owned(),
    }
}
