//! Gets a prediction from a run's recording, or the reason that there is none.

use crate::ledger::MOST_EVENTS;
use crate::recording::replay::{self, Limited, Unusable};
use crate::recording::{Recorded, Recording};
use crate::search::Prediction;
use crate::session::executor::Executor;
use crate::trial::Evidence;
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
        Recorded::TooMuch { has_tensors } => {
            has_tensors.then_some(Err(NoPrediction::TooManyEvents))
        }
        Recorded::File(_) => {
            let path = executor.recording_of(control)?;
            let prediction = from_file(&path, executor.card()?.index, limited)?;
            // A pinned server can do without none of its tensors.
            let may_go_without = !control.counts.is_pinned;
            Some(
                prediction
                    .map(|it| Prediction { doubt: it.doubt.filter(|_| may_go_without), ..it }),
            )
        }
    }
}

/// Gives `run` the prediction from its own recording, if it has one.
pub fn add_to(run: &mut Evidence, executor: &Executor) {
    if let Some(Ok(prediction)) = of(executor, run) {
        run.predicted = Some(prediction);
    }
}

/// The prediction for `gpu` from the recording at `path`. `None` if it has no tensor there.
pub fn from_file(
    path: &Path,
    gpu: u32,
    limited: Limited,
) -> Option<Result<Prediction, NoPrediction>> {
    let Recording { header, events, .. } = match Recording::read(path) {
        Ok(recording) => recording,
        Err(error) => {
            return Some(Err(NoPrediction::Damaged(format!("{}: {error}", path.display()))));
        }
    };
    match replay::predict(&events, &header.pytorch_settings, gpu, limited) {
        Ok(prediction) => Some(Ok(prediction)),
        Err(unusable) => NoPrediction::of(unusable).map(Err),
    }
}

impl NoPrediction {
    /// `None` for a program that has no tensors, and so is not expected to have a prediction.
    pub fn of(unusable: Unusable) -> Option<Self> {
        match unusable {
            Unusable::NoTensors => None,
            Unusable::NotReproduced => Some(Self::NotReproduced),
            Unusable::TooLong => Some(Self::TooLongToReplay),
        }
    }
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
