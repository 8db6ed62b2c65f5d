//! Runs copies of a workload at the same time, within one cap.

use super::monitor::{LedgerFile, Watch};
use super::{Counts, Evidence, Runner, Trial};
use crate::cap::CapMethod;
use crate::io::exit::Failure;
use crate::io::size::{Mib, held_mib};
use crate::scenario::Options;
use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

/// What a run of several copies under one shared cap showed.
pub struct Copies {
    /// Each copy's evidence. Its memory figures and counts are shared, as the ledger is.
    pub each: Vec<Evidence>,
    /// The counts of all the copies together.
    pub counts: Counts,
    /// One for each GPU that they used.
    pub gpus: Vec<SharedGpu>,
    /// Why the run says nothing about its cap.
    pub problem: Option<Failure>,
}

/// What the copies held on one GPU.
pub struct SharedGpu {
    pub index: u32,
    /// The most that they held together at one moment.
    pub peak: Mib,
    /// Each copy's own peak, whenever that was.
    pub peaks: Vec<Mib>,
    /// The figures are the growth of the whole card's usage: NVML had none for each process.
    pub is_by_card: bool,
}

impl Runner<'_> {
    /// Runs `count` copies at once, which share `cap`. The first copy to fail stops the others.
    pub fn run_copies(
        &self,
        method: &mut dyn CapMethod,
        cap: Mib,
        count: usize,
        options: &Options,
    ) -> Result<Copies> {
        let scratches: Vec<_> =
            (0..count).map(|_| self.prepare(&Trial::of(options))).try_collect()?;
        let setup = method.impose(Some(cap))?;
        let file = LedgerFile::new(&setup, &self.machine.cards)?;
        let (mut watch, has_failed) =
            (Watch::new(self.machine, &file, &setup), AtomicBool::new(false));
        let run = |copy, scratch| {
            let trial =
                Trial { is_unwanted: Some(&has_failed), is_concurrent: true, ..Trial::of(options) };
            let evidence = self.run_in(&file, copy, &setup, scratch, trial, &mut |_| Ok(()));
            has_failed.fetch_or(!evidence.as_ref().is_ok_and(Evidence::has_succeeded), Relaxed);
            evidence
        };
        let mut each: Vec<_> = thread::scope(|scope| {
            let start = |(copy, scratch)| {
                thread::Builder::new().spawn_scoped(scope, move || run(copy, scratch))
            };
            let threads = (1..).zip(scratches).map(start).collect_vec();
            let join = |thread: std::io::Result<thread::ScopedJoinHandle<_>>| {
                thread
                    .context("cannot start a copy's thread")?
                    .join()
                    .map_err(|_| anyhow!("a copy's thread died"))?
            };
            threads.into_iter().map(join).try_collect::<Evidence, _, anyhow::Error>()
        })?;
        watch.await_memory()?;
        each.first_mut().map(|first| first.confirm_cap(method)).transpose()?;
        let used = (0..).zip(&file.ledger.accounts).filter(|(_, account)| account.peak.get() > 0);
        let gpus = used.map(|(index, account)| SharedGpu {
            index,
            peak: held_mib(account.peak.get()),
            peaks: account.copy_peaks.iter().take(count).map(|peak| held_mib(peak.get())).collect(),
            is_by_card: account.is_by_card.get() != 0,
        });
        let problem = each.iter().find_map(|copy| copy.problem.clone()).or(watch.problem);
        Ok(Copies { each, counts: Counts::of(&file.ledger), gpus: gpus.collect(), problem })
    }
}
