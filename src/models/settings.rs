//! A model's parameters: which apply, their defaults and their limits.

use super::request::Values;
use crate::cap::Device;
use candle_core::DType;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

const LARGEST_BATCH: usize = 65_536;
const IMAGE_SIZES: RangeInclusive<usize> = 32..=16_384;
const MOST_ITERATIONS: usize = 1_000_000;

/// What a model takes in and gives out, which decides its parameters. A field is `None` where it does
/// not apply to the model.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Inputs {
    /// The default side of its square images.
    pub usual_image_size: Option<usize>,
    /// The length of its longest sequence of tokens.
    pub positions: Option<usize>,
    /// The most tokens that it can generate.
    pub new_tokens: Option<usize>,
    /// Whether the generated tokens follow the input in one sequence, and so share its limit.
    pub new_tokens_take_positions: bool,
}

/// The number types that a model can run in.
#[derive(Clone, Copy)]
pub enum Precision {
    /// transformers runs it in any floating-point type. This one is the default.
    Stored(DType),
    /// candle runs it in any floating-point type. The default is this one on a GPU, and f32 on the CPU.
    Usually(DType),
    /// candle runs it only in f32.
    OnlyF32,
    /// The weights are a GGUF file's, as they are.
    Quantised,
}

/// The checked parameters of one case. A number that does not apply to the model's task is zero.
#[derive(Clone)]
pub struct ModelSettings {
    pub batch: usize,
    pub dtype: DType,
    pub image_size: usize,
    pub iterations: usize,
    pub new_tokens: usize,
    pub sequence_length: usize,
    pub has_real_weights: bool,
    /// Every parameter that applies, defaults included.
    pub values: Values,
    /// The largest value that each number may have, given the others.
    pub largest: BTreeMap<String, u64>,
}

/// Reads the `given` parameters, and records in `values` each one that is read, or its default.
struct ParameterReader<'a> {
    given: &'a Values,
    values: Values,
    largest: BTreeMap<String, u64>,
}

impl ParameterReader<'_> {
    /// Reads `name` as trimmed, lower-case text.
    fn text(&mut self, name: &str, default: impl ToString) -> String {
        let value = self
            .given
            .get(name)
            .map_or(default.to_string(), |value| value.trim().to_ascii_lowercase());
        self.values.insert(name.into(), value.clone());
        value
    }

    /// Reads `name` as a whole number in `allowed`. A default above that range is lowered to fit.
    fn count(
        &mut self,
        name: &str,
        default: usize,
        allowed: RangeInclusive<usize>,
    ) -> Result<usize, String> {
        let text = self.text(name, default.min(*allowed.end()));
        let (least, most) = (allowed.start(), allowed.end());
        self.largest.insert(name.into(), *most as u64);
        match text.parse() {
            Ok(count) if allowed.contains(&count) => Ok(count),
            _ => Err(format!(
                "{name} must be a whole number from {least} to {most} for this model, not {text:?}"
            )),
        }
    }

    /// Reads `dtype`, and rejects one that candle cannot use for this model or device.
    fn dtype(&mut self, precision: Precision, device: Device) -> Result<DType, String> {
        let default = match precision {
            Precision::Quantised => return Ok(DType::F32),
            Precision::Stored(dtype) => dtype,
            Precision::Usually(dtype) if device == Device::Cuda => dtype,
            _ => DType::F32,
        };
        let dtype = match self.text("dtype", default.as_str()).as_str() {
            "f32" | "fp32" | "float32" => DType::F32,
            "f16" | "fp16" | "float16" => DType::F16,
            "bf16" | "bfloat16" => DType::BF16,
            other => {
                return Err(format!(
                    "dtype must be f32, f16 or bf16, not {other:?}. For a quantised model, name \
                     its quantised checkpoint"
                ));
            }
        };
        match (precision, dtype, device) {
            (Precision::Stored(_), ..) => Ok(dtype),
            (Precision::OnlyF32, DType::F16 | DType::BF16, _) => {
                Err("candle runs this model only with dtype=f32: try --runtime transformers".into())
            }
            (_, DType::BF16, Device::Cpu) => {
                Err("candle has no bf16 on the CPU: use dtype=f32 or f16".into())
            }
            _ => Ok(dtype),
        }
    }

    /// Reads `weights`. The default is real if they `are_local`, and otherwise random.
    fn has_real_weights(&mut self, precision: Precision, are_local: bool) -> Result<bool, String> {
        let default = if are_local { "real" } else { "random" };
        match (self.text("weights", default).as_str(), precision) {
            ("real", _) => Ok(true),
            ("random", Precision::Quantised) => {
                Err("a GGUF file runs only with weights=real".into())
            }
            ("random", _) => Ok(false),
            (other, _) => Err(format!("weights must be random or real, not {other:?}")),
        }
    }
}

impl ModelSettings {
    /// Checks the `given` parameters and fills in defaults. Fails on one that `family` lacks.
    pub fn new(
        family: &str,
        inputs: Inputs,
        precision: Precision,
        given: &Values,
        device: Device,
        has_local_weights: bool,
    ) -> Result<Self, String> {
        let mut reader = ParameterReader { given, values: Values::new(), largest: BTreeMap::new() };
        let (mut image_size, mut sequence_length, mut new_tokens) = (0, 0, 0);
        if let Some(usual_size) = inputs.usual_image_size {
            image_size = reader.count("image_size", usual_size, IMAGE_SIZES)?;
        }
        if let Some(most) = inputs.new_tokens {
            new_tokens = reader.count("new_tokens", 16, 1..=most)?;
        }
        if let Some(positions) = inputs.positions {
            let shares_positions = inputs.new_tokens_take_positions && new_tokens > 0;
            // The last new token is not fed back, so it takes no position.
            let left = |taken: usize| (positions + 1).saturating_sub(taken);
            let most = if shares_positions { left(new_tokens) } else { positions };
            sequence_length = reader.count("sequence_length", 128, 1..=most)?;
            if shares_positions {
                reader.largest.insert("new_tokens".into(), left(sequence_length) as u64);
            }
        }
        // candle's quantised Llama fails on a prompt of several sequences.
        let largest_batch =
            if matches!(precision, Precision::Quantised) { 1 } else { LARGEST_BATCH };
        let settings = Self {
            batch: reader.count("batch", 1, 1..=largest_batch)?,
            dtype: reader.dtype(precision, device)?,
            // A second pass starts with what the first left behind, and may need more.
            iterations: reader.count("iterations", 2, 1..=MOST_ITERATIONS)?,
            has_real_weights: reader.has_real_weights(precision, has_local_weights)?,
            image_size,
            new_tokens,
            sequence_length,
            values: reader.values,
            largest: reader.largest,
        };
        match given.keys().find(|name| !settings.values.contains_key(*name)) {
            Some(name) => Err(format!(
                "{family} has no parameter {name:?}; it has {}",
                settings.values.keys().join(", ")
            )),
            None => Ok(settings),
        }
    }
}
