//! The ways in which a command fails, and their exit codes.

use serde::Serialize;

/// The `status` column: `ok`, or why there is no answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    OverCap(String),
    #[error("{0}")]
    BadInput(String),
    #[error("could not measure: {1}")]
    Unmeasured(Status, String),
    #[error("stopped by signal {0}")]
    Interrupted(u8),
}

impl Status {
    pub fn because(self, reason: impl Into<String>) -> Failure {
        Failure::Unmeasured(self, reason.into())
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

/// `None` for an interruption, which is no verdict on the workload.
pub fn status(error: &anyhow::Error) -> Option<Status> {
    match error.downcast_ref() {
        Some(Failure::Interrupted(_)) => None,
        Some(&Failure::Unmeasured(status, _)) => Some(status),
        _ => Some(Status::Error),
    }
}
