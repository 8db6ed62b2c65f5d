//! How many copies of a workload the machine can hold at once.

use super::subject::Subject;
use crate::cap::{IDLE_ALLOWANCE, Method};
use crate::io::size::{Mib, held_mib};
use crate::scenario::{Jobs, MOST_JOBS, PORT};
use crate::system::gpu::Card;
use crate::system::host;
use crate::trial::{Evidence, Footprint};
use anyhow::Result;

pub struct Room<'a> {
    card: Option<&'a Card>,
    method: Method,
    max: Option<Mib>,
    bound: Bound,
    resident: Mib,
    peak: Mib,
    /// Contexts and kernels: what can take a trial past its cap.
    unrefusable: Mib,
}

#[derive(Clone)]
pub struct Bound {
    pub copies: usize,
    /// Completes "limited by ...".
    pub cause: String,
    /// Smaller caps may leave room for more.
    pub may_lift: bool,
}

/// What the next round may use.
pub struct Space {
    pub bound: Bound,
    pub gpu_memory: Mib,
}

impl Bound {
    fn new(copies: usize, cause: impl Into<String>) -> Self {
        Self { copies: copies.clamp(1, MOST_JOBS), cause: cause.into(), may_lift: false }
    }

    fn or_lower(self, other: Self) -> Self {
        if other.copies < self.copies { other } else { self }
    }
}

impl<'a> Room<'a> {
    /// `None` if `control` was not surveyed, since its trials run alone in any case.
    pub fn new(card: Option<&'a Card>, subject: &Subject, control: &Evidence) -> Option<Self> {
        let (footprint, usage) = (control.footprint.as_ref()?, control.usages[0]);
        let options = &subject.case.options;
        let has_fixed_url = subject
            .program
            .server
            .as_ref()
            .is_some_and(|server| server.ready_url.names().all(|name| name != PORT));
        let bound = match (shared_port(footprint, options.jobs), options.jobs) {
            _ if has_fixed_url => Bound::new(1, "a --ready-url with no {port}"),
            _ if usage.is_by_card => Bound::new(1, "NVML, which has no figure for each process here"),
            _ if control.usages.len() > 1 => Bound::new(1, "its several GPUs"),
            _ if options.max_slowdown.is_some() => Bound::new(1, "--max-slowdown"),
            (Some(port), _) => Bound::new(1, format!("its port {port}; copies can each have a {{port}}")),
            (None, Jobs::AtMost(jobs)) => Bound::new(jobs, "--jobs"),
            (None, Jobs::Auto) => {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                Bound::new(cores / (footprint.cores as usize).max(1), "the cores")
            }
        };
        Some(Self {
            card,
            method: options.method,
            max: options.max,
            bound,
            resident: footprint.resident.max(if card.is_none() { usage.peak } else { 1 }),
            peak: usage.peak,
            unrefusable: usage.shares.map_or(0, |shares| shares.context + shares.implicit),
        })
    }

    pub fn limit_to(&mut self, copies: usize, cause: &str) {
        self.bound = self.bound.clone().or_lower(Bound::new(copies, cause));
    }

    /// Call while no trial runs.
    pub fn space(&self) -> Result<Space> {
        let by_host = Bound::new((host::available_memory()? * 3 / 4 / self.resident) as usize, "host memory");
        let gpu_memory = match self.card {
            None => Mib::MAX,
            Some(card) => {
                let used = card.used_bytes()?;
                let free = card.total.saturating_sub(held_mib(used + IDLE_ALLOWANCE));
                // A neighbour may be about to grow.
                if used > IDLE_ALLOWANCE { free / 2 } else { free }
            }
        };
        let gpu_memory = gpu_memory.min(self.max.unwrap_or(Mib::MAX));
        Ok(Space { bound: self.bound.clone().or_lower(by_host), gpu_memory })
    }

    /// The most that a trial is expected to hold. A control has no `cap`.
    pub fn taken_by(&self, cap: Option<Mib>) -> Mib {
        match cap {
            None => self.peak,
            Some(limit) if self.method == Method::Fraction => limit + self.unrefusable,
            Some(cap) => cap.max(self.peak).min(cap + self.unrefusable),
        }
    }

    /// What to tell the user before a round of `copies` trials.
    pub fn outlook(&self, space: &Space, copies: usize) -> Bound {
        let cause = if Some(space.gpu_memory) == self.max { "--max" } else { "free GPU memory" };
        let by_memory = Bound::new(copies.max((space.gpu_memory / self.peak) as usize), cause);
        space.bound.clone().or_lower(Bound { may_lift: true, ..by_memory })
    }
}

/// A port that every copy would want. One copy's client could then pass on another's server.
fn shared_port(footprint: &Footprint, jobs: Jobs) -> Option<u16> {
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let ends: Vec<u16> = range.split_whitespace().flat_map(str::parse).collect();
    // The kernel picks from this range for a program that takes any port. Some fixed ones lie in it too.
    let may_be_picked = |port: &u16| matches!(ends[..], [first, last] if (first..=last).contains(port));
    let is_vouched_for = footprint.used_own_port || jobs != Jobs::Auto;
    footprint.other_ports.iter().copied().find(|port| !(is_vouched_for && may_be_picked(port)))
}
