//! Makes random weights of the right shapes.

use candle_core::{DType, Device, Result, Shape, Tensor};
use candle_nn::Init;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// The length of the block of random numbers that is repeated to fill a tensor: drawing billions
/// would take most of a trial. It is prime, which keeps a matrix's rows distinct.
const BLOCK: usize = 16_381;

/// A source of random weights.
#[derive(Default)]
pub struct Random {
    /// The tensors that have been made on the host, by shape. Each is sent to a GPU again for every
    /// layer of that shape.
    made: Mutex<HashMap<Vec<usize>, Tensor>>,
}

impl Random {
    /// Makes one tensor on `device`: a constant if it is a vector, and otherwise noise.
    pub fn tensor(
        &self,
        shape: Shape,
        hint: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        // Norms and biases keep their usual starting values: a variance must not be negative.
        if let &[length] = shape.dims() {
            let value = if let Init::Const(value) = hint { value as f32 } else { 0.0 };
            return Tensor::new(vec![value; length], &Device::Cpu)?
                .to_dtype(dtype)?
                .to_device(device);
        }
        // This keeps a layer's output as large as its input, so that f16 does not overflow.
        let inputs: usize = shape.dims().iter().skip(1).product();
        let make = || noise(&shape, (inputs as f32).sqrt().recip(), dtype);
        // On the CPU there is no copy, and layers that shared a tensor would cost too little.
        if device.is_cpu() {
            return make();
        }
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        if !made.contains_key(shape.dims()) {
            made.insert(shape.dims().to_vec(), make()?);
        }
        made[shape.dims()].to_device(device)
    }
}

/// A host tensor of uniform noise with mean 0 and this standard `deviation`, the same in every run.
pub fn noise(shape: &Shape, deviation: f32, dtype: DType) -> Result<Tensor> {
    let count = shape.elem_count();
    let mut numbers = fastrand::Rng::with_seed(count as u64);
    let block = (0..BLOCK.min(count)).map(|_| (numbers.f32() - 0.5) * 12f32.sqrt() * deviation);
    let block = Tensor::from_iter(block, &Device::Cpu)?.to_dtype(dtype)?;
    let mut pieces = vec![&block; count / BLOCK];
    let rest = block.narrow(0, 0, count % BLOCK)?;
    pieces.push(&rest);
    Tensor::cat(&pieces, 0)?.reshape(shape)
}
