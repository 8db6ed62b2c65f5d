//! A case's runs with no cap, which every other trial is compared with.

use crate::executor::{Executor, JudgedTrial, PreparedCase};
use crate::io::exit::{Failure, Status};
use crate::io::message::Message;
use crate::io::size::Mib;
use crate::trial::{self, Outcome};
use std::fmt::{self, Display};

/// What limits the controls. It reads as a phrase, such as "with no cap".
#[derive(Clone, Copy)]
pub enum ControlLimit {
    None,
    Max(Mib),
    /// The workload takes its limit through a placeholder, which must have some value.
    MostOfWhatIsFree,
}

impl ControlLimit {
    pub fn of(PreparedCase { case, program, .. }: &PreparedCase) -> Self {
        match case.options.max {
            Some(max) => Self::Max(max),
            None if program.takes_its_limit() => Self::MostOfWhatIsFree,
            None => Self::None,
        }
    }
}

impl Display for ControlLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => formatter.write_str("with no cap"),
            Self::Max(max) => write!(formatter, "under --max {max}MiB"),
            Self::MostOfWhatIsFree => formatter.write_str("with a limit of most of what is free"),
        }
    }
}

/// Fails unless `control` passed and made a CUDA context: otherwise there is nothing to search for.
pub fn require_usable_control(control: &JudgedTrial, executor: &Executor) -> Result<(), Failure> {
    let JudgedTrial { evidence, outcome, log, .. } = control;
    let (method, limit) = (executor.options().method, ControlLimit::of(executor.prepared()));
    let space = match limit {
        ControlLimit::Max(_) => &limit.to_string(),
        _ if method.measures_host_memory() => "the host memory that is available",
        _ => "this card, or what others leave of it",
    };
    let ended = evidence.how_it_ended();
    let (status, cause) = match (outcome, evidence.mismatch) {
        (Outcome::Pass, _) => return Ok(()),
        (Outcome::Degraded, Some(mismatch)) if !evidence.usages.is_empty() => (
            Status::WorkloadFailed,
            format!("{limit}, the workload's output {}.", mismatch.words()),
        ),
        (Outcome::Degraded, _) if evidence.counts.refusals() == 0 => {
            return Err(trial::no_gpu_use(method));
        }
        (Outcome::Degraded, _) => (
            Status::DoesNotFit,
            format!(
                "the workload does not fit {space}: it was refused memory and did nothing on the \
                 GPU after that, so it may have fallen back to the CPU."
            ),
        ),
        (Outcome::TooSmall, _) => (
            Status::DoesNotFit,
            format!("the workload does not fit {space}: it ran out of memory, and {ended}."),
        ),
        _ => (Status::WorkloadFailed, format!("the workload fails {limit}: it {ended}.")),
    };
    Err(status.because(Message::quoting(cause, &executor.log_path(log))))
}
