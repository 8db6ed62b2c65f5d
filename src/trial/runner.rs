//! Runs one trial from start to end, and gathers its evidence.

use super::evidence::{Ending, Evidence};
use super::instructions::Trial;
use super::monitor::{
    Counts, FootprintMeter, LedgerFile, Stop, Usage, Watch, WorkClock, ensure_url_is_free,
};
use super::process::janitor::Janitor;
use super::process::{
    self, Figures, Launch, OutputCapture, PatternResults, PreloadedLibrary, Program, Scratch,
};
use super::supervisor::{OnSample, Supervisor};
use crate::cap::{CapMethod, CapSetup};
use crate::io::exit::{Failure, Status};
use crate::io::message::END_OF_THE_LOAD;
use crate::io::size::Mib;
use crate::ledger;
use crate::recording::{Loss, Namer, Recorded, Refusal, SharedLog};
use crate::scenario::{Server, Values};
use crate::system::gpu::Machine;
use crate::system::interrupt;
use anyhow::Result;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Runs trials of one program on this machine.
pub struct Runner<'a> {
    pub(super) machine: &'a Machine,
    program: &'a Program,
    library: PreloadedLibrary,
    janitor: Arc<Janitor>,
}

/// The fields of [`Evidence`] that come from waiting for the tree, and not from the ledger.
struct TreeEnd {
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

    /// Runs one trial that counts in the ledger `file`. Where several programs share that ledger,
    /// `copy` is this one's number from 1, and the caller must wait for the memory to come back.
    /// Otherwise it is 0.
    pub(super) fn run_in(
        &self,
        file: &LedgerFile,
        copy: u64,
        setup: &CapSetup,
        scratch: Scratch,
        mut trial: Trial,
        on_sample: OnSample,
    ) -> Result<Evidence> {
        let capture = trial.log.take().map(|log| OutputCapture::keep_in(log, &trial.patterns));
        let (output, pipe) = capture.transpose()?.unzip();
        let launch = Launch::new(self.program, scratch, setup.framework_limit, pipe);
        if let Some(server) = &self.program.server {
            ensure_url_is_free(&server.ready_url.with(&launch.values).text())?;
        }
        let additions = self.own_variables(file, copy, &launch.values);
        let (recording, detail) = trial.recording.take().unzip();
        // Programs that share a cap fail at any refusal, so they need no log of who was refused.
        let log = if copy == 0 { SharedLog::new(&file.ledger, detail) } else { None };
        let cells = self.program.cells(&launch.values);
        let folder = self.program.starting_folder().to_string_lossy().into_owned();
        let stacks = log.as_ref().map(|log| &log.stacks);
        let refused_so_far = || Namer::with(cells.clone()).refused(&file.ledger, stacks, &folder);
        let loss_so_far = || Loss::of(&refused_so_far());
        let mut watch = Watch::new(self.machine, file, setup);
        let (clock, started) = (WorkClock::new(&file.ledger, trial.stop), Instant::now());
        let tree = launch.start_workload(additions)?;
        (watch.root, watch.copy) = (tree.root(), copy);
        let footprint_meter =
            trial.wants_footprint.then(|| FootprintMeter::new(tree.root(), launch.scratch.port));
        let mut supervisor = Supervisor {
            program: self.program,
            tree,
            watch,
            clock,
            footprint_meter,
            trial,
            on_sample,
            started,
            exit: None,
            quiet_since: None,
        };
        let end = self.run_to_its_end(&mut supervisor, &launch, file, output.as_ref(), loss_so_far);

        let Supervisor { tree, mut watch, clock, footprint_meter, trial, .. } = supervisor;
        let busy = tree.stop()?;
        if copy == 0 {
            watch.await_memory()?;
        }
        let PatternResults { mismatch, figures } =
            output.map(OutputCapture::finish).transpose()?.unwrap_or_default();
        let mut evidence = gather(file, &watch, end?);
        if self.program.vllm.is_some() {
            evidence.counts = evidence.counts.of_a_pinned_server();
        }
        // A process without the preloaded library holds memory that no event tells of, which would
        // make a recording wrong.
        let to_save = log.as_ref().zip(recording).filter(|_| !evidence.is_partial);
        let has_succeeded = evidence.has_succeeded();
        let is_unfinished = trial.keeps_an_unfinished_run
            && (matches!(evidence.ending, Ending::TimedOut) || interrupt::check().is_err());
        let was_timed = evidence.was_cut_short() && matches!(trial.stop, Some(Stop::After(_)));
        let refused =
            if has_succeeded || to_save.is_some() { refused_so_far() } else { Vec::new() };
        let mut recorded = Recorded::Nothing;
        if let Some((log, path)) = to_save {
            if has_succeeded || is_unfinished {
                recorded = log.save(&path, &file.ledger, &folder, &cells)?;
            }
            // One that exits 0 after going without gets both files: the judge says which counts.
            let was_short = !refused.is_empty() || (!has_succeeded && evidence.counts.was_short());
            if was_short && trial.keeps_a_failure {
                let refusals = Refusal::first_and_last(&file.ledger, &refused);
                log.save_failure(
                    &path,
                    &file.ledger,
                    &folder,
                    &cells,
                    refusals,
                    !evidence.died_of_memory(),
                )?;
            }
        }
        Ok(Evidence {
            loss: Loss::of(&refused).filter(|_| has_succeeded),
            part: (was_timed || is_unfinished).then(|| clock.part()),
            recorded,
            mismatch,
            figures,
            footprint: footprint_meter
                .map(|footprint_meter| footprint_meter.finish(busy, evidence.wall)),
            problem: (watch.problem.or_else(|| self.stray_gpu(&evidence.usages, setup)))
                .or_else(|| launch.hidden_setting(&file.ledger.pytorch_settings.text())),
            ..evidence
        })
    }

