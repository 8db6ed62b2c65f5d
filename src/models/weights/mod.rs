//! Where a model's tensors come from.
//!
//! [`builder`] gives candle real weights from `checkpoint.rs`, or random ones from `random.rs`.
//! `count.rs` counts them without loading any. Both hand their tensors over through `backend.rs`.
//!
//! Random and real weights reach the device alike, so that they cost the same: each is made
//! on the host in its final type, and copied once. None is a `Var`, which would make candle
//! keep every activation for a backward pass.

mod backend;
mod checkpoint;
mod count;
mod random;

pub use checkpoint::Checkpoint;
pub use random::noise;

use super::families::ModelFamily;
use backend::Backend;
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use std::sync::Arc;

/// The source that candle loads tensors from: `checkpoint`, or random weights if there is none.
pub fn builder(
    family: &Arc<dyn ModelFamily>,
    checkpoint: Option<Arc<Checkpoint>>,
    dtype: DType,
    device: &Device,
) -> VarBuilder<'static> {
    let (source, random) = (checkpoint.clone(), random::Random::default());
    let make = move |shape, name: &str, hint, dtype, device: &Device| match &source {
        Some(checkpoint) => checkpoint.load(name, &shape, dtype)?.to_device(device),
        None => random.tensor(shape, hint, dtype, device),
    };
    Backend { family: family.clone(), checkpoint, make }.into_builder(dtype, device)
}
