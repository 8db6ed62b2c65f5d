//! Qwen2 (which Qwen2.5 shares) and Qwen3.

use super::decoder::Decoder;
use super::family::{Forward, ModelFamily, Task};
use crate::io::exit::Failure;
use crate::models::config::Config;
use crate::models::settings::{ModelSettings, Precision};
use candle_nn::VarBuilder;
use candle_transformers::models::{qwen2, qwen3};
use serde_json::json;

/// The largest `head_dim` that a config may give.
const WIDEST_HEAD: usize = 1024;

pub struct Qwen {
    generation: Generation,
    decoder: Decoder,
}

/// Qwen2 or Qwen3, with candle's config for it.
enum Generation {
    Two(qwen2::Config),
    Three(qwen3::Config),
}

impl Qwen {
    /// Checks `config`, and converts it to candle's.
    pub fn new(mut config: Config) -> Result<Self, Failure> {
        let decoder = Decoder::read(&mut config)?;
        config.require("use_sliding_window", false)?;
        config.assume(json!({ "use_sliding_window": false, "max_window_layers": 0 }));
        let generation = if config.text("model_type") == Some("qwen2") {
            Decoder::require_plain_heads(&config)?;
            // candle applies the window even where it is turned off.
            config.set("sliding_window", decoder.text.positions);
            Generation::Two(config.for_candle()?)
        } else {
            config.assume(json!({ "head_dim": 128, "attention_bias": false }));
            config.size_up_to("head_dim", WIDEST_HEAD)?;
            Generation::Three(config.for_candle()?)
        };
        Ok(Self { generation, decoder })
    }

    /// Loads the model, with rotary embedding tables for this many `positions`.
    fn load_for(
        &self,
        positions: usize,
        weights: VarBuilder<'static>,
    ) -> candle_core::Result<Forward> {
        // The two models have the same methods, and no trait for them.
        macro_rules! load {
            ($module:ident, $config:expr) => {{
                let config =
                    $module::Config { max_position_embeddings: positions, ..$config.clone() };
                let mut model = $module::ModelForCausalLM::new(&config, weights)?;
                Ok(Box::new(move |tokens, position| {
                    if position == 0 {
                        model.clear_kv_cache();
                    }
                    model.forward(tokens, position)?.squeeze(1)
                }))
            }};
        }
        match &self.generation {
            Generation::Two(config) => load!(qwen2, config),
            Generation::Three(config) => load!(qwen3, config),
        }
    }
}

impl ModelFamily for Qwen {
    fn name(&self) -> &'static str {
        match self.generation {
            Generation::Two(_) => "qwen2",
            Generation::Three(_) => "qwen3",
        }
    }

    fn task(&self) -> Task {
        Task::Generate(self.decoder.text)
    }

    fn precision(&self) -> Precision {
        Precision::Usually(self.decoder.stored_as)
    }

    fn output_shape(&self, settings: &ModelSettings) -> Vec<usize> {
        vec![settings.batch, self.decoder.text.vocabulary]
    }

    fn load(&self, weights: VarBuilder<'static>) -> candle_core::Result<Forward> {
        self.load_for(self.decoder.text.positions, weights)
    }

    fn request_weights(&self, weights: VarBuilder<'static>) -> candle_core::Result<()> {
        self.load_for(1, weights).map(drop)
    }

    /// candle's Qwen2 shares its embeddings with its head if this tensor is absent.
    fn has_tensor(&self, name: &str) -> Option<bool> {
        match &self.generation {
            Generation::Two(config) if name == "lm_head.weight" => {
                Some(!config.tie_word_embeddings)
            }
            _ => None,
        }
    }
}
