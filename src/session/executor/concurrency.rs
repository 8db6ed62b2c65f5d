//! How many copies of a workload the machine can hold at once.

use super::spec::TrialSpec;
use crate::cap::{IDLE_ALLOWANCE, Method};
use crate::cards::Offer;
use crate::io::size::{Mib, held_mib};
use crate::scenario::{DIR, Jobs, MOST_JOBS};
use crate::session::prepared::PreparedCase;
use crate::system::gpu::Card;
use crate::system::{host, procfs};
use crate::trial::{Evidence, Footprint};
use anyhow::Result;
use std::fmt::{self, Display};

/// Sizes the rounds of one search, from what its first control took.
pub struct Concurrency<'a> {
    card: Option<&'a Card>,
    method: Method,
    offer: Offer,
    /// The limit that holds whatever memory is free.
    limit: CopyLimit,
    /// The host memory that one copy takes.
    resident: Mib,
    /// The GPU memory that one copy takes with no cap.
    peak: Mib,
    /// Its contexts and kernels, which cannot be refused, and so can take a trial past its cap.
    unrefusable: Mib,
}

/// The most copies that may run at once, and why.
#[derive(Clone, Copy)]
pub struct CopyLimit {
    pub copies: usize,
    pub constraint: Constraint,
}

/// What limits the number of copies. It reads as the end of "limited by ...".
#[derive(Clone, Copy)]
pub enum Constraint {
    Jobs,
    Cores,
    HostMemory,
    GpuMemory,
    Max,
    MaxSlowdown,
    Measure,
    Prepare,
    SeveralGpus,
    FixedUrl,
    FixedPort(u16),
    NoFigurePerProcess,
    DriverRefusals,
    Collision,
}

impl<'a> Concurrency<'a> {
    /// Starts from the first `control`. `None` if it has no footprint: trials then run alone.
    pub fn new(
        card: Option<&'a Card>,
        prepared: &PreparedCase,
        control: &Evidence,
    ) -> Option<Self> {
        let (footprint, usage) = (control.footprint.as_ref()?, control.usages[0]);
        let (options, prepare) = (&prepared.case.options, prepared.case.prepare.as_ref());
        let has_fixed_url =
            prepared.program.server.as_ref().is_some_and(|server| server.has_fixed_url());
        let (copies, constraint) = match (shared_port(footprint, options.jobs), options.jobs) {
            _ if has_fixed_url => (1, Constraint::FixedUrl),
            _ if usage.is_by_card => (1, Constraint::NoFigurePerProcess),
            _ if control.usages.len() > 1 => (1, Constraint::SeveralGpus),
            _ if options.max_slowdown.is_some() => (1, Constraint::MaxSlowdown),
            _ if options.is_timed() => (1, Constraint::Measure),
            _ if prepare.is_some_and(|script| script.names().all(|name| name != DIR)) => {
                (1, Constraint::Prepare)
            }
            (Some(port), _) => (1, Constraint::FixedPort(port)),
            (None, Jobs::AtMost(jobs)) => (jobs, Constraint::Jobs),
            (None, Jobs::Auto) => {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                (cores / (footprint.cores as usize).max(1), Constraint::Cores)
            }
        };
        Some(Self {
            card,
            method: options.method,
            offer: prepared.offer,
            limit: CopyLimit::new(copies, constraint),
            resident: footprint.resident.max(if card.is_none() { usage.peak } else { 1 }),
            peak: usage.peak,
            unrefusable: usage.parts.map_or(0, |parts| parts.context + parts.implicit),
        })
    }

    /// Expects each copy to take up to `peak`, whatever the first trial took.
    pub fn taking(self, peak: Mib) -> Self {
        let resident = if self.card.is_none() { self.resident.max(peak) } else { self.resident };
        Self { peak, resident, ..self }
    }

    /// Allows at most `copies` from now on.
    pub fn limit_to(&mut self, copies: usize, constraint: Constraint) {
        self.limit = self.limit.or_lower(CopyLimit::new(copies, constraint));
    }

