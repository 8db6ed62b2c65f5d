//! Runs one trial from start to end, and gathers its evidence.

use super::evidence::{Ending, Evidence};
use super::monitor::{Counts, FootprintMeter, LedgerFile, Usage, Watch, ensure_url_is_free};
use super::process::{Launch, Output, Patterns, PreloadedLibrary, Program};
use super::supervisor::{OnSample, Supervisor};
use crate::cap::{CapMethod, CapSetup};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::ledger;
use crate::scenario::Options;
use crate::system::gpu::Machine;
use crate::system::interrupt;
use anyhow::Result;
use std::fs::File;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// Runs trials of one program on this machine.
pub struct Runner<'a> {
    pub(super) machine: &'a Machine,
    program: &'a Program,
    library: PreloadedLibrary,
}

/// How to run one trial.
#[derive(Default)]
pub struct Trial<'a> {
    pub timeout: Option<Duration>,
    /// The time that `--max-slowdown` allows.
    pub too_slow_after: Option<Duration>,
    /// Where the workload's output goes. Without it, output goes to minvram's streams, unsearched.
    pub log: Option<File>,
    pub patterns: Patterns,

    /// Another thread sets it to stop the trial.
    pub is_unwanted: Option<&'a AtomicBool>,
    /// Other trials run at the same time, so this one takes readings less often.
    pub is_concurrent: bool,
    /// Also measure what it takes of the host: cores, memory and ports.
    pub wants_footprint: bool,
}

impl Trial<'_> {
    /// A trial as a case's `options` ask for it. `find`, `check` and `run` all start from this.
    pub fn of(options: &Options) -> Self {
        Self {
            timeout: options.timeout,
            patterns: Patterns { expect: options.expect.clone(), reject: options.reject.clone() },
            ..Self::default()
        }
    }
}

/// The fields of [`Evidence`] that come from waiting for the tree, and not from the ledger.
struct End {
    ending: Ending,
    wall: Duration,
    left_running: bool,
    startup: Option<Box<Evidence>>,
}

impl<'a> Runner<'a> {
    /// Makes a runner, and starts to catch signals, so that an interrupt stops a trial cleanly.
    pub fn new(machine: &'a Machine, program: &'a Program) -> Result<Self> {
        interrupt::catch()?;
        Ok(Self { machine, program, library: PreloadedLibrary::new()? })
    }

    /// Runs one trial by itself: imposes `cap`, runs the program, and confirms that the cap held.
    pub fn run(
        &self,
        method: &mut dyn CapMethod,
        cap: Option<Mib>,
        trial: Trial,
    ) -> Result<Evidence> {
        interrupt::check()?;
        let mut evidence = self.run_under(&method.impose(cap)?, trial, &mut |_| Ok(()))?;
        evidence.confirm_cap(method)?;
        Ok(evidence)
    }

    /// Runs one trial under a cap that the caller has imposed. Returns once the trial's processes
    /// are gone and their memory is back.
    pub fn run_under(
        &self,
        setup: &CapSetup,
        trial: Trial,
        on_sample: OnSample,
    ) -> Result<Evidence> {
        self.run_in(&LedgerFile::new(setup, &self.machine.cards)?, 0, setup, trial, on_sample)
    }

    /// Runs one trial that counts in the ledger `file`. With a nonzero `copy` it shares that ledger
    /// with other copies, and the caller must wait for the memory to come back.
    pub(super) fn run_in(
        &self,
        file: &LedgerFile,
        copy: u64,
        setup: &CapSetup,
        mut trial: Trial,
        on_sample: OnSample,
    ) -> Result<Evidence> {
        let (output, pipe) =
            trial.log.take().map(|log| Output::keep_in(log, &trial.patterns)).transpose()?.unzip();
        let launch = Launch::new(self.program, setup.framework_limit, pipe)?;
        if let Some(server) = &self.program.server {
            ensure_url_is_free(&server.ready_url.with(&launch.values).text())?;
        }
        let mut additions = vec![
            (
                "LD_PRELOAD",
                self.library.ld_preload(self.program.variable("LD_PRELOAD", &launch.values)),
            ),
            (ledger::PATH_VARIABLE, file.path().into()),
        ];
        additions.extend((copy > 0).then(|| (ledger::COPY_VARIABLE, copy.to_string().into())));
        if self.machine.is_pinned {
            additions.push(("CUDA_VISIBLE_DEVICES", self.machine.cards[0].uuid.clone().into()));
        }
        let mut watch = Watch::new(self.machine, file, setup);
        let started = Instant::now();
        let tree = launch.start_workload(additions)?;
        (watch.root, watch.copy) = (tree.root(), copy);
        let footprint_meter =
            trial.wants_footprint.then(|| FootprintMeter::new(tree.root(), launch.scratch.port));
        let mut supervisor = Supervisor {
            program: self.program,
            tree,
            watch,
            footprint_meter,
            trial,
            on_sample,
            started,
            exit: None,
        };
        let end = self.run_to_its_end(&mut supervisor, &launch, file, output.as_ref());

        let Supervisor { tree, mut watch, footprint_meter, .. } = supervisor;
        let busy = tree.stop()?;
        if copy == 0 {
            watch.await_memory()?;
        }
        let mismatch = output.map(Output::finish).transpose()?.flatten();
        let evidence = gather(file, &watch, end?)?;
        Ok(Evidence {
            mismatch,
            footprint: footprint_meter
                .map(|footprint_meter| footprint_meter.finish(busy, evidence.wall)),
            problem: watch.problem.or_else(|| self.stray_gpu(&evidence.usages, setup)),
            ..evidence
        })
    }

