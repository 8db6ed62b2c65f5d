//! Runs several programs at the same time, within one cap.

use super::meeting::Meeting;
use super::monitor::{LedgerFile, Sample, Watch};
use super::{Counts, Evidence, Runner, Trial};
use crate::cap::CapMethod;
use crate::io::exit::Failure;
use crate::io::size::{Mib, held_mib};
use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};

/// One of the programs that run at the same time.
pub struct Member<'a> {
    pub runner: &'a Runner<'a>,
    pub trial: Trial<'a>,
    /// It is called with each change in the memory that all the programs hold.
    pub on_sample: Box<dyn FnMut(Sample) -> Result<()> + Send + 'a>,
}

/// What a run of several programs under one shared cap showed.
pub struct SharedRun {
    /// Each program's evidence. Its peaks and its work are its own, but its refusals are those of
    /// all.
    pub each: Vec<Evidence>,
    /// The refusals and overruns of all of them together.
    pub counts: Counts,
    /// What they held on each GPU that they used.
    pub gpus: Vec<SharedGpu>,
    /// Why the run says nothing about its cap.
    pub problem: Option<Failure>,
}

/// What the programs held on one GPU.
pub struct SharedGpu {
    pub index: u32,
    /// The most that they held together at one moment.
    pub peak: Mib,
    /// Each program's own peak, whenever that was.
    pub peaks: Vec<Mib>,
    /// Whether the figures are the growth of the whole card's usage, since NVML had none by
    /// process.
    pub is_by_card: bool,
}

impl SharedGpu {
    /// What they would hold if their peaks coincided.
    pub fn total(&self) -> Mib {
        self.peaks.iter().sum()
    }
}

/// Runs `members` at once within `cap`. They must share a machine. The first to fail stops the
/// others.
pub fn run_within(method: &mut dyn CapMethod, cap: Mib, members: Vec<Member>) -> Result<SharedRun> {
    let machine = members.first().context("there is nothing to run")?.runner.machine;
    let scratches: Vec<_> = members.iter().map(|it| it.runner.prepare(&it.trial)).try_collect()?;
    let setup = method.impose(Some(cap))?;
    let file = LedgerFile::new(&setup, &machine.cards)?;
    let (mut watch, has_failed) = (Watch::new(machine, &file, &setup), AtomicBool::new(false));
    let (count, servers) =
        (members.len(), members.iter().filter(|it| it.runner.is_a_server()).count());
    let meeting = Meeting { starting: servers.into(), working: count.into() };
    let run = |number, Member { runner, trial, mut on_sample }: Member, scratch| {
        let (is_unwanted, meeting) = (Some(&has_failed), Some(&meeting));
        let trial = Trial { is_unwanted, meeting, is_concurrent: true, ..trial };
        let evidence = runner.run_in(&file, number, &setup, scratch, trial, &mut on_sample);
        has_failed.fetch_or(!evidence.as_ref().is_ok_and(Evidence::has_succeeded), Relaxed);
        evidence
    };
    let mut each = thread::scope(|scope| {
        let mut threads = Vec::new();
        for (number, (member, scratch)) in (1..).zip(members.into_iter().zip(scratches)) {
            let thread =
                thread::Builder::new().spawn_scoped(scope, move || run(number, member, scratch));
            has_failed.fetch_or(thread.is_err(), Relaxed);
            threads.push(thread);
        }
        threads.into_iter().map(evidence_from).collect::<Result<Vec<_>>>()
    })?;
    watch.await_memory()?;
    if let Some(first) = each.first_mut() {
        first.confirm_cap(method)?;
    }
    let used = (0..).zip(&file.ledger.accounts).filter(|(_, account)| account.peak.get() > 0);
    let gpus = used.map(|(index, account)| SharedGpu {
        index,
        peak: held_mib(account.peak.get()),
        peaks: account.copy_peaks.iter().take(count).map(|peak| held_mib(peak.get())).collect(),
        is_by_card: account.is_by_card.get() != 0,
    });
    let problem = each.iter().find_map(|it| it.problem.clone()).or(watch.problem);
    Ok(SharedRun { each, counts: Counts::of(&file.ledger, 0), gpus: gpus.collect(), problem })
}

/// Waits for the `thread` that runs one program, if it could be started.
fn evidence_from(thread: std::io::Result<ScopedJoinHandle<Result<Evidence>>>) -> Result<Evidence> {
    let thread = thread.context("cannot start a program's thread")?;
    thread.join().map_err(|_| anyhow!("a program's thread died"))?
}
