//! Well-known models, by the sizes in their published configs. They need no download.

use super::config::Config;
use crate::io::exit::Failure;
use serde_json::{Value, json};

/// A well-known model whose config is built in.
pub struct Preset {
    pub name: &'static str,
    /// Where its real weights are, on Hugging Face.
    pub repository: &'static str,
    config: fn() -> Value,
}

/// A preset's config in transformers' format, and the repository of the real weights that go with it.
pub struct TransformersPreset {
    pub config: Value,
    pub repository: &'static str,
}

const fn preset(name: &'static str, repository: &'static str, config: fn() -> Value) -> Preset {
    Preset { name, repository, config }
}

/// Every preset, in the order that `minvram models` lists them.
#[rustfmt::skip]
pub static PRESETS: [Preset; 14] = [
    preset("resnet18", "timm/resnet18.a1_in1k", || resnet("resnet18")),
    preset("resnet50", "timm/resnet50.a1_in1k", || resnet("resnet50")),
    preset("segformer-b0", "nvidia/segformer-b0-finetuned-ade-512-512",
        || segformer([2, 2, 2, 2], [32, 64, 160, 256], 256)),
    preset("segformer-b5", "nvidia/segformer-b5-finetuned-ade-640-640",
        || segformer([3, 6, 40, 3], [64, 128, 320, 512], 768)),
    preset("minilm-l6", "sentence-transformers/all-MiniLM-L6-v2", || bert(6, 384)),
    preset("bert-base", "google-bert/bert-base-uncased", || bert(12, 768)),
    // Sizes: layers, hidden, intermediate, heads, key/value heads, vocabulary, positions.
    preset("smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct",
        || decoder("llama", [30, 576, 1536, 9, 3, 49_152, 8192], TIED)),
    preset("llama-3.2-1b", "meta-llama/Llama-3.2-1B",
        || decoder("llama", [16, 2048, 8192, 32, 8, 128_256, 131_072], TIED)),
    preset("llama-3.1-8b", "meta-llama/Llama-3.1-8B",
        || decoder("llama", [32, 4096, 14_336, 32, 8, 128_256, 131_072], UNTIED)),
    preset("llama-3.1-70b", "meta-llama/Llama-3.1-70B",
        || decoder("llama", [80, 8192, 28_672, 64, 8, 128_256, 131_072], UNTIED)),
    preset("qwen2.5-0.5b", "Qwen/Qwen2.5-0.5B-Instruct",
        || decoder("qwen2", [24, 896, 4864, 14, 2, 151_936, 32_768], TIED)),
    preset("qwen2.5-7b", "Qwen/Qwen2.5-7B-Instruct",
        || decoder("qwen2", [28, 3584, 18_944, 28, 4, 152_064, 32_768], UNTIED)),
    preset("qwen3-0.6b", "Qwen/Qwen3-0.6B",
        || decoder("qwen3", [28, 1024, 3072, 16, 8, 151_936, 40_960], TIED)),
    preset("qwen3-8b", "Qwen/Qwen3-8B",
        || decoder("qwen3", [36, 4096, 12_288, 32, 8, 151_936, 40_960], UNTIED)),
];

/// Whether the output head shares the embeddings' weights.
const TIED: bool = true;
const UNTIED: bool = false;

impl Preset {
    /// The preset with this name, ignoring case.
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn config(&self) -> Result<Config, Failure> {
        Config::parse(self.name.into(), (self.config)().to_string())
    }

    /// The same model as transformers takes it. The two differ only for a ResNet: transformers has
    /// its own, and would need another package for timm's.
    pub fn for_transformers(&self) -> TransformersPreset {
        let resnet = |layer_type, depths: [u32; 4], widths: [u32; 4]| {
            json!({
                "model_type": "resnet", "layer_type": layer_type, "depths": depths,
                "hidden_sizes": widths, "num_labels": 1000,
            })
        };
        let (config, repository) = match self.name {
            "resnet18" => (resnet("basic", [2; 4], [64, 128, 256, 512]), "microsoft/resnet-18"),
            "resnet50" => {
                (resnet("bottleneck", [3, 4, 6, 3], [256, 512, 1024, 2048]), "microsoft/resnet-50")
            }
            _ => ((self.config)(), self.repository),
        };
        TransformersPreset { config, repository }
    }
}

/// A ResNet's config, in timm's format.
fn resnet(architecture: &str) -> Value {
    json!({ "architecture": architecture, "num_classes": 1000 })
}

/// A SegFormer's config, with ADE20K's 150 labels.
fn segformer(depths: [u32; 4], widths: [u32; 4], decoder_width: u32) -> Value {
    json!({
        "model_type": "segformer", "depths": depths, "hidden_sizes": widths,
        "decoder_hidden_size": decoder_width, "num_labels": 150, "image_size": 512,
        "architectures": ["SegformerForSemanticSegmentation"],
    })
}

/// A BERT's config, with 12 heads and the uncased vocabulary.
fn bert(layers: u32, width: u32) -> Value {
    json!({
        "model_type": "bert", "num_hidden_layers": layers, "hidden_size": width,
        "intermediate_size": 4 * width, "num_attention_heads": 12, "vocab_size": 30_522,
    })
}

/// A Llama's or a Qwen's config, with weights stored as bf16.
fn decoder(model_type: &str, sizes: [u32; 7], is_tied: bool) -> Value {
    let [layers, hidden, intermediate, heads, key_value_heads, vocabulary, positions] = sizes;
    json!({
        "model_type": model_type, "num_hidden_layers": layers, "hidden_size": hidden,
        "intermediate_size": intermediate, "num_attention_heads": heads,
        "num_key_value_heads": key_value_heads, "vocab_size": vocabulary,
        "max_position_embeddings": positions, "tie_word_embeddings": is_tied, "dtype": "bfloat16",
    })
}