    /// The environment variables that put the workload under minvram's library, and on the right
    /// GPU.
    fn own_variables(
        &self,
        file: &LedgerFile,
        copy: u64,
        values: &Values,
    ) -> Vec<(&'static str, OsString)> {
        let preload = self.library.ld_preload(self.program.variable("LD_PRELOAD", values));
        let mut variables =
            vec![("LD_PRELOAD", preload), (ledger::PATH_VARIABLE, file.path().into())];
        if copy > 0 {
            variables.push((ledger::COPY_VARIABLE, copy.to_string().into()));
        }
        if self.machine.is_pinned {
            // The GPU is named by its index, since vLLM up to 0.22 cannot read a UUID. With this
            // order, CUDA's indexes are NVML's.
            let index = self.machine.cards[0].index.to_string();
            variables.push(("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()));
            variables.push(("CUDA_VISIBLE_DEVICES", index.into()));
        }
        variables
    }

    /// Waits for the command to exit or, for a server, until it is ready and its load has run.
    fn run_to_its_end(
        &self,
        supervisor: &mut Supervisor,
        launch: &Launch,
        file: &LedgerFile,
        output: Option<&OutputCapture>,
        loss_so_far: impl Fn() -> Option<Loss>,
    ) -> Result<TreeEnd> {
        let (mut startup, mut had_idle_load) = (None, false);
        let mut ending = match &self.program.server {
            None => supervisor.until_exit()?,
            Some(server) => {
                match supervisor.until_ready(server.ready_url.with(&launch.values).text())? {
                    Some(ending) => ending,
                    None => {
                        let ready = gather_startup(supervisor, file, output)?;
                        startup = Some(Box::new(Evidence { loss: loss_so_far(), ..ready }));
                        let load = run_load(supervisor, server, launch, file)?;
                        had_idle_load = load.was_idle;
                        load.ending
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
        if is_slow && matches!(ending, Ending::Exited(0) | Ending::Served(0) | Ending::Reached) {
            ending = Ending::TooSlow;
        }
        Ok(TreeEnd { ending, wall, left_running, startup, had_idle_load })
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

/// How the load of a server went.
struct LoadResult {
    ending: Ending,
    /// Whether there was a load, and it made the server ask for, launch and copy nothing.
    was_idle: bool,
}

/// Runs the load of a `server` that is ready, once all servers that share its cap are ready too.
fn run_load(
    supervisor: &mut Supervisor,
    server: &Server,
    launch: &Launch,
    file: &LedgerFile,
) -> Result<LoadResult> {
    let cut_short = supervisor.meet(|meeting| &meeting.starting)?;
    let work = file.ledger.work(supervisor.watch.copy);
    let before = work.activity();
    let ending = match (cut_short, &server.load) {
        (Some(ending), _) => ending,
        (None, Some(script)) => supervisor.serve(launch.start_script(script)?)?,
        (None, None) => supervisor.stay_for_the_others()?,
    };
    if matches!(ending, Ending::Served(status) if status != 0) {
        launch.add_to_log(END_OF_THE_LOAD)?;
    }
    Ok(LoadResult { ending, was_idle: server.load.is_some() && work.activity() == before })
}

/// Builds a server's evidence at the moment that it is ready.
fn gather_startup(
    supervisor: &mut Supervisor,
    file: &LedgerFile,
    output: Option<&OutputCapture>,
) -> Result<Evidence> {
    supervisor.take_last_reading()?;
    let (ending, wall) = (Ending::Served(0), supervisor.started.elapsed());
    let end = TreeEnd { ending, wall, left_running: false, startup: None, had_idle_load: false };
    let mismatch = output.and_then(OutputCapture::mismatch_so_far);
    Ok(Evidence { mismatch, ..gather(file, &supervisor.watch, end) })
}

/// Builds a trial's evidence from what its ledger says so far.
fn gather(
    file: &LedgerFile,
    watch: &Watch,
    TreeEnd { ending, wall, left_running, startup, had_idle_load }: TreeEnd,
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
        part: None,
        mismatch: None,
        figures: Figures::default(),
        had_idle_load: had_idle_load && !is_partial,
        frameworks: ledger.frameworks.get(),
        footprint: None,
        libraries: ledger.libraries.text().lines().map(str::to_owned).collect(),
        is_partial,
        left_running,
        recorded: Recorded::Nothing,
        predicted: None,
        is_a_sample: false,
        problem: None,
    }
}
