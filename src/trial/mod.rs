//! Runs one trial: starts a process tree under a cap, watches it, stops it and judges it.

mod evidence;
mod judge;
pub mod keeper;
mod procfs;
mod program;
mod shared;
mod tree;
mod watch;

pub use evidence::{Counts, Ending, Evidence, Usage};
pub use judge::{Outcome, judge, no_gpu_use};
pub use program::Program;
pub use tree::OWN_BINARY;
pub use watch::Sample;

use crate::cap::{CapMethod, Terms};
use crate::exit::{Failure, Status};
use crate::gpu::Machine;
use crate::size::Mib;
use crate::{interrupt, ledger};
use anyhow::{Result, bail};
use shared::{LedgerFile, PreloadedLibrary};
use std::fs::File;
use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tree::{News, Tree};
use watch::Watch;

const POLL: Duration = Duration::from_millis(20);
/// Helper processes often outlive their command by a moment. They get this long to exit.
const STRAGGLERS: Duration = Duration::from_secs(1);
/// How often the last reading is tried while the workload keeps the ledger locked.
const LAST_LOOKS: u32 = 50;

pub struct Runner<'a> {
    machine: &'a Machine,
    program: &'a Program,
    library: PreloadedLibrary,
}

pub struct Trial<'a> {
    pub cap: Option<Mib>,
    pub timeout: Option<Duration>,
    /// Where the workload's output goes. Without one, it shares minvram's streams.
    pub log: Option<File>,
    pub on_sample: &'a mut dyn FnMut(Sample) -> Result<()>,
}

struct End {
    ending: Ending,
    wall: Duration,
    left_running: bool,
}

impl<'a> Runner<'a> {
    pub fn new(machine: &'a Machine, program: &'a Program) -> Result<Self> {
        interrupt::catch()?;
        Ok(Self { machine, program, library: PreloadedLibrary::new()? })
    }

    /// Returns once the trial's processes are gone and their memory is back.
    pub fn run(&self, method: &mut dyn CapMethod, mut trial: Trial) -> Result<Evidence> {
        interrupt::check()?;
        let terms = method.impose(trial.cap)?;
        let file = LedgerFile::new(terms)?;
        let started = Instant::now();
        let mut tree =
            Tree::start(&self.program.command, |command| self.configure(command, &file, trial.log.take()))?;
        let mut watch = Watch::new(self.machine, &file, terms, tree.root());
        let end = self.supervise(&mut tree, &mut watch, &mut trial, started);
        tree.stop()?;
        watch.await_memory()?;
        let End { ending, wall, left_running } = end?;

        let is_partial = !watch.unentered.is_empty();
        let accounts = (0..).zip(&file.ledger.accounts);
        let on_gpus = accounts.filter_map(|(index, account)| Usage::of(account, index, is_partial));
        let usages: Vec<_> = on_gpus.chain(Usage::of_heap(&file.ledger.heap)).collect();
        let mut problem = watch.problem.or_else(|| self.stray_gpu(&usages, terms));
        if problem.is_none()
            && let Err(error) = method.confirm()
        {
            problem = Some(error.downcast()?);
        }
        let counts = Counts::of(&file.ledger);
        Ok(Evidence {
            ending,
            wall,
            usages,
            counts,
            libraries: file.libraries()?,
            is_partial,
            left_running,
            problem,
        })
    }

    fn configure(&self, command: &mut Command, file: &LedgerFile, log: Option<File>) -> Result<()> {
        command.envs(self.program.environment.iter().cloned());
        command.env("LD_PRELOAD", self.library.ld_preload(self.program.variable("LD_PRELOAD")));
        command.env(ledger::PATH_VARIABLE, file.path());
        if let Some(folder) = &self.program.folder {
            command.current_dir(folder).env("PWD", folder);
        }
        if self.machine.is_pinned {
            command.env("CUDA_VISIBLE_DEVICES", &self.machine.cards[0].uuid);
        }
        // Outside the terminal's process group, reading from it would stop the workload.
        if log.is_some() || std::io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        if let Some(log) = log {
            command.stdout(log.try_clone()?).stderr(log);
        }
        Ok(())
    }

    fn supervise(
        &self,
        tree: &mut Tree,
        watch: &mut Watch,
        trial: &mut Trial,
        started: Instant,
    ) -> Result<End> {
        let mut look = |watch: &mut Watch| -> Result<bool> {
            let samples = watch.look(started.elapsed())?;
            let was_read = samples.is_some();
            samples.into_iter().flatten().try_for_each(&mut *trial.on_sample)?;
            Ok(was_read)
        };
        let ending = loop {
            match tree.wait(POLL)? {
                News::NotStarted(error) => return Err(self.program.cannot_start(&error).into()),
                News::NeedsTerminal => bail!(Status::WorkloadFailed.because(
                    "the workload wants the terminal, perhaps to ask for a password, and a trial has none"
                )),
                News::Exited(status) => break Ending::Exited(status),
                News::Running => look(watch)?,
            };
            if watch.problem.is_some() || interrupt::check().is_err() {
                break Ending::Stopped;
            }
            if trial.timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
                break Ending::TimedOut;
            }
        };
        let wall = started.elapsed();
        let mut left_running = false;
        while matches!(ending, Ending::Exited(_)) && !left_running && !tree.is_gone(POLL)? {
            look(watch)?;
            left_running = started.elapsed() > wall + STRAGGLERS;
        }
        // Processes that are about to be killed cannot take a last reading of their own.
        for _ in 0..LAST_LOOKS {
            if look(watch)? {
                break;
            }
            std::thread::sleep(POLL);
        }
        Ok(End { ending, wall, left_running })
    }

    fn stray_gpu(&self, usages: &[Usage], terms: Terms) -> Option<Failure> {
        let is_covered = |index| {
            self.machine.card(index).is_some() && terms.exclusive_gpu.is_none_or(|only| only == index)
        };
        let stray = usages.iter().filter_map(|usage| usage.gpu_index).find(|&index| !is_covered(index))?;
        Some(Status::CapNotApplied.because(format!(
            "the workload used GPU {stray}, which this run does not cover. Choose the GPU with --gpu, and do not \
             set CUDA_VISIBLE_DEVICES inside the workload"
        )))
    }
}
