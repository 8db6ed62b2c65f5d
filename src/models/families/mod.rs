//! The model architectures, each behind the [`Family`] trait.
//!
//! [`of`] picks the family that a config names: `bert.rs`, `llama.rs`, `qwen.rs`, `resnet.rs` or
//! `segformer.rs`. `decoder.rs` has what Llama and Qwen share, and `gguf.rs` is Llama from a GGUF
//! file.

mod bert;
mod decoder;
pub mod gguf;
mod llama;
mod qwen;
mod resnet;
mod segformer;

use super::config::Config;
use super::settings::{Inputs, Precision, Settings};
use crate::cap::Device;
use crate::io::exit::Failure;
use crate::models::Values;
use candle_core::{Result, Tensor};
use candle_nn::VarBuilder;
use std::sync::Arc;

/// What ends an error about an unsupported model.
const SUPPORTED: &str = "candle's families are bert, llama (also from GGUF), qwen2, qwen3, resnet and segformer. \
     Any model can be measured through its own program: minvram find -- COMMAND";

/// A loaded model, as a function that runs one forward pass. A language model takes the position of
/// the input's first token, and empties its key/value cache at position 0.
pub type Forward = Box<dyn FnMut(&Tensor, usize) -> Result<Tensor>>;

/// What a model takes in, which decides its parameters.
#[derive(Clone, Copy)]
pub enum Task {
    /// Takes square images, whose side is `usual_size` by default.
    Image { channels: usize, usual_size: usize },
    /// Takes a sequence of tokens, in one pass.
    Encode(Text),
    /// Takes a prompt, and generates tokens one at a time.
    Generate(Text),
}

/// The limits of a text model's input.
#[derive(Clone, Copy)]
pub struct Text {
    /// The number of distinct tokens.
    pub vocabulary: usize,
    /// The length of the longest sequence.
    pub positions: usize,
}

/// An architecture with one model's config: what it takes in, what it gives, and how to load it.
pub trait Family: Send + Sync {
    fn name(&self) -> &'static str;
    fn task(&self) -> Task;
    fn precision(&self) -> Precision;
    /// The shape that the output of each forward pass must have.
    fn output_shape(&self, settings: &Settings) -> Vec<usize>;
    /// Builds the model from `weights`, on their device.
    fn load(&self, weights: VarBuilder<'static>) -> Result<Forward>;

    /// Checks the `given` parameters, and fills in defaults.
    fn settings(
        &self,
        given: &Values,
        device: Device,
        has_local_weights: bool,
    ) -> std::result::Result<Settings, String> {
        let none = Inputs { new_tokens_take_positions: true, ..Inputs::default() };
        let inputs = match self.task() {
            Task::Image { usual_size, .. } => Inputs { usual_image_size: Some(usual_size), ..none },
            Task::Encode(text) => Inputs { positions: Some(text.positions), ..none },
            Task::Generate(Text { positions, .. }) => {
                Inputs { positions: Some(positions), new_tokens: Some(positions), ..none }
            }
        };
        Settings::new(self.name(), inputs, self.precision(), given, device, has_local_weights)
    }

    /// Asks for each weight as `load` does, without its costly tables.
    fn request_weights(&self, weights: VarBuilder<'static>) -> Result<()> {
        self.load(weights).map(drop)
    }

    /// What some checkpoints call the tensor that candle calls `name`.
    fn alias(&self, _name: &str) -> Option<String> {
        None
    }

    /// Whether candle is told that a tensor exists. `None` leaves that to the checkpoint.
    fn has_tensor(&self, _name: &str) -> Option<bool> {
        None
    }
}

/// The words that refuse a quantised checkpoint.
pub fn no_quantisation() -> String {
    "quantised safetensors (GPTQ, AWQ, bitsandbytes, FP8) are not supported by candle".into()
}

/// Builds the family that `config` names. Fails if it is unsupported, or the config is invalid.
pub fn of(config: Config) -> std::result::Result<Arc<dyn Family>, Failure> {
    // transformers', compressed-tensors' and MLX's.
    let keys = ["quantization_config", "compression_config", "quantization"];
    if let Some(key) = keys.into_iter().find(|key| config.get(key).is_some()) {
        return Err(config.error(key, no_quantisation()));
    }
    // timm names the architecture under a key of its own.
    let key = if config.get("model_type").is_some() { "model_type" } else { "architecture" };
    Ok(match config.text(key) {
        Some("bert") => Arc::new(bert::Bert::new(config)?),
        Some("llama") => Arc::new(llama::Llama::new(config)?),
        Some("qwen2" | "qwen3") => Arc::new(qwen::Qwen::new(config)?),
        Some("resnet") => Arc::new(resnet::ResNet::from_transformers(&config)?),
        Some(name) if name.starts_with("resnet") => {
            Arc::new(resnet::ResNet::from_timm(&config, name)?)
        }
        Some("segformer") => Arc::new(segformer::SegFormer::new(config)?),
        Some(other) => {
            return Err(config
                .error(key, format!("the architecture {other:?} is not supported. {SUPPORTED}")));
        }
        None => return Err(config.error(key, format!("it names no model_type. {SUPPORTED}"))),
    })
}

/// How many weights a model has, and their size.
#[derive(Clone, Copy, Default)]
pub struct WeightCount {
    pub parameters: u64,
    pub bytes: u64,
}
