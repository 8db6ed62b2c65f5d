//! The ways in which a command fails, and their exit codes.

use super::message::Message;
use serde::{Deserialize, Serialize};

/// The exit code of a command that has no answer.
pub const NOT_MEASURED: u8 = 125;

/// The `status` column: `ok`, or why there is no answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    WorkloadFailed,
    DoesNotFit,
    NoGpuUse,
    CapNotApplied,
    SeveralGpus,
    CardBusy,
    ManagedMemory,
    /// The workload does more work under every higher cap, so there is no one job to measure.
    NoOneJob,
    /// The workload's memory had not stopped rising when `--for` stopped it.
    StillRising,
    #[default]
    Error,
}

/// An error that decides the exit code. See [`code`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The workload needs more than its cap or limit allows.
    #[error("{0}")]
    OverCap(String),
    /// A mistake in the arguments, or in a file that they name.
    #[error("{0}")]
    BadInput(String),
    /// There is no answer, for the reason given.
    #[error("could not measure: {1}")]
    Unmeasured(Status, Message),
    /// minvram was stopped by the signal with this number.
    #[error("stopped by signal {0}")]
    Interrupted(u8),
}

impl Status {
    /// Makes a [`Failure::Unmeasured`] with this status.
    pub fn because(self, reason: impl Into<Message>) -> Failure {
        Failure::Unmeasured(self, reason.into())
    }

    /// The status as a short phrase, for a table.
    pub fn words(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::WorkloadFailed => "the workload failed",
            Self::DoesNotFit => "it does not fit",
            Self::NoGpuUse => "no use of the GPU",
            Self::CapNotApplied => "the cap did not apply",
            Self::SeveralGpus => "several GPUs",
            Self::CardBusy => "the card was busy",
            Self::ManagedMemory => "managed memory",
            Self::NoOneJob => "its work follows the cap",
            Self::StillRising => "its memory was still rising",
            Self::Error => "error",
        }
    }
}

impl Failure {
    /// The `status` column of a case that failed in this way.
    pub fn status(&self) -> Status {
        if let Self::Unmeasured(status, _) = self { *status } else { Status::Error }
    }

    pub fn is_an_interruption(&self) -> bool {
        matches!(self, Self::Interrupted(_))
    }

    /// Its message, without the "could not measure" in front.
    pub fn reason(&self) -> Message {
        if let Self::Unmeasured(_, reason) = self {
            reason.clone()
        } else {
            self.to_string().into()
        }
    }
}

/// The exit code for `error`. An error that is not a [`Failure`] means that nothing was measured.
pub fn code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Failure::OverCap(_)) => 1,
        Some(Failure::BadInput(_)) => 2,
        Some(Failure::Interrupted(signal)) => 128 + signal,
        Some(Failure::Unmeasured(..)) | None => NOT_MEASURED,
    }
}

/// Turns any error into a [`Failure`], which can be cloned, and so given to several cases.
pub fn failure(error: anyhow::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| Status::Error.because(format!("{error:#}")))
}
