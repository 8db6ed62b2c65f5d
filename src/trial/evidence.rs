//! What one trial showed.

use super::footprint::Footprint;
use crate::exit::Failure;
use crate::ledger::{Account, Figure, HeapAccount, Ledger, MIB};
use crate::size::{Mib, held_mib};
use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

#[derive(Clone, Debug)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    /// By a signal to minvram, because of a problem, or because its answer no longer mattered.
    Stopped,
}

#[derive(Clone, Debug)]
pub struct Evidence {
    pub ending: Ending,
    pub wall: Duration,
    /// One for each GPU on which the tree made a context, or one for the heap.
    pub usages: Vec<Usage>,
    pub counts: Counts,
    pub levels: Levels,
    /// Only where the trial was asked for it.
    pub footprint: Option<Footprint>,
    pub libraries: BTreeSet<String>,
    /// Some process was seen only from outside, so its peak is sampled and its calls unknown.
    pub is_partial: bool,
    /// The command exited, but left a process running.
    pub left_running: bool,
    /// Why the trial says nothing about its cap.
    pub problem: Option<Failure>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub cap_refusals: u64,
    pub driver_refusals: u64,
    pub overruns: u64,
    pub reclaims: u64,
    pub launches: u64,
    pub launches_since_refusal: u64,
    pub last_request_refused: bool,
    pub managed_requests: u64,
    pub largest_request: Mib,
}

/// The levels that were held against the cap. See [`crate::ledger::Decisions`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Levels {
    pub first: Mib,
    pub highest_allowed: Mib,
    pub lowest_denied: Option<Mib>,
    pub last_denied: Option<Mib>,
    pub highest_retry: Option<Mib>,
    pub read_free_size: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// `None` for host memory.
    pub gpu_index: Option<u32>,
    pub peak: Mib,
    /// `None` where the evidence is partial, and for host memory.
    pub shares: Option<Shares>,
    pub held_at_exit: Option<Mib>,
}

/// Where the peak went. The three add up to it.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    pub context: Mib,
    pub implicit: Mib,
    pub allocations: Mib,
}

impl Counts {
    pub fn of(ledger: &Ledger) -> Self {
        let launches = ledger.launches.get();
        Self {
            cap_refusals: ledger.cap_refusals.get(),
            driver_refusals: ledger.driver_refusals.get(),
            overruns: ledger.overruns.get(),
            reclaims: ledger.reclaims.get(),
            launches,
            launches_since_refusal: launches.saturating_sub(ledger.launches_at_last_refusal.get()),
            last_request_refused: ledger.last_request_refused.get() != 0,
            managed_requests: ledger.managed_requests.get(),
            largest_request: held_mib(ledger.largest_request.get()),
        }
    }

    pub fn refusals(&self) -> u64 {
        self.cap_refusals + self.driver_refusals
    }

    pub fn stopped_launching(&self) -> bool {
        self.refusals() > 0 && self.launches_since_refusal == 0
    }

    /// It overran, or asked for nothing more after a refusal.
    pub fn ended_short(&self) -> bool {
        self.overruns > 0 || self.last_request_refused
    }

    /// Nothing was granted or launched after the last refusal: the mark of a fall back to the CPU.
    pub fn gave_up(&self) -> bool {
        self.last_request_refused && self.stopped_launching()
    }
}

impl Levels {
    pub fn of(Ledger { decisions, .. }: &Ledger) -> Self {
        let if_any = |figure: &Figure| Some(held_mib(figure.get())).filter(|&mib| mib > 0);
        Self {
            first: held_mib(decisions.first_level.get()),
            highest_allowed: held_mib(decisions.highest_allowed.get()),
            lowest_denied: if_any(&decisions.lowest_denied),
            last_denied: if_any(&decisions.last_denied),
            highest_retry: if_any(&decisions.highest_retry),
            read_free_size: decisions.size_reads.get() > 0,
        }
    }
}

impl Usage {
    pub fn of(account: &Account, gpu_index: u32, is_partial: bool) -> Option<Self> {
        let peak = held_mib(account.peak.get());
        let (context, allocations) =
            (account.context_at_peak.get() / MIB, account.allocations_at_peak.get() / MIB);
        let shares = Shares { context, allocations, implicit: peak.saturating_sub(context + allocations) };
        let held_at_exit = held_mib(account.held_at_exit.get());
        (peak > 0).then_some(Self {
            gpu_index: Some(gpu_index),
            peak,
            shares: (!is_partial && context > 0).then_some(shares),
            held_at_exit: (!is_partial && held_at_exit > 0).then_some(held_at_exit),
        })
    }

    pub fn of_heap(account: &HeapAccount) -> Option<Self> {
        let peak = held_mib(account.peak.get());
        (peak > 0).then_some(Self { peak, ..Self::default() })
    }
}

impl Evidence {
    /// As a shell shows it: 128+N for signal N.
    pub fn exit_code(&self) -> Option<i32> {
        match self.ending {
            Ending::Exited(status) => status.code().or(status.signal().map(|signal| 128 + signal)),
            _ => None,
        }
    }

    /// Completes "the workload ...".
    pub fn how_it_ended(&self) -> String {
        match self.ending {
            Ending::Exited(status) => match status.signal() {
                Some(signal) => format!("was ended by signal {signal}"),
                None => format!("exited with code {}", status.code().unwrap_or_default()),
            },
            Ending::TimedOut => {
                format!("timed out after {:.0} s (see --timeout)", self.wall.as_secs_f64())
            }
            Ending::Stopped => "was stopped".into(),
        }
    }
}

impl std::fmt::Display for Shares {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "{} context + {} implicit + {} allocations",
            self.context, self.implicit, self.allocations
        )
    }
}
