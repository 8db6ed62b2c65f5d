//! The ways in which a command fails, and their exit codes.

use super::message::Message;
use serde::{Deserialize, Serialize};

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
    #[default]
    Error,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    OverCap(String),
    #[error("{0}")]
    BadInput(String),
    #[error("could not measure: {1}")]
    Unmeasured(Status, Message),
    #[error("stopped by signal {0}")]
    Interrupted(u8),
}

impl Status {
    pub fn because(self, reason: impl Into<Message>) -> Failure {
        Failure::Unmeasured(self, reason.into())
    }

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
            Self::Error => "error",
        }
    }
}

impl Failure {
    pub fn status(&self) -> Status {
        if let Self::Unmeasured(status, _) = self { *status } else { Status::Error }
    }

    /// Without the words that say what kind of failure it is.
    pub fn reason(&self) -> Message {
        if let Self::Unmeasured(_, reason) = self {
            reason.clone()
        } else {
            self.to_string().into()
        }
    }
}

/// Any error that is no [`Failure`] also means that nothing was measured.
pub fn code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Failure::OverCap(_)) => 1,
        Some(Failure::BadInput(_)) => 2,
        Some(Failure::Interrupted(signal)) => 128 + signal,
        Some(Failure::Unmeasured(..)) | None => 125,
    }
}

/// An error in a form that can be kept, and given to several cases.
pub fn failure(error: anyhow::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| Status::Error.because(format!("{error:#}")))
}
