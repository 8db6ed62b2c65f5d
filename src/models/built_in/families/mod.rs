//! The model architectures, each behind the [`Family`] trait.
//!
//! [`of`] picks the family that a config names: `bert.rs`, `llama.rs`, `qwen.rs`, `resnet.rs` or
//! `segformer.rs`. `decoder.rs` has what Llama and Qwen share, and `gguf.rs` is Llama from a GGUF
//! file. `settings.rs` checks the user's parameters against a family.

mod bert;
mod decoder;
pub mod gguf;
mod llama;
mod qwen;
mod resnet;
mod segformer;
mod settings;

pub use settings::Settings;

use super::config::Config;

use crate::io::exit::Failure;
use candle_core::{DType, Result, Tensor};
use candle_nn::VarBuilder;
use std::sync::Arc;

/// The advice that ends an error about an unsupported model.
const SUPPORTED: &str = "The built-in families are bert, llama (also from GGUF), qwen2, qwen3, \
                         resnet and segformer. Measure any other model through its own program: \
                         minvram find -- COMMAND";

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

/// The number types that a model can run in.
#[derive(Clone, Copy)]
pub enum Precision {
    /// Any floating-point type; on a GPU, this one unless another is asked for.
    Usually(DType),
    OnlyF32,
    /// The weights are a GGUF file's, as they are.
    Quantised,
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
    format!("quantised safetensors (GPTQ, AWQ, bitsandbytes, FP8) are not supported. {SUPPORTED}")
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
