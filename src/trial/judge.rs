//! Judges a trial by what it did. Its output decides nothing unless the user says so: running
//! out of memory has many messages, and programs that pass print them too.

use super::{Counts, Ending, Evidence, Flaw, Standard};
use crate::cap::{CapMethod, Method};
use crate::io::exit::{Failure, Status};

/// The verdict on one trial: the `outcome` column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    /// It failed after a refusal, or grew past the cap.
    TooSmall,
    /// It has a [`Flaw`]: it did not do the whole job on the GPU, or not as the user asked.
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

/// Gives a trial its outcome, and a degraded one its flaw.
pub fn judge(trial: &Evidence, standard: &Standard) -> (Outcome, Option<Flaw>) {
    let counts = &trial.counts;
    let outcome = match trial.ending {
        _ if trial.problem.is_some() => Outcome::Error,
        Ending::Stopped => Outcome::Stopped,
        // On a card of this size that growth would have failed, whatever came after.
        _ if counts.overruns > 0 => Outcome::TooSmall,
        Ending::TimedOut | Ending::NeverReady | Ending::NeverQuiet => Outcome::Timeout,
        Ending::TooSlow => return (Outcome::Degraded, Some(Flaw::TooSlow)),
        _ if !trial.has_succeeded() && counts.refusals() > 0 => Outcome::TooSmall,
        _ if !trial.has_succeeded() => Outcome::Error,
        _ => match standard.flaw_of(trial) {
            None => Outcome::Pass,
            flaw => return (Outcome::Degraded, flaw),
        },
    };
    (outcome, None)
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
