//! The model architectures, each behind the [`ModelFamily`] trait of `family.rs`.
//!
//! [`of`] picks the family that a config names: `bert.rs`, `llama.rs`, `qwen.rs`, `resnet.rs` or
//! `segformer.rs`. `decoder.rs` has what Llama and Qwen share, and `gguf.rs` is Llama from a GGUF
//! file.

mod bert;
mod decoder;
mod family;
pub mod gguf;
mod llama;
mod qwen;
mod resnet;
mod segformer;

pub use family::{Forward, ModelFamily, Task, TextLimits, WeightCount};

use super::config::Config;
use super::rules::RULES;
use crate::io::exit::Failure;
use family::SUPPORTED;
use std::sync::Arc;

/// The words that refuse a quantised checkpoint.
pub const NO_QUANTISATION: &str =
    "quantised safetensors (GPTQ, AWQ, bitsandbytes, FP8) are not supported by candle";

/// Builds the family that `config` names. Fails if it is unsupported, or the config is invalid.
pub fn of(config: Config) -> Result<Arc<dyn ModelFamily>, Failure> {
    if let Some(key) = RULES.quantisation_keys.iter().find(|key| config.get(key).is_some()) {
        return Err(config.error(key, NO_QUANTISATION));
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
