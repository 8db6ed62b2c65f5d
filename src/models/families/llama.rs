//! Llama, and the models that share its layout, such as SmolLM2.

use super::decoder::Decoder;
use super::family::{Forward, ModelFamily, Task};
use crate::io::exit::Failure;
use crate::models::config::Config;
use crate::models::settings::{ModelSettings, Precision};
use candle_nn::VarBuilder;
use candle_transformers::models::llama;

pub struct Llama {
    config: llama::Config,
    decoder: Decoder,
}

impl Llama {
    /// Checks `config`, and converts it to candle's.
    pub fn new(mut config: Config) -> Result<Self, Failure> {
        let decoder = Decoder::read(&mut config)?;
        Decoder::require_plain_heads(&config)?;
        config.require("attention_bias", false)?;
        config.require("mlp_bias", false)?;
        // candle knows no other scaling. It changes the values in a table, and not its size.
        if config.get("rope_scaling").is_some_and(|scaling| scaling["rope_type"] != "llama3") {
            config.remove("rope_scaling");
        }
        // These ids are unused, and some configs hold -1, which candle cannot parse.
        config.remove("bos_token_id");
        config.remove("eos_token_id");
        let use_flash_attention = false;
        Ok(Self {
            config: config.for_candle::<llama::LlamaConfig>()?.into_config(use_flash_attention),
            decoder,
        })
    }
}

impl ModelFamily for Llama {
    fn name(&self) -> &'static str {
        "llama"
    }

    fn task(&self) -> Task {
        Task::Generate(self.decoder.text)
    }

    fn precision(&self) -> Precision {
        Precision::Usually(self.decoder.stored_as)
    }

    fn output_shape(&self, settings: &ModelSettings) -> Vec<usize> {
        vec![settings.batch, self.config.vocab_size]
    }

    fn load(&self, weights: VarBuilder<'static>) -> candle_core::Result<Forward> {
        let empty_cache = llama::Cache::new(true, weights.dtype(), &self.config, weights.device())?;
        let model = llama::Llama::load(weights, &self.config)?;
        let mut cache = empty_cache.clone();
        Ok(Box::new(move |tokens, position| {
            if position == 0 {
                cache = empty_cache.clone();
            }
            model.forward(tokens, position, &mut cache)
        }))
    }

    fn request_weights(&self, weights: VarBuilder<'static>) -> candle_core::Result<()> {
        llama::Llama::load(weights, &self.config).map(drop)
    }
}
