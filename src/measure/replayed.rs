//! Gets a prediction from the first control's recording, or the reason that there is none.

use crate::executor::Executor;
use crate::ledger::MOST_EVENTS;
use crate::replay::{self, Limited, Unusable};
use crate::search::Prediction;
use crate::trial::{Evidence, Recorded, Recording};
use std::fmt::{self, Display};
use std::path::Path;

/// Why a program that uses PyTorch has no prediction.
#[derive(Clone, Debug, PartialEq)]
pub enum NoPrediction {
    /// The control had more events than are recorded.
    TooManyEvents,
    /// The recording could not be read, for this reason.
    Damaged(String),
    /// The model of the allocator does not hold what the real one did.
    NotReproduced,
    /// Replaying it would take too long.
    TooLongToReplay,
}

/// The prediction for the GPU that `executor` is aimed at. `None` if there is nothing to replay.
pub fn of(executor: &Executor, control: &Evidence) -> Option<Result<Prediction, NoPrediction>> {
    let limited = match executor.options().method.abilities().caps_whole_process {
        true => Limited::WholeProcess,
        false => Limited::Allocator,
    };
    match &control.recorded {
        Recorded::Nothing => None,
        Recorded::TooMuch => Some(Err(NoPrediction::TooManyEvents)),
        Recorded::File(name) => {
            from_file(&executor.beside_logs(name), executor.card()?.index, limited)
        }
    }
}

/// The prediction for `gpu` from the recording at `path`. `None` if it has no tensor there.
pub fn from_file(
    path: &Path,
    gpu: u32,
    limited: Limited,
) -> Option<Result<Prediction, NoPrediction>> {
    let Recording { pytorch_settings, events } = match Recording::read(path) {
        Ok(recording) => recording,
        Err(error) => {
            return Some(Err(NoPrediction::Damaged(format!("{}: {error}", path.display()))));
        }
    };
    Some(match replay::predict(&events, &pytorch_settings, gpu, limited) {
        Ok(prediction) => Ok(prediction),
        Err(Unusable::NoTensors) => return None,
        Err(Unusable::NotReproduced) => Err(NoPrediction::NotReproduced),
        Err(Unusable::TooLong) => Err(NoPrediction::TooLongToReplay),
    })
}

impl Display for NoPrediction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TooManyEvents => write!(
                formatter,
                "the control made and freed too many tensors to record (over {} million events)",
                MOST_EVENTS / 1_000_000
            ),
            Self::Damaged(cause) => write!(formatter, "the recording cannot be read ({cause})"),
            Self::NotReproduced => formatter
                .write_str("PyTorch's allocator did not behave as minvram's model of it does"),
            Self::TooLongToReplay => formatter.write_str("the recording takes too long to replay"),
        }
    }
}
