//! Makes a script of a recording's events, and plays it for a prediction or for one moment.

use super::moment::{self, Moment};
use super::pytorch::PlannedScript;
use super::room::Limited;
use super::script::Unusable;
use super::{pytorch, sweep};
use crate::ledger::Event;
use crate::search::Prediction;

/// Predicts every cap on `gpu`. `pytorch_settings` are the values of its allocator's variables.
pub fn predict(
    events: &[Event],
    pytorch_settings: &[String],
    gpu: u32,
    limited: Limited,
) -> Result<Prediction, Unusable> {
    let (script, _) = pytorch::script(events, pytorch_settings, gpu)?;
    sweep::sweep(&script, limited, sweep::steps_to_spend(events.len())).ok_or(Unusable::TooLong)
}

/// The moment that sets the predicted minimum on `gpu`.
pub fn tightest_moment(
    events: &[Event],
    pytorch_settings: &[String],
    gpu: u32,
) -> Result<Moment, Unusable> {
    let (script, origin) = pytorch::script(events, pytorch_settings, gpu)?;
    let minimum =
        sweep::minimum(&script, Limited::WholeProcess, sweep::steps_to_spend(events.len()));
    Ok(moment::tightest(&script, &origin, events, minimum.ok_or(Unusable::TooLong)?))
}

/// Predicts every cap for the `planned` script of the process `pid`, and finds the moment among its
/// `events` that sets the minimum.
pub fn predict_planned(
    planned: PlannedScript,
    pid: u32,
    events: &[Event],
) -> Result<(Prediction, Moment), Unusable> {
    let (script, origin) = planned.finish(pid);
    let prediction =
        sweep::sweep(&script, Limited::WholeProcess, sweep::steps_to_spend(events.len()));
    let prediction = prediction.ok_or(Unusable::TooLong)?;
    let moment = moment::tightest(&script, &origin, events, prediction.minimum);
    Ok((prediction, moment))
}
