//! Where a model's tensors come from.
//!
//! [`builder`] gives candle real weights from `checkpoint.rs`, or random ones from `random.rs`.
//! `count.rs` counts them without loading any.
//!
//! Random and real weights reach the device alike, so that they cost the same: each is made
//! on the host in its final type, and copied once. None is a `Var`, which would make candle
//! keep every activation for a backward pass.

mod checkpoint;
mod count;
mod random;

pub use checkpoint::Checkpoint;
pub use random::noise;

use super::families::Family;
use candle_core::{DType, Device, Result, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use std::sync::Arc;

/// The source that candle loads tensors from: `checkpoint`, or random weights if there is none.
pub fn builder(
    family: &Arc<dyn Family>,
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

/// Answers candle's requests for tensors by calling `make`.
struct Backend<Make> {
    family: Arc<dyn Family>,
    checkpoint: Option<Arc<Checkpoint>>,
    make: Make,
}

impl<Make: Fn(Shape, &str, Init, DType, &Device) -> Result<Tensor> + Send + Sync + 'static>
    Backend<Make>
{
    fn into_builder(self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        VarBuilder::from_backend(Box::new(self), dtype, device.clone())
    }
}

impl<Make: Fn(Shape, &str, Init, DType, &Device) -> Result<Tensor> + Send + Sync> SimpleBackend
    for Backend<Make>
{
    fn get(
        &self,
        shape: Shape,
        name: &str,
        hint: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        (self.make)(shape, name, hint, dtype, device)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        candle_core::bail!("candle asked for {name} without its shape")
    }

    fn contains_tensor(&self, name: &str) -> bool {
        let is_stored =
            || self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.contains(name));
        self.family.has_tensor(name).unwrap_or_else(is_stored)
    }
}
