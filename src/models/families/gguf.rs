//! Llama from a quantised GGUF file.

use super::family::{Forward, ModelFamily, SUPPORTED, Task, TextLimits, WeightCount};
use crate::io::exit::Failure;
use crate::models::candle_error::cause;
use crate::models::settings::{ModelSettings, Precision};
use anyhow::{Context, ensure};
use candle_core::quantized::gguf_file::Content;
use candle_nn::VarBuilder;
use candle_transformers::models::quantized_llama::{MAX_SEQ_LEN, ModelWeights};
use std::fs::File;
use std::io::BufReader;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

/// A GGUF file whose header has been checked.
pub struct Gguf {
    path: PathBuf,
    vocabulary: usize,
    pub weight_count: WeightCount,
}

/// Opens a GGUF file and reads its header. A panic in candle's reader becomes an error.
pub fn open(path: &Path) -> candle_core::Result<(Content, BufReader<File>)> {
    let mut file = BufReader::new(File::open(path)?);
    // candle divides by the header's alignment, even where that is zero.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let content = panic::catch_unwind(AssertUnwindSafe(|| Content::read(&mut file)));
    panic::set_hook(hook);
    Ok((content.unwrap_or_else(|_| candle_core::bail!("its header is damaged"))?, file))
}

impl Gguf {
    /// Checks the file at `path`. Any problem is bad input, and its message names the file.
    pub fn new(path: &Path) -> Result<Self, Failure> {
        Self::inspect(path)
            .map_err(|error| Failure::BadInput(format!("{}: {}", path.display(), cause(error))))
    }

    /// Checks that the file is whole and holds a Llama that candle can run, and counts its weights.
    fn inspect(path: &Path) -> anyhow::Result<Self> {
        let (content, file) = open(path).context(
            "not a config.json, a safetensors file, or a GGUF file of types that candle reads \
             (F16, F32, Q4_0 to Q8_0, and the K types)",
        )?;
        let entry = |key: &str| content.metadata.get(key);
        let number = |key: &str| entry(key).and_then(|value| value.to_u64().ok());
        let size = |key: &str| {
            number(key).filter(|&size| size > 0).with_context(|| format!("it has no {key}"))
        };

        let architecture = entry("general.architecture").and_then(|value| value.to_string().ok());
        let architecture = architecture.map_or("", String::as_str);
        ensure!(
            architecture == "llama",
            "a GGUF file of the architecture {architecture:?} is not supported. {SUPPORTED}"
        );
        ensure!(
            number("split.count").unwrap_or(1) <= 1,
            "it is one part of a split model: merge the parts first"
        );
        ensure!(
            number("llama.expert_count").unwrap_or(0) <= 1,
            "a mixture of experts is not supported"
        );
        size("llama.attention.head_count_kv")?;
        ensure!(
            size("llama.rope.dimension_count")?
                == size("llama.embedding_length")? / size("llama.attention.head_count")?,
            "its heads are not the embedding length divided by their count, which candle assumes"
        );

        let weight_count = count_weights(&content, file.get_ref().metadata()?.len())?;
        let embeddings = content.tensor_infos.get("token_embd.weight");
        let vocabulary =
            embeddings.and_then(|tensor| tensor.shape.dims().first().filter(|&&rows| rows > 0));
        Ok(Self {
            path: path.to_owned(),
            vocabulary: *vocabulary.context("it has no token_embd.weight")?,
            weight_count,
        })
    }
}

/// Counts the tensors that a header lists. Fails if one ends past the file's `length`.
fn count_weights(content: &Content, length: u64) -> anyhow::Result<WeightCount> {
    let mut weight_count = WeightCount::default();
    for (name, tensor) in &content.tensor_infos {
        let elements =
            tensor.shape.dims().iter().fold(1u64, |count, &side| count.saturating_mul(side as u64));
        let blocks = elements / tensor.ggml_dtype.block_size() as u64;
        let bytes = blocks.saturating_mul(tensor.ggml_dtype.type_size() as u64);
        let end = content.tensor_data_offset.saturating_add(tensor.offset).saturating_add(bytes);
        ensure!(end <= length, "it is cut short, inside {name:?}: download it again");
        weight_count.parameters += elements;
        weight_count.bytes += bytes;
    }
    Ok(weight_count)
}

impl ModelFamily for Gguf {
    fn name(&self) -> &'static str {
        "llama (GGUF)"
    }

    fn task(&self) -> Task {
        Task::Generate(TextLimits { vocabulary: self.vocabulary, positions: MAX_SEQ_LEN })
    }

    fn precision(&self) -> Precision {
        Precision::Quantised
    }

    fn output_shape(&self, settings: &ModelSettings) -> Vec<usize> {
        vec![settings.batch, self.vocabulary]
    }

    fn load(&self, weights: VarBuilder<'static>) -> candle_core::Result<Forward> {
        let (content, mut file) = open(&self.path)?;
        let mut model = ModelWeights::from_gguf(content, &mut file, weights.device())?;
        Ok(Box::new(move |tokens, position| {
            if position == 0 {
                model.clear_kv_cache();
            }
            model.forward(tokens, position)
        }))
    }
}
