//! Judges a trial by what it did. Its output decides nothing unless the user says so: running
//! out of memory has many messages, and programs that pass print them too.

use super::{Counts, Ending, Evidence};
use crate::cap::{CapMethod, Method};
use crate::io::exit::{Failure, Status};

/// The verdict on one trial: the `outcome` column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    /// It failed after a refusal, or grew past the cap.
    TooSmall,
    /// It did its work on the CPU, or failed `--expect`, `--reject` or `--max-slowdown`.
    Degraded,
    Timeout,
    /// It failed with no sign that memory was the cause, or it says nothing about its cap.
    #[default]
    Error,
    Stopped,
}

impl Outcome {
    pub fn words(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::TooSmall => "too small",
            Self::Degraded => "degraded",
            Self::Timeout => "timeout",
            Self::Error => "error",
            Self::Stopped => "stopped",
        }
    }
}

/// Gives a trial its outcome. `control` is what the workload does with no cap, if that is known.
pub fn judge(trial: &Evidence, control: Option<&Counts>) -> Outcome {
    let counts = &trial.counts;
    match trial.ending {
        _ if trial.problem.is_some() => Outcome::Error,
        Ending::Stopped => Outcome::Stopped,
        // On a card of this size that growth would have failed, whatever came after.
        _ if counts.overruns > 0 => Outcome::TooSmall,
        Ending::TimedOut | Ending::NeverReady => Outcome::Timeout,
        Ending::TooSlow => Outcome::Degraded,
        _ if !trial.has_succeeded() && counts.refusals() > 0 => Outcome::TooSmall,
        _ if !trial.has_succeeded() => Outcome::Error,
        _ if trial.usages.is_empty() || trial.mismatch.is_some() => Outcome::Degraded,
        _ if control.is_some_and(|control| fell_back_to_cpu(counts, control)) => Outcome::Degraded,
        _ => Outcome::Pass,
    }
}

/// Whether a trial seems to have fallen back to the CPU: it used fewer GPUs than its control,
/// launched no kernel on one where the control did, or stopped launching early.
fn fell_back_to_cpu(trial: &Counts, control: &Counts) -> bool {
    trial.gpus < control.gpus
        || control.gpus_with_kernels & !trial.gpus_with_kernels != 0
        || (trial.launches < control.launches && (trial.launches == 0 || trial.stopped_launching()))
}

/// The error for a trial that made no CUDA context. A workload that never used the GPU looks like
/// one that the library could not enter, so it names both causes where both are possible.
pub fn no_gpu_use(method: Method) -> Failure {
    let elsewhere = "It may run on the CPU, or hand its work to a server or a container outside \
                     its process tree (run minvram around that server, or inside that container)";
    Status::NoGpuUse.because(if !method.abilities().needs_the_library {
        format!("the workload never used the GPU, as far as NVML lists its processes. {elsewhere}")
    } else {
        format!(
            "no CUDA context was seen, for one of two causes.\n- The workload never used the GPU. \
             {elsewhere}.\n- minvram's library could not enter it: it is setuid or statically \
             linked, or something cleared LD_PRELOAD. For such a program, try --method ballast"
        )
    })
}

impl Evidence {
    /// Asks `method`, once the trial is over, whether its cap held. If not, sets `problem`.
    pub fn confirm_cap(&mut self, method: &mut dyn CapMethod) -> anyhow::Result<()> {
        if self.problem.is_none()
            && let Err(error) = method.confirm()
        {
            self.problem = Some(error.downcast()?);
        }
        Ok(())
    }
}

/// The error for a trial in which the card had less to give than the cap, and which so says nothing
/// about the cap. The sign is a refusal by the driver: except under ballast, the library or the
/// framework refuses first.
pub fn card_ran_out(method: Method, counts: &Counts) -> Option<Failure> {
    (!method.abilities().lets_the_driver_refuse
        && counts.driver_refusals > 0
        && counts.overruns == 0)
        .then(|| {
            Status::CardBusy.because(
                "the driver itself refused memory that the cap allowed: other processes hold too \
                 much of the card, or the card is too small",
            )
        })
}
