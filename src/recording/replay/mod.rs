//! Predicts which caps pass from one uncapped run. It is pure: events in, a prediction out.
//!
//! A caching allocator decides the same whenever it gets the same answers. So the run's tensors can
//! be fed to a model of it under any cap, beside what the processes held outside the allocator.
//!
//! | file | job |
//! | --- | --- |
//! | `script.rs` | the steps of a run, whatever its allocator, and the trait for a model of one |
//! | `run.rs` | plays a script under one cap |
//! | `sweep.rs` | plays it under every cap at which it could go differently |
//! | `doubt.rs` | looks for a lower cap that passes if the program gets over a refusal |
//! | `moment.rs` | finds the moment that sets the minimum |
//! | `pytorch/` | the model of PyTorch's allocator, and the script for its events |
//!
//! Another allocator, such as CuPy's pool, is a folder beside `pytorch/`. It implements
//! [`script::Allocator`], makes a [`script::Script`] of its own events, and gets a line in
//! [`predict`].

mod doubt;
mod moment;
mod pytorch;
mod run;
mod script;
mod sweep;
#[cfg(test)]
mod tests;

pub use moment::{Held, Moment};
pub use run::Limited;

use crate::ledger::Event;
use crate::search::Prediction;

/// Why a recording gives no prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unusable {
    /// No allocator that minvram has a model of made a tensor on this GPU.
    NoTensors,
    /// With no cap, the model does not hold what the real allocator did.
    NotReproduced,
    /// The replays that minvram spends on it did not reach a cap that passes.
    TooLong,
}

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