    /// Waits for the command to exit or, for a server, until it is ready and its load has run.
    fn run_to_its_end(
        &self,
        supervisor: &mut Supervisor,
        launch: &Launch,
        file: &LedgerFile,
        output: Option<&Output>,
    ) -> Result<End> {
        let mut startup = None;
        let mut ending = match &self.program.server {
            None => supervisor.until_exit()?,
            Some(server) => {
                match supervisor.until_ready(server.ready_url.with(&launch.values).text())? {
                    Some(ending) => ending,
                    None => {
                        supervisor.take_last_reading()?;
                        let (ending, wall) = (Ending::Served(0), supervisor.started.elapsed());
                        let end = End { ending, wall, left_running: false, startup: None };
                        let mismatch = output.and_then(Output::mismatch_so_far);
                        startup = Some(Box::new(Evidence {
                            mismatch,
                            ..gather(file, &supervisor.watch, end)?
                        }));
                        match server
                            .load
                            .as_ref()
                            .map(|script| launch.start_load(script))
                            .transpose()?
                        {
                            Some(mut load) => supervisor
                                .until_served(&mut load)
                                .and_then(|ending| load.stop().map(|_| ending))?,
                            None => ending,
                        }
                    }
                }
            }
        };
        let wall = supervisor.started.elapsed();
        let left_running = matches!(ending, Ending::Exited(_)) && supervisor.has_stragglers()?;
        supervisor.take_last_reading()?;
        if matches!(ending, Ending::Served(_)) {
            supervisor.watch.record_held_at_exit();
        }
        let is_slow = supervisor.trial.too_slow_after.is_some_and(|limit| wall > limit);
        if is_slow && matches!(ending, Ending::Exited(0) | Ending::Served(0)) {
            ending = Ending::TooSlow;
        }
        Ok(End { ending, wall, left_running, startup })
    }

    /// The error for a workload that used a GPU which the cap does not cover.
    fn stray_gpu(&self, usages: &[Usage], setup: &CapSetup) -> Option<Failure> {
        let is_covered = |index| {
            self.machine.card(index).is_some()
                && setup.exclusive_gpu.is_none_or(|only| only == index)
        };
        let stray =
            usages.iter().filter_map(|usage| usage.gpu_index).find(|&index| !is_covered(index))?;
        Some(Status::CapNotApplied.because(format!(
            "the workload used GPU {stray}, which this run does not cover. Choose the GPU with \
             --gpu, and do not set CUDA_VISIBLE_DEVICES inside the workload"
        )))
    }
}

/// Builds a trial's evidence from what its ledger says so far.
fn gather(
    file: &LedgerFile,
    watch: &Watch,
    End { ending, wall, left_running, startup }: End,
) -> Result<Evidence> {
    let (ledger, is_partial) = (&*file.ledger, !watch.unentered.is_empty());
    let on_gpus = (0..)
        .zip(&ledger.accounts)
        .filter_map(|(index, account)| Usage::of(account, index, ledger, is_partial));
    let usages: Vec<_> = on_gpus.chain(Usage::of_heap(&ledger.heap)).collect();
    Ok(Evidence {
        ending,
        wall,
        had_neighbour: usages
            .iter()
            .filter_map(|usage| usage.gpu_index)
            .any(|index| watch.shared_gpus.contains(&index)),
        usages,
        counts: Counts::of(ledger),
        startup,
        mismatch: None,
        footprint: None,
        libraries: file.libraries()?,
        is_partial,
        left_running,
        problem: None,
    })
}
