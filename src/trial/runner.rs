//! Runs one trial from start to end, and gathers its evidence.

use super::evidence::{Ending, Evidence};
use super::monitor::{Counts, FootprintMeter, LedgerFile, Usage, Watch, ensure_url_is_free};
use super::process::janitor::Janitor;
use super::process::{
    self, Figures, Found, Launch, Output, Patterns, PreloadedLibrary, Program, Scratch,
};
use super::shared::Meeting;
use super::supervisor::{OnSample, Supervisor};
use crate::cap::{CapMethod, CapSetup};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::ledger;
use crate::recording::{Detail, Loss, Namer, Recorded, SharedLog};
use crate::scenario::{Options, Server, Values};
use crate::system::gpu::Machine;
use crate::system::interrupt;
use anyhow::Result;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// How long queued jobs may take with no `--timeout`. A server that is never quiet would otherwise
/// hold its control up for an hour.
const LONGEST_QUEUE: Duration = Duration::from_secs(120);

/// Runs trials of one program on this machine.
pub struct Runner<'a> {
    pub(super) machine: &'a Machine,
    program: &'a Program,
    library: PreloadedLibrary,
    janitor: Arc<Janitor>,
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
    /// How long a server's GPU must be quiet after its load.
    pub settle: Duration,
    /// How long after its load a server's GPU may stay busy, apart from the timeout.
    pub longest_queue: Option<Duration>,
    /// Another thread sets it to stop the trial.
    pub is_unwanted: Option<&'a AtomicBool>,
    /// Other trials run at the same time, so this one takes readings less often.
    pub is_concurrent: bool,
    /// Also measure what it takes of the host: cores, memory and ports.
    pub wants_footprint: bool,
    /// Where to keep a recording of its memory, if one is wanted.
    pub recording: Option<(PathBuf, Detail)>,
    /// Values for the placeholders that its case has left unfilled.
    pub values: Values,
    /// Where it waits for the other programs that share its cap.
    pub meeting: Option<&'a Meeting>,
}

