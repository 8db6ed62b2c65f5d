//! Reads a trial's ledger into plain counts, and sizes in MiB.

use crate::io::size::{Mib, held_mib};
use crate::ledger::{Account, CapLevels, Figure, HeapAccount, Ledger, MIB};
use serde::{Deserialize, Serialize};

/// Bytes copied up to the GPU, and down from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub up: u64,
    pub down: u64,
}

/// What a trial asked for, was refused and launched, over all its processes and GPUs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Requests that minvram refused, because they would have passed the cap.
    pub cap_refusals: u64,
    /// Requests that the real driver refused.
    pub driver_refusals: u64,
    /// How often it grew past the cap in a way that could not be refused, as by loading a kernel.
    pub overruns: u64,
    /// How often idle pool or graph memory was dropped to make room.
    pub reclaims: u64,
    /// How many kernels and graphs it launched.
    pub launches: u64,
    pub launches_since_refusal: u64,
    pub last_request_refused: bool,
    pub traffic: Traffic,
    /// Requests for managed (unified) memory.
    pub managed_requests: u64,
    /// How many requests for memory it made.
    pub requests: u64,
    pub largest_request: Mib,
    /// The size of the last request that it went without. Zero if there is none, or it had no size.
    pub last_unmet: Mib,
    /// The sum of the different sizes that it asked for, in bytes.
    pub distinct_bytes: u64,
    /// The same for its PyTorch tensors of 1 MiB or more.
    pub distinct_tensor_bytes: u64,
    /// The sum of all its requests but for retries, in bytes.
    pub asked_bytes: u64,
    /// Whether the very call that was refused was granted next. That is a retry, or a loop's next
    /// turn.
    pub retried_in_place: bool,
    /// The number of GPUs on which it held memory.
    pub gpus: usize,
    /// A bit for each GPU on which it launched a kernel.
    pub gpus_with_kernels: u64,
    /// Whether it asked how much memory is free, other than straight after a refusal or an overrun.
    pub read_free_size: bool,
    /// Whether it asked that after an overrun, or straight after a refusal, as PyTorch does to word
    /// its error.
    pub read_free_size_when_short: bool,
    /// How often it asked how much memory is free, at any time.
    pub size_reads: u64,
    /// Whether it asked for the card's total size, and was told the cap.
    pub was_told_the_cap: bool,
    /// Whether it is a server whose sizes minvram has set, and whose clients check its whole job. The
    /// sizes of its tensors then differ only by when the requests arrive.
    #[serde(default)]
    pub is_pinned: bool,
}

/// The totals of memory that were compared with the cap. See [`crate::ledger::CapLevels`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Levels {
    /// The first total that the tree reached.
    pub first: Mib,
    pub highest_allowed: Mib,
    pub lowest_denied: Option<Mib>,
    pub last_denied: Option<Mib>,
    /// The highest total that a request reached straight after a denial.
    pub highest_retry: Option<Mib>,
}

/// What a trial held on one GPU, or in host memory.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// The GPU, or `None` for host memory.
    pub gpu_index: Option<u32>,
    pub peak: Mib,
    /// Where the peak went. `None` where that is unknown: partial evidence, host memory, or several
    /// processes measured by the card's usage.
    pub parts: Option<PeakParts>,
    /// How many processes had a context at the peak, if that is known.
    pub processes: Option<u32>,
    /// What it held when its last GPU process began to exit, or a server when it was stopped.
    pub held_at_exit: Option<Mib>,
    pub levels: Levels,
    pub traffic: Traffic,
    /// Whether allocations took it to new peaks while its work repeated, up to the end, as in a
    /// leak.
    pub was_rising: bool,
    /// Whether the figures are the growth of the whole card's usage, since NVML had none by
    /// process.
    pub is_by_card: bool,
    /// What came of it, if host memory was allowed to stand in for this GPU's.
    pub stand_in: Option<StandIn>,
}

/// How host memory stood in for a GPU's in one trial.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct StandIn {
    /// The most that was in host memory at once.
    pub on_host: Mib,
    /// The most that was really on the card.
    pub on_the_card: Mib,
    /// Whether a request was refused because no more host memory was allowed.
    pub was_used_up: bool,
    /// The driver's status, if a request was refused because it would give no host memory.
    pub driver_error: Option<u64>,
}

/// Where the peak went. The three add up to it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PeakParts {
    pub context: Mib,
    /// What the driver took with no allocation call: kernels, stacks and the device heap.
    pub implicit: Mib,
    pub allocations: Mib,
}

impl Counts {
    /// The counts of the program numbered `copy`, which is 0 unless several share a cap. Those
    /// share their refusals too.
    pub fn of(ledger: &Ledger, copy: u64) -> Self {
        let work = ledger.work(copy);
        let launches = work.launches.get();
        Self {
            cap_refusals: ledger.cap_refusals.get(),
            driver_refusals: ledger.driver_refusals.get(),
            overruns: ledger.overruns.get(),
            reclaims: ledger.reclaims.get(),
            launches,
            launches_since_refusal: launches.saturating_sub(ledger.launches_at_last_refusal.get()),
            last_request_refused: ledger.last_request_refused.get() != 0,
            traffic: work.copied.get().into(),
            managed_requests: ledger.managed_requests.get(),
            requests: work.requests.get(),
            largest_request: held_mib(ledger.largest_request.get()),
            last_unmet: ledger.unmet.all().last().map_or(0, |request| held_mib(request.bytes)),
            distinct_bytes: work.distinct_bytes.get(),
            distinct_tensor_bytes: work.distinct_tensor_bytes.get(),
            asked_bytes: work.asked_bytes.get(),
            retried_in_place: work.retries_in_place.get() > 0,
            gpus: ledger.accounts.iter().filter(|account| account.peak.get() > 0).count(),
            gpus_with_kernels: (0..)
                .zip(&ledger.accounts)
                .map(|(index, account)| account.has_launched.get() << index)
                .sum(),
            read_free_size: work.size_reads.get() > 0,
            read_free_size_when_short: work.size_reads_when_short.get() > 0,
            size_reads: work.size_reads.get().saturating_add(work.size_reads_when_short.get()),
            was_told_the_cap: work.was_told_the_cap.get() != 0,
            is_pinned: false,
        }
    }

