//! The whole of a trial's ledger, and the rules by which its counters change.

use super::{
    Account, CapLevels, Figure, HeapAccount, Level, Lines, MAX_COPIES, MAX_GPUS, UnmetRequests,
    Work, uuid_halves,
};

/// A trial's shared state.
#[repr(C)]
pub struct Ledger {
    /// Nonzero if managed memory must be refused: under ballast, it can hang the card.
    pub managed_forbidden: Figure,
    pub managed_requests: Figure,
    /// Nonzero if host memory may stand in on any GPU.
    pub uses_host_memory: Figure,
    /// Each program's work, by the number of its copy.
    work: [Work; MAX_COPIES + 1],
    pub launches_at_last_refusal: Figure,
    /// Under `--for`, the launch after which the program is held until it is killed. Zero for none.
    pub last_launch: Figure,
    /// Nonzero once a thread is held there.
    pub is_held: Figure,
    /// The least that PyTorch's tensors have taken in any process since this was last read.
    pub lowest_tensors: Figure,
    /// How many launches came before the last request of a size that had not been asked for before.
    pub launches_at_new_size: Figure,
    /// Nonzero from a refusal until the next request.
    pub last_request_refused: Figure,
    /// How many threads are inside a call that waits for the GPU.
    pub waiting: Figure,
    /// A bit for each [`super::Framework`] that is loaded.
    pub frameworks: Figure,
    /// How many requests minvram refused because of the cap.
    pub cap_refusals: Figure,
    /// How many calls the real driver refused for lack of memory.
    pub driver_refusals: Figure,
    /// How often a new peak was above the cap, through memory that could not be refused.
    pub overruns: Figure,
    /// How often idle pool or graph memory was dropped to make room.
    pub reclaims: Figure,
    pub largest_request: Figure,
    /// The last [`Fault`] that was reported, or zero.
    fault: Figure,
    /// The file names of the CUDA libraries that are loaded.
    pub libraries: Lines,
    /// The values that [`super::PYTORCH_VARIABLES`] had in the processes that used a GPU.
    pub pytorch_settings: Lines,
    /// The path of the [`super::EventLog`], if there was room for one.
    pub event_log: Lines,
    pub heap: HeapAccount,
    /// One account for each GPU, by NVML index.
    pub accounts: [Account; MAX_GPUS],
    pub unmet: UnmetRequests,
}

/// Why a trial's figures cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// NVML gave no memory figure for a process.
    NoFigure = 1,
    /// There were more GPUs or processes than the ledger has room for.
    LedgerFull,
    /// A process could not lock the ledger's file.
    LockFailed,
    /// The workload allocated from a pool of managed memory, which cannot be measured.
    ManagedPool,
    /// A library was loaded with `RTLD_DEEPBIND`, and its calls could not be redirected to the
    /// hooks.
    DeepBound,
}

impl Ledger {
    /// Whether a level of `bytes` is above the cap. It also records the level in `limit`, so every
    /// choice that depends on a cap must be made here.
    pub fn exceeds(&self, limit: &CapLevels, bytes: u64) -> bool {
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
        self.accounts
            .iter()
            .find(|account| account.uuid.each_ref().map(Figure::get) == uuid_halves(uuid))
    }

    /// Records a level that the tree really reached. A new peak above the cap is an overrun.
    pub fn record(&self, account: &Account, level: Level) {
        if level.total > account.peak.get() {
            account.limit.first_level.lower_or_set(level.total);
            if level.allocations > account.allocations_at_peak.get() {
                account.growth.mark(self.launches_at_new_size.get(), self.work(0).launches.get());
            }
            account.peak.set(level.total);
            account.context_at_peak.set(level.context);
            account.processes_at_peak.set(level.processes);
            account.allocations_at_peak.set(level.allocations);
            if self.exceeds(&account.limit, level.total) {
                self.overruns.bump();
            }
        } else if level.total == account.peak.get() && account.context_at_peak.get() == 0 {
            // A reading set the peak while another thread was still making the context.
            account.context_at_peak.set(level.context);
            account.processes_at_peak.set(level.processes);
        }
        account.recent_high.raise_to(level.total);
        account.host.peak.raise_to(level.on_host);
        account.host.peak_on_the_card.raise_to(level.total.saturating_sub(level.on_host));
    }

    /// Marks the trial's figures as untrustworthy.
    pub fn report(&self, fault: Fault) {
        self.fault.set(fault as u64);
    }

    pub fn fault(&self) -> Option<Fault> {
        Fault::numbered(self.fault.get())
    }

    /// Like [`Self::fault`], but the ledger then forgets it.
    pub fn take_fault(&self) -> Option<Fault> {
        Fault::numbered(self.fault.take())
    }

    /// The work of the program with this number among those that share the cap. One that has the
    /// cap to itself is number zero.
    pub fn work(&self, copy: u64) -> &Work {
        self.work.get(copy as usize).unwrap_or(&self.work[0])
    }

    /// Counts a request for `bytes`.
    pub fn count_request(&self, copy: u64, bytes: u64) {
        self.last_request_refused.take();
        self.work(copy).requests.bump();
        self.largest_request.raise_to(bytes);
    }

    /// Counts a refusal in `counter`, which is `cap_refusals` or `driver_refusals`.
    pub fn count_refusal(&self, counter: &Figure) {
        counter.bump();
        self.last_request_refused.set(1);
        self.launches_at_last_refusal.set(self.work(0).launches.get());
    }

    /// Counts a question about how much memory is free.
    pub fn count_size_read(&self, copy: u64) {
        let is_short = self.last_request_refused.get() != 0 || self.overruns.get() != 0;
        let work = self.work(copy);
        (if is_short { &work.size_reads_when_short } else { &work.size_reads }).bump();
    }
}

impl Fault {
    fn numbered(number: u64) -> Option<Self> {
        use Fault::*;
        [NoFigure, LedgerFull, LockFailed, ManagedPool, DeepBound]
            .into_iter()
            .find(|&fault| fault as u64 == number)
    }
}
