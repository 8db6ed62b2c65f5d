//! Tiny models on disk: configs, real safetensors and GGUF files.

use crate::bench::Bench;
use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use candle_nn::{VarBuilder, VarMap};
use candle_transformers::models::llama::{Llama, LlamaConfig};
use serde_json::json;
use std::collections::HashMap;

/// One vocabulary-sized matrix of `decoder`, in f32.
pub const EMBEDDINGS_MIB: u64 = 8;

pub fn decoder(model_type: &str) -> serde_json::Value {
    json!({
        "model_type": model_type, "hidden_size": 256, "intermediate_size": 512,
        "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
        "vocab_size": 8192, "rms_norm_eps": 1e-5, "max_position_embeddings": 1024,
        "sliding_window": null, "torch_dtype": "bfloat16",
    })
}

pub fn with(
    mut config: serde_json::Value,
    key: &str,
    value: impl Into<serde_json::Value>,
) -> serde_json::Value {
    config[key] = value.into();
    config
}

/// The tensors of `decoder("llama")`, under the names that candle's own model asks for.
pub fn llama_tensors() -> HashMap<String, Tensor> {
    let config =
        serde_json::from_value::<LlamaConfig>(decoder("llama")).unwrap().into_config(false);
    let variables = VarMap::new();
    Llama::load(VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu), &config).unwrap();
    let variables = variables.data().lock().unwrap();
    variables
        .iter()
        .map(|(name, tensor)| (name.clone(), tensor.to_dtype(DType::BF16).unwrap()))
        .collect()
}

impl Bench {
    pub fn write_config(&self, folder: &str, config: &serde_json::Value) {
        self.write(&format!("{folder}/config.json"), serde_json::to_string_pretty(config).unwrap());
    }

    pub fn write_tensors(&self, name: &str, tensors: &HashMap<String, Tensor>) {
        candle_core::safetensors::save(tensors, self.path(name)).unwrap();
    }

    pub fn write_gguf(&self, name: &str, architecture: &str) {
        let quantised = |shape: &[usize], dtype| {
            QTensor::quantize(&Tensor::randn(0f32, 0.1, shape, &Device::Cpu).unwrap(), dtype)
                .unwrap()
        };
        let (embeddings, matrix) =
            (quantised(&[512, 64], GgmlDType::Q8_0), quantised(&[64, 64], GgmlDType::Q4_0));
        let norm = quantised(&[64], GgmlDType::F32);
        let matrices =
            ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
                .map(|name| format!("blk.0.{name}.weight"));
        let mut tensors = vec![("token_embd.weight", &embeddings)];
        tensors.extend(
            ["output_norm.weight", "blk.0.attn_norm.weight", "blk.0.ffn_norm.weight"]
                .map(|name| (name, &norm)),
        );
        tensors.extend(matrices.iter().map(|name| (name.as_str(), &matrix)));
        let metadata = [
            ("general.architecture", &Value::String(architecture.into())),
            ("llama.block_count", &Value::U32(1)),
            ("llama.embedding_length", &Value::U32(64)),
            ("llama.attention.head_count", &Value::U32(2)),
            ("llama.attention.head_count_kv", &Value::U32(2)),
            ("llama.rope.dimension_count", &Value::U32(32)),
            ("llama.attention.layer_norm_rms_epsilon", &Value::F32(1e-5)),
        ];
        gguf_file::write(&mut std::fs::File::create(self.path(name)).unwrap(), &metadata, &tensors)
            .unwrap();
    }
}
