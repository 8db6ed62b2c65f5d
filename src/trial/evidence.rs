//! What one trial showed.

use super::monitor::{Counts, Footprint, Part, Usage};
use super::process::{Figures, PatternMismatch};
use crate::cap::CapMethod;
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::recording::{Loss, Recorded};
use crate::search::Prediction;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

/// How a trial ended. Each number is a wait status.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Ending {
    /// The command exited, or a signal ended it.
    Exited(i32),
    /// The server got ready, and this is how its load ended.
    Served(i32),
    /// The server exited before it was ready, or failed under its load.
    ServerExited(i32),
    /// The command left a daemon as the server, and that was gone when the load ended.
    DaemonDied,
    /// It got as far as `--for` asks, and was stopped there.
    Reached,
    /// It reached its time limit.
    TimedOut,
    /// The server was not ready within the time limit.
    NeverReady,
    /// The server's GPU was still at work long after its load had ended.
    NeverQuiet,
    /// It took longer than `--max-slowdown` allows.
    TooSlow,
    /// minvram stopped it: on a signal, on a problem, or because its answer no longer mattered.
    Stopped,
}

/// All that was observed of one trial, before it is judged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub ending: Ending,
    /// The time that it took, less the wait for a server's GPU to stay quiet.
    pub wall: Duration,
    /// What it held on each GPU on which it made a context, or in host memory for a model on the
    /// CPU.
    pub usages: Vec<Usage>,
    pub counts: Counts,
    /// The requests that were refused and never granted. They are listed only for a run that exits
    /// 0.
    pub loss: Option<Loss>,
    /// A server's evidence at the moment that it was ready.
    pub startup: Option<Box<Evidence>>,
    /// The part of the job that it did, if it was stopped by the clock.
    pub part: Option<Part>,
    /// How its output failed `--expect` or `--reject`, if it did.
    pub mismatch: Option<PatternMismatch>,
    /// What its output gave for each `--measure`.
    pub figures: Figures,
    /// Whether it was a server whose load made it ask for, launch and copy nothing.
    pub had_idle_load: bool,
    /// The bits of the [`crate::ledger::Framework`]s that it loaded.
    pub frameworks: u64,
    /// What it took of the host. Measured only if the trial asked for that.
    pub footprint: Option<Footprint>,
    /// The file names of the CUDA libraries that it loaded.
    pub libraries: BTreeSet<String>,
    /// Whether some process ran without the preloaded library. Its peak is then only sampled, and
    /// its calls are unknown.
    pub is_partial: bool,
    /// Whether the command exited, but left a process running.
    pub left_running: bool,
    /// Whether something outside the tree held memory on a GPU that it used.
    pub had_neighbour: bool,
    /// What became of the recording of its memory, if one was wanted.
    pub recorded: Recorded,
    /// What the replay of that recording expects of the GPU that is being searched, once it is made.
    #[serde(skip)]
    pub predicted: Option<Prediction>,
    /// Whether it was run as a sample of a need that varies.
    pub is_a_sample: bool,
    /// Why the trial says nothing about its cap.
    #[serde(skip)]
    pub problem: Option<Failure>,
}

impl Evidence {
    /// Whether it failed with no work done after it ran short. Only then does its last refusal show
    /// what it needs: a program that works on may have been asking for something optional.
    pub fn died_of_memory(&self) -> bool {
        !self.has_succeeded() && (self.counts.overruns > 0 || self.counts.stopped_launching())
    }

    /// A number that stands for the sizes of its large tensors or, with none, of its blocks. A pool
    /// takes other blocks for the same work once it has been refused, so there is then no such number.
    pub fn sizes(&self) -> Option<u64> {
        match self.counts.distinct_tensor_bytes {
            _ if self.counts.is_pinned => None,
            0 => (self.counts.refusals() == 0).then_some(self.counts.distinct_bytes),
            tensors => Some(tensors),
        }
    }

