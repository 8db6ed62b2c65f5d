//! What the configs of Llama and Qwen have in common.

use super::family::TextLimits;
use crate::io::exit::Failure;
use crate::models::config::Config;
use crate::models::rules::RULES;
use candle_core::DType;
use serde_json::json;

/// The facts that Llama and Qwen both take from a config.
pub struct Decoder {
    pub text: TextLimits,
    /// The type that the config says the weights are stored in.
    pub stored_as: DType,
}

impl Decoder {
    /// Checks `config`, and rewrites it as candle expects it.
    pub fn read(config: &mut Config) -> Result<Self, Failure> {
        config.require_head("ForCausalLM")?;
        // transformers 5 moved `rope_scaling` and `rope_theta` into `rope_parameters`.
        if let Some(rope) = config.get("rope_parameters").cloned() {
            config.assume(json!({ "rope_scaling": rope }));
            config.assume(rope);
        }
        config.assume(json!({
            "num_key_value_heads": config.size("num_attention_heads")?,
            "hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 10_000.0,
            "tie_word_embeddings": false,
        }));
        config.ratio("num_attention_heads", "num_key_value_heads")?;
        config.size_up_to("num_hidden_layers", RULES.most_layers)?;
        config.size("hidden_size")?;
        config.size("intermediate_size")?;
        let stored_as = match config.text("dtype").or(config.text("torch_dtype")) {
            Some("bfloat16") => DType::BF16,
            Some("float16") => DType::F16,
            _ => DType::F32,
        };
        let text = TextLimits {
            vocabulary: config.size("vocab_size")?,
            positions: config.size("max_position_embeddings")?,
        };
        Ok(Self { text, stored_as })
    }

    /// Fails if `head_dim` is not the hidden size divided by the number of heads. For some
    /// families candle computes a head's size in that way, whatever the config says.
    pub fn require_plain_heads(config: &Config) -> Result<(), Failure> {
        config.require("head_dim", config.ratio("hidden_size", "num_attention_heads")?)
    }
}