impl Trial<'_> {
    /// A trial as a case's `options` ask for it. `find`, `check` and `run` all start from this.
    pub fn of(options: &Options) -> Self {
        Self {
            timeout: options.timeout,
            patterns: Patterns {
                expect: options.expect.clone(),
                reject: options.reject.clone(),
                measures: options.measure.clone(),
            },
            settle: options.settle,
            longest_queue: options.timeout.is_none().then_some(LONGEST_QUEUE),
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
    had_idle_load: bool,
}

impl<'a> Runner<'a> {
    /// Makes a runner, and starts to catch signals, so that an interrupt stops a trial cleanly.
    pub fn new(machine: &'a Machine, program: &'a Program) -> Result<Self> {
        interrupt::catch()?;
        let (library, janitor) = (PreloadedLibrary::new()?, Arc::new(Janitor::start()?));
        Ok(Self { machine, program, library, janitor })
    }

    pub(super) fn is_a_server(&self) -> bool {
        self.program.server.is_some()
    }

    /// Runs one trial by itself: imposes `cap`, runs the program, and confirms that the cap held.
    pub fn run(
        &self,
        method: &mut dyn CapMethod,
        cap: Option<Mib>,
        trial: Trial,
    ) -> Result<Evidence> {
        interrupt::check()?;
        let scratch = self.prepare(&trial)?;
        let mut evidence = self.run_under(&method.impose(cap)?, scratch, trial, &mut |_| Ok(()))?;
        evidence.confirm_cap(method)?;
        Ok(evidence)
    }

    /// Makes a trial's folder and port, and runs `--prepare`. Call it before the cap is imposed.
    pub fn prepare(&self, trial: &Trial) -> Result<Scratch> {
        let mut scratch = Scratch::new(self.program, Arc::clone(&self.janitor))?;
        scratch.values.extend(trial.values.clone());
        process::prepare(self.program, scratch, trial.timeout)
    }

    /// Runs one trial under a cap that the caller has imposed. Returns once the trial's processes
    /// are gone and their memory is back.
    pub fn run_under(
        &self,
        setup: &CapSetup,
        scratch: Scratch,
        trial: Trial,
        on_sample: OnSample,
    ) -> Result<Evidence> {
        let file = LedgerFile::new(setup, &self.machine.cards)?;
        self.run_in(&file, 0, setup, scratch, trial, on_sample)
    }

    /// Runs one trial that counts in the ledger `file`. With a nonzero `copy` it shares that ledger
    /// with other copies, and the caller must wait for the memory to come back.
    pub(super) fn run_in(
        &self,
        file: &LedgerFile,
        copy: u64,
        setup: &CapSetup,
        scratch: Scratch,
        mut trial: Trial,
        on_sample: OnSample,
    ) -> Result<Evidence> {
        let (output, pipe) =
            trial.log.take().map(|log| Output::keep_in(log, &trial.patterns)).transpose()?.unzip();
        let launch = Launch::new(self.program, scratch, setup.framework_limit, pipe);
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
            // vLLM up to 0.22 cannot read a UUID there. In this order, CUDA's indexes are NVML's.
            additions.push(("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()));
            additions
                .push(("CUDA_VISIBLE_DEVICES", self.machine.cards[0].index.to_string().into()));
        }
        let (recording, detail) = trial.recording.take().unzip();
        // Programs that share a cap fail at any refusal, so its stack is of no use.
        let log = (copy == 0).then(|| SharedLog::new(&file.ledger, detail)).flatten();
        let folder = self.starting_folder();
        let stacks = log.as_ref().map(|log| &log.stacks);
        let loss_so_far = || Loss::of(&Namer::default().refused(&file.ledger, stacks, &folder));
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
            quiet_since: None,
        };
        let end = self.run_to_its_end(&mut supervisor, &launch, file, output.as_ref(), loss_so_far);

        let Supervisor { tree, mut watch, footprint_meter, .. } = supervisor;
        let busy = tree.stop()?;
        if copy == 0 {
            watch.await_memory()?;
        }
        let Found { mismatch, figures } =
            output.map(Output::finish).transpose()?.unwrap_or_default();
        let evidence = gather(file, &watch, end?);
        // A process that the library is not in holds memory that no event tells of.
        let recording = recording.filter(|_| evidence.has_succeeded() && !evidence.is_partial);
        let recorded =
            log.as_ref().zip(recording).map(|(log, path)| log.save(&path, &file.ledger, &folder));
        Ok(Evidence {
            loss: evidence.has_succeeded().then(loss_so_far).flatten(),
            recorded: recorded.transpose()?.unwrap_or_default(),
            mismatch,
            figures,
            footprint: footprint_meter
                .map(|footprint_meter| footprint_meter.finish(busy, evidence.wall)),
            problem: (watch.problem.or_else(|| self.stray_gpu(&evidence.usages, setup)))
                .or_else(|| launch.hidden_setting(&file.ledger.pytorch_settings.text())),
            ..evidence
        })
    }

    /// The whole path of the folder that the command starts in.
    fn starting_folder(&self) -> String {
        let folder = Path::new(".").join(self.program.folder.clone().unwrap_or_default());
        folder.canonicalize().unwrap_or_default().to_string_lossy().into()
    }

    /// Waits for the command to exit or, for a server, until it is ready and its load has run.
    fn run_to_its_end(
        &self,
        supervisor: &mut Supervisor,
        launch: &Launch,
        file: &LedgerFile,
        output: Option<&Output>,
        loss_so_far: impl Fn() -> Option<Loss>,
    ) -> Result<End> {
        let (mut startup, mut had_idle_load) = (None, false);
        let mut ending = match &self.program.server {
            None => supervisor.until_exit()?,
            Some(Server { ready_url, load }) => {
                match supervisor.until_ready(ready_url.with(&launch.values).text())? {
                    Some(ending) => ending,
                    None => {
                        let ready = gather_startup(supervisor, file, output)?;
                        startup = Some(Box::new(Evidence { loss: loss_so_far(), ..ready }));
                        let cut_short = supervisor.meet(|meeting| &meeting.starting)?;
                        let work = file.ledger.work(supervisor.watch.copy);
                        let before = work.activity();
                        let ending = match (cut_short, load) {
                            (Some(ending), _) => ending,
                            (_, Some(script)) => supervisor.serve(launch.start_script(script)?)?,
                            (_, None) => supervisor.stay_for_the_others()?,
                        };
                        had_idle_load = load.is_some() && work.activity() == before;
                        ending
                    }
                }
            }
        };
        let wall = supervisor.quiet_since.unwrap_or_else(Instant::now) - supervisor.started;
        let left_running = matches!(ending, Ending::Exited(_)) && supervisor.has_stragglers()?;
        supervisor.take_last_reading()?;
        if matches!(ending, Ending::Served(_)) {
            supervisor.watch.record_held_at_exit();
        }
        let is_slow = supervisor.trial.too_slow_after.is_some_and(|limit| wall > limit);
        if is_slow && matches!(ending, Ending::Exited(0) | Ending::Served(0)) {
            ending = Ending::TooSlow;
        }
        Ok(End { ending, wall, left_running, startup, had_idle_load })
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

/// Builds a server's evidence at the moment that it is ready.
fn gather_startup(
    supervisor: &mut Supervisor,
    file: &LedgerFile,
    output: Option<&Output>,
) -> Result<Evidence> {
    supervisor.take_last_reading()?;
    let (ending, wall) = (Ending::Served(0), supervisor.started.elapsed());
    let end = End { ending, wall, left_running: false, startup: None, had_idle_load: false };
    let mismatch = output.and_then(Output::mismatch_so_far);
    Ok(Evidence { mismatch, ..gather(file, &supervisor.watch, end) })
}

/// Builds a trial's evidence from what its ledger says so far.
fn gather(
    file: &LedgerFile,
    watch: &Watch,
    End { ending, wall, left_running, startup, had_idle_load }: End,
) -> Evidence {
    let (ledger, is_partial) = (&*file.ledger, !watch.unentered.is_empty());
    let on_gpus = (0..)
        .zip(&ledger.accounts)
        .filter_map(|(index, account)| Usage::of(account, index, ledger, watch.copy, is_partial));
    let usages: Vec<_> = on_gpus.chain(Usage::of_heap(&ledger.heap)).collect();
    Evidence {
        ending,
        wall,
        had_neighbour: usages
            .iter()
            .filter_map(|usage| usage.gpu_index)
            .any(|index| watch.shared_gpus.contains(&index)),
        usages,
        counts: Counts::of(ledger, watch.copy),
        loss: None,
        startup,
        mismatch: None,
        figures: Figures::default(),
        had_idle_load: had_idle_load && !is_partial,
        frameworks: ledger.frameworks.get(),
        footprint: None,
        libraries: ledger.libraries.text().lines().map(str::to_owned).collect(),
        is_partial,
        left_running,
        recorded: Recorded::Nothing,
        problem: None,
    }
}
