//! Runs one trial: starts a process tree under a cap, watches it, stops it and judges it.

mod evidence;
mod footprint;
mod judge;
pub mod keeper;
mod output;
mod procfs;
mod program;
mod scratch;
mod shared;
mod tree;
mod watch;

pub use evidence::{Counts, Ending, Evidence, Levels, Usage};
pub use footprint::Footprint;
pub use judge::{Outcome, card_ran_out, judge, no_gpu_use};
pub use program::Program;
pub use tree::OWN_BINARY;
pub use watch::Sample;

use crate::cap::{CapMethod, Terms};
use crate::exit::{Failure, Status};
use crate::gpu::Machine;
use crate::size::Mib;
use crate::{interrupt, ledger};
use anyhow::{Result, bail};
use footprint::Survey;
use output::Output;
use scratch::Scratch;
use shared::{LedgerFile, PreloadedLibrary};
use std::fs::File;
use std::io::{IsTerminal, PipeWriter};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tree::{News, Tree};
use watch::Watch;

const POLL: Duration = Duration::from_millis(20);
/// Readings contend for the driver's lock. Making a context still takes longer than this.
const POLL_IN_A_CROWD: Duration = Duration::from_millis(100);
/// Helper processes often outlive their command by a moment. They get this long to exit.
const STRAGGLERS: Duration = Duration::from_secs(1);
/// How often the last reading is tried while the workload keeps the ledger locked.
const LAST_LOOKS: u32 = 50;

pub struct Runner<'a> {
    machine: &'a Machine,
    program: &'a Program,
    library: PreloadedLibrary,
}

#[derive(Default)]
pub struct Trial<'a> {
    pub timeout: Option<Duration>,
    /// Where the workload's output goes. Without one, it shares minvram's streams.
    pub log: Option<File>,
    pub on_sample: Option<&'a mut dyn FnMut(Sample) -> Result<()>>,
    /// Another thread sets it to stop the trial.
    pub is_unwanted: Option<&'a AtomicBool>,
    pub is_in_a_crowd: bool,
    pub wants_footprint: bool,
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

    /// One trial by itself.
    pub fn run(&self, method: &mut dyn CapMethod, cap: Option<Mib>, trial: Trial) -> Result<Evidence> {
        interrupt::check()?;
        let mut evidence = self.run_under(method.impose(cap)?, trial)?;
        evidence.confirm_cap(method)?;
        Ok(evidence)
    }

    /// Returns once the trial's processes are gone and their memory is back.
    pub fn run_under(&self, terms: Terms, mut trial: Trial) -> Result<Evidence> {
        let file = LedgerFile::new(terms)?;
        let scratch = Scratch::new(self.program)?;
        let (output, pipe) = trial.log.take().map(Output::keep_in).transpose()?.unzip();
        let words: Vec<_> = self.program.command.iter().map(|word| word.fill(&scratch.values)).collect();
        let started = Instant::now();
        let mut tree = Tree::start(&words, |command| self.configure(command, &file, &scratch, pipe))?;
        let mut watch = Watch::new(self.machine, &file, terms, tree.root());
        let mut survey = trial.wants_footprint.then(|| Survey::new(tree.root(), scratch.port));
        let end = self.supervise(&mut tree, &mut watch, survey.as_mut(), &mut trial, started);
        let busy = tree.stop()?;
        watch.await_memory()?;
        output.map(Output::finish).transpose()?;
        let End { ending, wall, left_running } = end?;

        let is_partial = !watch.unentered.is_empty();
        let accounts = (0..).zip(&file.ledger.accounts);
        let on_gpus = accounts.filter_map(|(index, account)| Usage::of(account, index, is_partial));
        let usages: Vec<_> = on_gpus.chain(Usage::of_heap(&file.ledger.heap)).collect();
        let problem = watch.problem.or_else(|| self.stray_gpu(&usages, terms));
        Ok(Evidence {
            ending,
            wall,
            usages,
            counts: Counts::of(&file.ledger),
            levels: Levels::of(&file.ledger),
            footprint: survey.map(|survey| survey.finish(busy, wall)),
            libraries: file.libraries()?,
            is_partial,
            left_running,
            problem,
        })
    }

    fn configure(
        &self,
        command: &mut Command,
        file: &LedgerFile,
        scratch: &Scratch,
        log: Option<PipeWriter>,
    ) -> Result<()> {
        command.envs(scratch.variables());
        command
            .envs(self.program.environment.iter().map(|(name, value)| (name, value.fill(&scratch.values))));
        command
            .env("LD_PRELOAD", self.library.ld_preload(self.program.variable("LD_PRELOAD", &scratch.values)));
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
        mut survey: Option<&mut Survey>,
        trial: &mut Trial,
        started: Instant,
    ) -> Result<End> {
        let mut look = |watch: &mut Watch| -> Result<bool> {
            let samples = watch.look(started.elapsed())?;
            let was_read = samples.is_some();
            if let Some(on_sample) = &mut trial.on_sample {
                samples.into_iter().flatten().try_for_each(on_sample)?;
            }
            Ok(was_read)
        };
        let ending = loop {
            match tree.wait(if trial.is_in_a_crowd { POLL_IN_A_CROWD } else { POLL })? {
                News::NotStarted(error) => return Err(self.program.cannot_start(&error).into()),
                News::NeedsTerminal => bail!(Status::WorkloadFailed.because(
                    "the workload wants the terminal, perhaps to ask for a password, and a trial has none"
                )),
                News::Exited(status) => break Ending::Exited(status),
                News::Running => look(watch)?,
            };
            if let Some(survey) = &mut survey {
                survey.look();
            }
            let is_unwanted = trial.is_unwanted.is_some_and(|flag| flag.load(Relaxed));
            if watch.problem.is_some() || interrupt::check().is_err() || is_unwanted {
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
