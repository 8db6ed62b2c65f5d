//! Predicts which caps pass from one uncapped run. It is pure: events in, a prediction out.
//!
//! A caching allocator decides the same whenever it gets the same answers. So the run's tensors can
//! be fed to a model of it under any cap, beside what the processes held outside the allocator.
//!
//! | file | job |
//! | --- | --- |
//! | `room.rs` | tells an allocator whether it may grow under a cap |
//! | `script.rs` | the steps of a run, whatever its allocator, and the trait for a model of one |
//! | `play.rs` | plays a script under one cap |
//! | `doubt.rs` | looks for a lower cap that passes if the program gets over a refusal |
//! | `sweep.rs` | plays a script under every cap at which it could go differently |
//! | `moment.rs` | finds the moment that sets the minimum |
//! | `pytorch/` | the model of PyTorch's allocator, and the script for its events |
//! | `predict.rs` | the way in: makes a script of the events, and plays it |
//!
//! Another allocator, such as CuPy's pool, is a folder beside `pytorch/`. It implements
//! [`script::Allocator`], makes a [`script::ReplayScript`] of its own events, and gets a line in
//! `predict.rs`.

mod doubt;
mod moment;
mod play;
mod predict;
mod pytorch;
mod room;
mod script;
mod sweep;
#[cfg(test)]
mod tests;

pub use moment::{Held, Moment};
pub use predict::{predict, predict_planned, tightest_moment};
pub use pytorch::{PlannedScript, PlannedTensor};
pub use room::Limited;
pub use script::Unusable;
