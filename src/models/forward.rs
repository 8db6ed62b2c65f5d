//! Runs a loaded model's forward passes, and checks what comes out.

use super::families::{Forward, ModelFamily, Task, TextLimits};
use super::settings::ModelSettings;
use super::weights::noise;
use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};

/// A loaded model, with the settings and input to run it on.
pub struct Inference<'a> {
    pub family: &'a dyn ModelFamily,
    pub forward: Forward,
    pub settings: &'a ModelSettings,
    pub device: &'a Device,
    /// The prompt's `sequence_length` tokens. Without them, the input is random.
    pub prompt: Option<&'a [u32]>,
}

impl Inference<'_> {
    /// Runs one iteration. Returns the tokens that were generated for the first sequence, if any.
    pub fn run(&mut self) -> Result<Vec<u32>> {
        let ModelSettings { image_size, dtype, .. } = *self.settings;
        let example = match self.family.task() {
            Task::Image { channels, .. } => {
                noise(&(1, channels, image_size, image_size).into(), 1.0, dtype)?
            }
            Task::Encode(text) => self.tokens(text)?,
            Task::Generate(text) => return self.generate(self.tokens(text)?),
        };
        let batch = self.batch_of(example)?;
        self.pass(&batch, 0)?;
        Ok(Vec::new())
    }

    /// Prefills `prompt`, then decodes greedily from the key/value cache. It never stops early.
    fn generate(&mut self, prompt: Tensor) -> Result<Vec<u32>> {
        let mut input = self.batch_of(prompt)?;
        let (mut position, mut generated) = (0, Vec::new());
        for _ in 0..self.settings.new_tokens {
            let next = self.pass(&input, position)?.argmax_keepdim(1)?;
            generated.push(next.get(0)?.get(0)?.to_scalar()?);
            position += input.dim(1)?;
            input = next.to_device(self.device)?;
        }
        Ok(generated)
    }

    /// One input sequence: the prompt if the vocabulary has all its tokens, else random tokens.
    fn tokens(&self, TextLimits { vocabulary, .. }: TextLimits) -> Result<Tensor> {
        let mut numbers = fastrand::Rng::with_seed(0);
        let tokens = match self.prompt {
            Some(prompt) if prompt.iter().all(|&token| (token as usize) < vocabulary) => {
                prompt.to_vec()
            }
            _ => (0..self.settings.sequence_length)
                .map(|_| numbers.usize(..vocabulary) as u32)
                .collect(),
        };
        Ok(Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?)
    }

    /// Repeats `example` to fill a batch. It does so on the device, so that a batch too large for a
    /// GPU cannot exhaust the host first.
    fn batch_of(&self, example: Tensor) -> Result<Tensor> {
        let mut shape = example.dims().to_vec();
        shape[0] = self.settings.batch;
        Ok(example.to_device(self.device)?.broadcast_as(shape)?.contiguous()?)
    }

    /// Runs one forward pass, and checks that its output is finite and of the right shape. The
    /// check is on the host, where it costs the GPU no memory and no kernel.
    fn pass(&mut self, input: &Tensor, position: usize) -> Result<Tensor> {
        let output =
            (self.forward)(input, position)?.to_device(&Device::Cpu)?.to_dtype(DType::F32)?;
        let expected = self.family.output_shape(self.settings);
        ensure!(
            output.dims() == expected,
            "the output has the shape {:?}, not {expected:?}",
            output.dims()
        );
        ensure!(
            output.sum_all()?.to_scalar::<f32>()?.is_finite(),
            "the output is not finite: the weights are damaged, or overflow this dtype"
        );
        Ok(output)
    }
}
