//! Counts a model's weights, and checks a checkpoint against them, without loading any.

use super::backend::Backend;
use super::checkpoint::Checkpoint;
use crate::models::families::{ModelFamily, WeightCount};
use candle_core::{DType, Device, Result, Shape, Tensor};
use std::sync::{Arc, mpsc};

impl WeightCount {
    /// Counts the tensors that `family` asks for as it loads, and sizes them in `dtype`. Fails if a
    /// `checkpoint` lacks one, or holds it in the wrong shape or an unsupported type.
    pub fn of(
        family: &Arc<dyn ModelFamily>,
        checkpoint: Option<Arc<Checkpoint>>,
        dtype: DType,
    ) -> Result<Self> {
        let (sender, requests) = mpsc::channel();
        // Every request is granted, since some of candle's loaders panic on an error.
        let make = move |shape: Shape, name: &str, _, dtype, device: &Device| {
            let _ = sender.send((name.to_owned(), shape.clone()));
            Tensor::zeros((), dtype, device)?.broadcast_as(shape)
        };
        let backend = Backend { family: family.clone(), checkpoint: checkpoint.clone(), make };
        family.request_weights(backend.into_builder(DType::F32, &Device::Cpu))?;

        let mut weight_count = Self::default();
        for (name, shape) in requests.try_iter() {
            if let Some(checkpoint) = &checkpoint {
                checkpoint.find(&name, &shape)?;
            }
            let count = shape.elem_count() as u64;
            weight_count.bytes =
                weight_count.bytes.saturating_add(count * dtype.size_in_bytes() as u64);
            // As published counts do, leave out batch normalisation's statistics.
            if !name.contains(".running_") {
                weight_count.parameters = weight_count.parameters.saturating_add(count);
            }
        }
        Ok(weight_count)
    }
}