    /// The most host memory that stood in for a GPU's. `None` if none did.
    pub fn host_mib(&self) -> Option<Mib> {
        self.usages
            .iter()
            .filter_map(|usage| Some(usage.stand_in?.on_host))
            .max()
            .filter(|&mib| mib > 0)
    }

    /// Asks `method`, once the trial is over, whether its cap held. If not, sets `problem`.
    pub fn confirm_cap(&mut self, method: &mut dyn CapMethod) -> anyhow::Result<()> {
        if self.problem.is_none()
            && let Err(error) = method.confirm()
        {
            self.problem = Some(error.downcast()?);
        }
        Ok(())
    }

    /// Puts `gpu`'s usage first, if there is one.
    pub fn focus_on(&mut self, gpu: Option<u32>) {
        self.usages.sort_by_key(|usage| usage.gpu_index != gpu);
        if let Some(startup) = &mut self.startup {
            startup.focus_on(gpu);
        }
    }

    /// Its usage of `gpu`, or of host memory for `None`.
    pub fn usage_on(&self, gpu: Option<u32>) -> Option<&Usage> {
        self.usages.iter().find(|usage| usage.gpu_index == gpu)
    }

    /// What it held on its fullest GPU. All zero if it used none.
    pub fn fullest(&self) -> Usage {
        self.usages.iter().copied().max_by_key(|usage| usage.peak).unwrap_or_default()
    }

    /// Whether the command, or a server's load, exited 0, or got as far as `--for` asks.
    pub fn has_succeeded(&self) -> bool {
        matches!(self.ending, Ending::Exited(0) | Ending::Served(0) | Ending::Reached)
    }

    /// Whether `--for` stopped it, so that it did only the start of the job.
    pub fn was_cut_short(&self) -> bool {
        matches!(self.ending, Ending::Reached)
    }

    /// The exit code as a shell shows it: 128+N for signal N. `None` if the ending has no status.
    pub fn exit_code(&self) -> Option<i32> {
        let (Ending::Exited(status) | Ending::Served(status) | Ending::ServerExited(status)) =
            self.ending
        else {
            return None;
        };
        let status = ExitStatus::from_raw(status);
        status.code().or(status.signal().map(|signal| 128 + signal))
    }

    /// What took it past its cap, if it overran, in words that complete "it ...".
    pub fn overrun(&self) -> Option<String> {
        let peak = self.fullest().peak;
        (self.counts.overruns > 0)
            .then(|| format!("overran: contexts, kernels or graphs took it to {peak} MiB"))
    }

    /// The ending in words that complete "the workload ...".
    pub fn how_it_ended(&self) -> String {
        let exit = |status| match ExitStatus::from_raw(status).signal() {
            Some(signal) => format!("was ended by signal {signal}"),
            None => format!("exited with code {}", self.exit_code().unwrap_or_default()),
        };
        let seconds = self.wall.as_secs_f64();
        match self.ending {
            Ending::Exited(status) => exit(status),
            Ending::Served(status) => format!("got ready, and its load {}", exit(status)),
            Ending::ServerExited(status) if self.startup.is_some() => {
                format!("{} under its load", exit(status))
            }
            Ending::ServerExited(status) => format!("{} before --ready-url answered", exit(status)),
            Ending::DaemonDied => "left a daemon, which ended under its load".into(),
            Ending::Reached => "got as far as --for asks".into(),
            Ending::TimedOut => format!("timed out after {seconds:.1} s (see --timeout)"),
            Ending::NeverReady => {
                format!("gave no 2xx answer at --ready-url in {seconds:.1} s (see --timeout)")
            }
            Ending::NeverQuiet => format!(
                "kept using the GPU after its load, until {seconds:.1} s. For a queued job that \
                 takes so long, raise --timeout. For a server that is never quiet, use --settle 0s"
            ),
            Ending::TooSlow => "took longer than --max-slowdown allows".into(),
            Ending::Stopped => "was stopped".into(),
        }
    }
}