    /// The same counts for a server that [`Self::is_pinned`]. It reads the card's size only to log it.
    pub fn of_a_pinned_server(self) -> Self {
        Self {
            is_pinned: true,
            read_free_size: false,
            read_free_size_when_short: false,
            size_reads: 0,
            was_told_the_cap: false,
            retried_in_place: false,
            ..self
        }
    }

    pub fn refusals(&self) -> u64 {
        self.cap_refusals + self.driver_refusals
    }

    /// Whether it was ever refused memory, or had a cache taken back to make room.
    pub fn was_hindered(&self) -> bool {
        self.refusals() + self.reclaims > 0
    }

    /// Whether it was ever refused memory, or overran the cap.
    pub fn was_short(&self) -> bool {
        self.refusals() + self.overruns > 0
    }

    /// Whether it was refused memory, and launched no kernel after the last refusal.
    pub fn stopped_launching(&self) -> bool {
        self.refusals() > 0 && self.launches_since_refusal == 0
    }

    /// Whether it launched under nine tenths of `launches`. A library that picks other kernels when
    /// memory is short changes the count by less.
    pub fn launched_far_fewer_than(&self, launches: u64) -> bool {
        u128::from(self.launches) * 10 < u128::from(launches) * 9
    }

    /// Whether it overran the cap, or asked for nothing more after a refusal.
    pub fn ended_short(&self) -> bool {
        self.overruns > 0 || self.last_request_refused
    }

    /// Whether nothing was granted or launched after the last refusal: a sign of CPU fallback.
    pub fn gave_up(&self) -> bool {
        self.last_request_refused && self.stopped_launching()
    }
}

impl Levels {
    fn of(limit: &CapLevels) -> Self {
        let if_any = |figure: &Figure| Some(held_mib(figure.get())).filter(|&mib| mib > 0);
        Self {
            first: held_mib(limit.first_level.get()),
            highest_allowed: held_mib(limit.highest_allowed.get()),
            lowest_denied: if_any(&limit.lowest_denied),
            last_denied: if_any(&limit.last_denied),
            highest_retry: if_any(&limit.highest_retry),
        }
    }
}

impl Usage {
    /// Reads one GPU's account. `None` if the tree held nothing there. Where programs share a cap,
    /// the peak is that of the one numbered `copy`.
    pub fn of(
        account: &Account,
        gpu_index: u32,
        ledger: &Ledger,
        copy: u64,
        is_partial: bool,
    ) -> Option<Self> {
        let peak = held_mib(account.copy_peak(copy).unwrap_or(&account.peak).get());
        let (context, allocations) =
            (account.context_at_peak.get() / MIB, account.allocations_at_peak.get() / MIB);
        let parts = PeakParts {
            context,
            allocations,
            implicit: peak.saturating_sub(context + allocations),
        };
        let held_at_exit = held_mib(account.held_at_exit.get());
        let is_by_card = account.is_by_card.get() != 0;
        // By the card's usage, one process cannot tell its own growth from another's.
        let has_parts = !is_partial
            && copy == 0
            && context > 0
            && !(is_by_card && account.holders().count() > 1);
        (peak > 0).then_some(Self {
            levels: Levels::of(&account.limit),
            traffic: account.copied.get().into(),
            was_rising: account.growth.was_rising(ledger.work(0).launches.get()),
            is_by_card,
            stand_in: account.host.is_on().then(|| StandIn {
                on_host: held_mib(account.host.peak.get()),
                on_the_card: held_mib(account.host.peak_on_the_card.get()),
                was_used_up: account.host.was_used_up.get() != 0,
                driver_error: Some(account.host.driver_error.get()).filter(|&status| status != 0),
            }),
            gpu_index: Some(gpu_index),
            peak,
            parts: has_parts.then_some(parts),
            processes: account.processes(copy).try_into().ok().filter(|&count| count > 0),
            held_at_exit: (!is_partial && held_at_exit > 0).then_some(held_at_exit),
        })
    }

    /// Reads the host memory of a built-in model on the CPU. `None` for any other workload.
    pub fn of_heap(account: &HeapAccount) -> Option<Self> {
        let peak = held_mib(account.peak.get());
        (peak > 0).then_some(Self { peak, levels: Levels::of(&account.limit), ..Self::default() })
    }
}

impl From<(u64, u64)> for Traffic {
    fn from((up, down): (u64, u64)) -> Self {
        Self { up, down }
    }
}

impl std::fmt::Display for PeakParts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "{} context + {} kernels and stacks + {} allocations",
            self.context, self.implicit, self.allocations
        )
    }
}
