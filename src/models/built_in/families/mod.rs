//! One file for each family of models, behind one trait.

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

const SUPPORTED: &str = "The built-in families are bert, llama (also from GGUF), qwen2, qwen3, \
                         resnet and segformer. Measure any other model through its own program: \
                         minvram find -- COMMAND";

/// One forward pass. A language model takes the position of the input's first token, and
/// empties its key/value cache at position 0.
pub type Forward = Box<dyn FnMut(&Tensor, usize) -> Result<Tensor>>;

/// What a model takes in, which decides its parameters.
#[derive(Clone, Copy)]
pub enum Task {
    Image { channels: usize, usual_size: usize },
    Encode(Text),
    Generate(Text),
}

#[derive(Clone, Copy)]
pub struct Text {
    pub vocabulary: usize,
    pub positions: usize,
}

#[derive(Clone, Copy)]
pub enum Precision {
    /// Any floating-point type; on a GPU, this one unless another is asked for.
    Usually(DType),
    OnlyF32,
    /// The weights are a GGUF file's, as they are.
    Quantised,
}

pub trait Family: Send + Sync {
    fn name(&self) -> &'static str;
    fn task(&self) -> Task;
    fn precision(&self) -> Precision;
    fn output_shape(&self, settings: &Settings) -> Vec<usize>;
    fn load(&self, weights: VarBuilder<'static>) -> Result<Forward>;

    /// Asks for each weight as `load` does, without its costly tables.
    fn request_weights(&self, weights: VarBuilder<'static>) -> Result<()> {
        self.load(weights).map(drop)
    }

    /// What some checkpoints call the tensor that candle calls `name`.
    fn alias(&self, _name: &str) -> Option<String> {
        None
    }

    /// The answer when candle asks whether a tensor exists, where the config decides that.
    fn has_tensor(&self, _name: &str) -> Option<bool> {
        None
    }
}

pub fn of(config: Config) -> std::result::Result<Arc<dyn Family>, Failure> {
    if config.get("quantization_config").is_some() {
        return Err(config.error(
            "quantization_config",
            format!(
                "quantised safetensors (GPTQ, AWQ, bitsandbytes, FP8) are not supported. \
                 {SUPPORTED}"
            ),
        ));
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
pub struct Census {
    pub parameters: u64,
    pub bytes: u64,
}
