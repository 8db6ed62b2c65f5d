//! Tells a full disk from other errors, since it ends the whole run and not only one case.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

/// The error for a disk that filled up during a trial.
#[derive(Debug, thiserror::Error)]
#[error("{cause}. Make room for {}", folder.display())]
pub struct NoRoomForResults {
    pub(super) cause: String,
    pub(super) folder: PathBuf,
}

pub fn is_a_full_disk(error: &(dyn std::error::Error + 'static)) -> bool {
    let cause = match error.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(cause)) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| {
        matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    })
}