    /// The largest round that fits what is free now, and the limit to tell the user of. `round`
    /// makes one of at most so many trials. Call this while no trial runs.
    pub(super) fn largest_round(
        &self,
        round: impl Fn(usize) -> Vec<TrialSpec>,
    ) -> Result<(Vec<TrialSpec>, CopyLimit)> {
        let on_host = (host::available_memory()? * 3 / 4 / self.resident) as usize;
        let limit = self.limit.or_lower(CopyLimit::new(on_host, Constraint::HostMemory));
        let gpu_memory = self.usable_gpu_memory()?;
        let fits = |round: &Vec<TrialSpec>| {
            round.iter().map(|spec| self.taken_under(spec.purpose.cap())).sum::<Mib>() <= gpu_memory
        };
        let round = (2..=limit.copies).rev().map(&round).find(fits).unwrap_or_else(|| round(1));

        let constraint = if Some(gpu_memory) == self.offer.cap() {
            Constraint::Max
        } else {
            Constraint::GpuMemory
        };
        let on_gpu = round.len().max((gpu_memory / self.peak) as usize);
        Ok((round, limit.or_lower(CopyLimit::new(on_gpu, constraint))))
    }

    /// The GPU memory that a round may take between its trials.
    fn usable_gpu_memory(&self) -> Result<Mib> {
        let free = match self.card {
            None => Mib::MAX,
            Some(card) => {
                let used = card.used_bytes()?;
                let free = card.total.saturating_sub(held_mib(used + IDLE_ALLOWANCE));
                // A neighbour may be about to grow.
                if used > IDLE_ALLOWANCE { free / 2 } else { free }
            }
        };
        Ok(self.offer.size(free))
    }

    /// The most that a trial is expected to hold. A control has no `cap`.
    fn taken_under(&self, cap: Option<Mib>) -> Mib {
        match cap {
            None => self.peak,
            Some(limit) if !self.method.abilities().caps_whole_process => limit + self.unrefusable,
            Some(cap) => cap.max(self.peak).min(cap + self.unrefusable),
        }
    }
}

impl CopyLimit {
    fn new(copies: usize, constraint: Constraint) -> Self {
        Self { copies: copies.clamp(1, MOST_JOBS), constraint }
    }

    fn or_lower(self, other: Self) -> Self {
        if other.copies < self.copies { other } else { self }
    }

    /// Whether smaller caps may leave room for more copies.
    pub fn may_rise(self) -> bool {
        matches!(self.constraint, Constraint::GpuMemory | Constraint::Max)
    }
}

impl Display for Constraint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Jobs => "--jobs",
            Self::Cores => "the cores",
            Self::HostMemory => "host memory",
            Self::GpuMemory => "free GPU memory",
            Self::Max => "--max",
            Self::MaxSlowdown => "--max-slowdown",
            Self::Measure => "--measure",
            Self::Prepare => "a --prepare with no {dir}",
            Self::SeveralGpus => "its several GPUs",
            Self::FixedUrl => "a --ready-url with no {port}",
            Self::FixedPort(port) => {
                return write!(formatter, "its port {port}; copies can each have a {{port}}");
            }
            Self::NoFigurePerProcess => "NVML, which has no figure for each process here",
            Self::DriverRefusals => "the driver's refusals",
            Self::Collision => "a trial that failed beside others, and passed alone",
        })
    }
}

/// A port that every copy would listen on. One copy's client could then pass on another's server.
fn shared_port(footprint: &Footprint, jobs: Jobs) -> Option<u16> {
    // A port in this range may have been picked by the kernel, and differ for each copy. Some fixed
    // ones lie in it too, so that is assumed only if the user has given a reason to.
    let ephemeral =
        procfs::ephemeral_ports().filter(|_| footprint.used_own_port || jobs != Jobs::Auto);
    let is_fixed = |port: &u16| ephemeral.as_ref().is_none_or(|range| !range.contains(port));
    footprint.other_ports.iter().copied().find(is_fixed)
}
