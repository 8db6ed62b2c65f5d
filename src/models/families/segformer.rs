//! SegFormer, with its semantic segmentation head.

use super::family::{Forward, ModelFamily, Task};
use crate::io::exit::Failure;
use crate::models::config::Config;
use crate::models::settings::{ModelSettings, Precision};
use candle_core::{DType, Module};
use candle_nn::VarBuilder;
use candle_transformers::models::segformer;
use serde_json::json;

const MOST_STAGES: usize = 16;
/// The largest hidden size that a stage may have.
const WIDEST: usize = 1 << 16;
/// The limit on a stage's other numbers: its depth, stride and the like.
const LARGEST_COUNT: usize = 256;

pub struct SegFormer {
    config: segformer::Config,
    labels: usize,
}

impl SegFormer {
    /// Checks `config`, and converts it to candle's.
    pub fn new(mut config: Config) -> Result<Self, Failure> {
        config.require_head("ForSemanticSegmentation")?;
        config.assume(json!({
            "num_channels": 3, "num_encoder_blocks": 4, "sr_ratios": [8, 4, 2, 1],
            "patch_sizes": [7, 3, 3, 3], "strides": [4, 2, 2, 2],
            "num_attention_heads": [1, 2, 5, 8], "mlp_ratios": [4, 4, 4, 4],
            "hidden_act": "gelu", "layer_norm_eps": 1e-6,
        }));
        let stages = config.size_up_to("num_encoder_blocks", MOST_STAGES)?;
        config.sizes("hidden_sizes", stages, WIDEST)?;
        for key in
            ["depths", "sr_ratios", "patch_sizes", "strides", "num_attention_heads", "mlp_ratios"]
        {
            config.sizes(key, stages, LARGEST_COUNT)?;
        }
        config.size("num_channels")?;
        config.size("decoder_hidden_size")?;
        Ok(Self { labels: config.labels()?, config: config.for_candle()? })
    }
}

impl ModelFamily for SegFormer {
    fn name(&self) -> &'static str {
        "segformer"
    }

    fn task(&self) -> Task {
        Task::Image { channels: self.config.num_channels, usual_size: 512 }
    }

    fn precision(&self) -> Precision {
        Precision::Usually(DType::F32)
    }

    /// The output has a score for each label and each patch of the first stage.
    fn output_shape(&self, settings: &ModelSettings) -> Vec<usize> {
        let side =
            (settings.image_size - self.config.patch_sizes[0] % 2) / self.config.strides[0] + 1;
        vec![settings.batch, self.labels, side, side]
    }

    fn load(&self, weights: VarBuilder<'static>) -> candle_core::Result<Forward> {
        let model = segformer::SemanticSegmentationModel::new(&self.config, self.labels, weights)?;
        Ok(Box::new(move |images, _| model.forward(images)))
    }
}
