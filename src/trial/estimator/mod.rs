//! Runs a program once with no GPU, for an estimate.
//!
//! `package.rs` has the Python that stands in for the GPU, and `confinement.rs` keeps the program from
//! the user's files. This file starts the program with both, and reads the steps that it took.

mod confinement;
mod package;

use super::process::janitor::Janitor;
use super::process::{self, Launch, OutputCapture, Patterns, Program, Scratch, Tree};
use crate::io::exit::Status;
use crate::recording::steps::ProcessSteps;
use crate::scenario::{Estimating, Values};
use crate::system::interrupt;
use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use serde_json::json;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The time limit of a run with no `--timeout`.
const USUAL_TIMEOUT: Duration = Duration::from_secs(3600);

/// One run with no GPU that is about to start.
pub struct EstimatorTrial<'a> {
    pub program: &'a Program,
    pub estimating: &'a Estimating,
    /// Whether the program is minvram's own model runner, which writes nothing.
    pub is_a_model: bool,
    /// Values for the placeholders that its case has left unfilled.
    pub values: Values,
    pub timeout: Option<Duration>,
}

/// What a run with no GPU did.
pub struct EstimatorRun {
    /// How it failed, in words that complete "the workload ...". `None` if it exited 0.
    pub fault: Option<String>,
    pub wall: Duration,
    /// The steps of each of its Python processes.
    pub processes: Result<Vec<ProcessSteps>>,
}

impl EstimatorTrial<'_> {
    /// Runs it, with its output going to `log`.
    pub fn run(&self, log: File) -> Result<EstimatorRun> {
        let mut scratch = Scratch::new(self.program, Arc::new(Janitor::start()?))?;
        scratch.values.extend(self.values.clone());
        let own = scratch.folder.path().join(".minvram");
        let (output, pipe) = OutputCapture::keep_in(log, &Patterns::default())?;
        let started = Instant::now();
        // Landlock holds for a thread and its children, so minvram's other threads can still write.
        let start = || self.start(scratch, &own, pipe);
        let thread = std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, start).map(|thread| thread.join())
        });
        let (launch, mut tree) = thread?.map_err(|_| anyhow!("the estimate could not start"))??;
        let fault = process::wait_for(
            &mut tree,
            self.timeout.unwrap_or(USUAL_TIMEOUT),
            Some(self.program),
        )?;
        let wall = started.elapsed();
        tree.stop()?;
        output.finish()?;
        interrupt::check()?;
        let processes = self.read_steps(&own.join("steps"));
        drop(launch);
        Ok(EstimatorRun { fault, wall, processes })
    }

    /// Confines this thread, and starts the program from it. `own` is the estimator's part of `scratch`.
    fn start(
        &self,
        scratch: Scratch,
        own: &Path,
        pipe: std::io::PipeWriter,
    ) -> Result<(Launch<'_>, Tree)> {
        let start = self.program.starting_folder();
        let caches = confinement::download_caches(self.program, &scratch.values, &start);
        let variables = self.variables(own, &caches, &scratch)?;
        let mut words = self.program.words(&scratch.values);
        if self.is_a_model {
            words[1] = copy_the_runner(words[1].as_ref(), own)?;
        }
        let writable = [caches, vec![scratch.folder.path().to_owned()]].concat();
        let is_confined = confinement::confine_this_thread(&writable)
            .context("cannot confine the program's writes")?;
        if !(is_confined || self.is_a_model || self.estimating.allows_writes) {
            bail!(Status::Error.because(
                "this kernel has no Landlock (Linux 5.13 or later), so nothing would keep the program \
                 from writing its made-up results over your files. To run it all the same, add \
                 --allow-writes"
            ));
        }
        let scratch = process::prepare(self.program, scratch, self.timeout)?;
        let launch = Launch::new(self.program, scratch, None, Some(pipe));
        let tree = launch.start(&words, variables)?;
        Ok((launch, tree))
    }

    /// Fills the estimator's `own` folder, and returns the variables that put it into every Python.
    fn variables(
        &self,
        own: &Path,
        caches: &[PathBuf],
        scratch: &Scratch,
    ) -> Result<Vec<(&'static str, OsString)>> {
        let [python, steps, overlay, temporary] =
            ["python", "steps", "files", "tmp"].map(|it| own.join(it));
        [&steps, &temporary]
            .into_iter()
            .try_for_each(fs::create_dir_all)
            .and_then(|()| package::unpack(&python))
            .with_context(|| format!("cannot write to {}", own.display()))?;
        let card = &self.estimating.card;
        let chip = card.chip.context("the card's processor is not known")?;
        // `python/estimator/minvram_estimator/settings.py` reads these.
        let settings = json!({
            "steps": steps.to_string_lossy(),
            "overlay": overlay.to_string_lossy(),
            "scratch": scratch.folder.path().to_string_lossy(),
            "caches": caches.iter().map(|it| it.to_string_lossy()).collect_vec(),
            "name": card.name,
            "total_mib": card.usable,
            "context_mib": self.estimating.context(),
            "capability": chip.capability,
            "sms": chip.sms,
        });
        let mut search_path = python.into_os_string();
        if let Some(users) =
            self.program.variable("PYTHONPATH", &scratch.values).filter(|it| !it.is_empty())
        {
            search_path.push(":");
            search_path.push(users);
        }
        Ok(vec![
            ("MINVRAM_ESTIMATE", settings.to_string().into()),
            ("PYTHONPATH", search_path),
            ("TORCHDYNAMO_DISABLE", "1".into()),
            // transformers' threads load weights in an order of their own, and an estimate must be steady.
            ("HF_DEACTIVATE_ASYNC_LOAD", "1".into()),
            // A data set that is mapped with made-up values must not end up in the user's cache.
            ("HF_DATASETS_CACHE", temporary.join("datasets").into()),
            ("HF_MODULES_CACHE", temporary.join("modules").into()),
            ("TMPDIR", temporary.into()),
        ])
    }

    fn read_steps(&self, folder: &Path) -> Result<Vec<ProcessSteps>> {
        let read = |entry: std::io::Result<fs::DirEntry>| {
            ProcessSteps::read(
                BufReader::new(File::open(entry?.path())?),
                self.estimating.context(),
            )
        };
        fs::read_dir(folder)?.map(read).collect()
    }
}

/// Copies the model runner's `archive` into `own`, since a confined process cannot open a file in
/// minvram's memory. Its new path also starts with /proc, which marks its frames as minvram's.
fn copy_the_runner(archive: &Path, own: &Path) -> Result<OsString> {
    let copy = own.join("runner.zip");
    fs::write(&copy, fs::read(archive)?)?;
    let mut path = OsString::from("/proc/self/root");
    path.push(copy);
    Ok(path)
}
