//! BERT's encoder, with no head.

use super::family::{Forward, ModelFamily, Task, TextLimits};
use crate::io::exit::Failure;
use crate::models::config::Config;
use crate::models::rules::RULES;
use crate::models::settings::{ModelSettings, Precision};
use candle_nn::VarBuilder;
use candle_transformers::models::bert;
use serde_json::json;

pub struct Bert {
    config: bert::Config,
    text: TextLimits,
}

impl Bert {
    /// Checks `config`, and converts it to candle's.
    pub fn new(mut config: Config) -> Result<Self, Failure> {
        config.assume(json!({
            "hidden_act": "gelu", "hidden_dropout_prob": 0.1, "initializer_range": 0.02,
            "layer_norm_eps": 1e-12, "max_position_embeddings": 512, "pad_token_id": 0,
            "type_vocab_size": 2,
        }));
        if matches!(config.text("hidden_act"), Some("gelu_new" | "gelu_pytorch_tanh")) {
            config.set("hidden_act", "geluapproximate");
        }
        config.require("position_embedding_type", "absolute")?;
        config.ratio("hidden_size", "num_attention_heads")?;
        config.size_up_to("num_hidden_layers", RULES.most_layers)?;
        config.size("intermediate_size")?;
        config.size("type_vocab_size")?;
        // Given a model_type, candle answers any failure, a refusal too, by loading everything a
        // second time.
        config.remove("model_type");
        let text = TextLimits {
            vocabulary: config.size("vocab_size")?,
            positions: config.size("max_position_embeddings")?,
        };
        Ok(Self { config: config.for_candle()?, text })
    }
}

impl ModelFamily for Bert {
    fn name(&self) -> &'static str {
        "bert"
    }

    fn task(&self) -> Task {
        Task::Encode(self.text)
    }

    /// It runs only in f32, because candle's attention mask is `f32::MIN`, which is infinite in a
    /// narrower type.
    fn precision(&self) -> Precision {
        Precision::OnlyF32
    }

    fn output_shape(&self, settings: &ModelSettings) -> Vec<usize> {
        vec![settings.batch, settings.sequence_length, self.config.hidden_size]
    }

    fn load(&self, weights: VarBuilder<'static>) -> candle_core::Result<Forward> {
        let model = bert::BertModel::load(weights, &self.config)?;
        Ok(Box::new(move |tokens, _| model.forward(tokens, &tokens.zeros_like()?, None)))
    }

    /// A checkpoint that has a head keeps the encoder's tensors under `bert.`.
    fn alias(&self, name: &str) -> Option<String> {
        Some(format!("bert.{name}"))
    }
}
