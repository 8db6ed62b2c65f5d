//! Lets a closure stand as the source that candle loads a model's tensors from.

use super::checkpoint::Checkpoint;
use crate::models::families::ModelFamily;
use candle_core::{DType, Device, Result, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use std::sync::Arc;

/// Answers candle's requests for tensors by calling `make`.
pub struct Backend<Make> {
    pub family: Arc<dyn ModelFamily>,
    pub checkpoint: Option<Arc<Checkpoint>>,
    /// Makes one tensor, given its shape, name, usual starting value, type and device.
    pub make: Make,
}

impl<Make: Fn(Shape, &str, Init, DType, &Device) -> Result<Tensor> + Send + Sync + 'static>
    Backend<Make>
{
    pub fn into_builder(self, dtype: DType, device: &Device) -> VarBuilder<'static> {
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
