//! A built-in model's parameters: which apply, their defaults and their limits.

use super::{Family, Precision, Task};
use crate::cap::Device;
use crate::models::Values;
use candle_core::DType;
use itertools::Itertools;
use std::ops::RangeInclusive;

const LARGEST_BATCH: usize = 65_536;
const IMAGE_SIZES: RangeInclusive<usize> = 32..=16_384;
const MOST_ITERATIONS: usize = 1_000_000;

/// The checked parameters of one case. A number that does not apply to the model's task is zero.
#[derive(Clone)]
pub struct Settings {
    pub batch: usize,
    pub dtype: DType,
    pub image_size: usize,
    pub iterations: usize,
    pub new_tokens: usize,
    pub sequence_length: usize,
    pub has_real_weights: bool,
    /// Every parameter that applies, defaults included.
    pub values: Values,
}

/// Reads the `given` parameters, and records in `values` each one that is read, or its default.
struct Reader<'a> {
    given: &'a Values,
    values: Values,
}

impl Reader<'_> {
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
        (text.parse().ok().filter(|count| allowed.contains(count))).ok_or_else(|| {
            format!(
                "{name} must be a whole number from {least} to {most} for this model, not {text:?}"
            )
        })
    }

    /// Reads `dtype`, and rejects one that candle cannot use for this model or device.
    fn dtype(&mut self, precision: Precision, device: Device) -> Result<DType, String> {
        let default = match precision {
            Precision::Quantised => return Ok(DType::F32),
            Precision::Usually(dtype) if device == Device::Cuda => dtype,
            _ => DType::F32,
        };
        let dtype = match self.text("dtype", default.as_str()).as_str() {
            "f32" | "fp32" | "float32" => DType::F32,
            "f16" | "fp16" | "float16" => DType::F16,
            "bf16" | "bfloat16" => DType::BF16,
            other => {
                return Err(format!(
                    "dtype must be f32, f16 or bf16, not {other:?}. For a quantised Llama, give \
                     its GGUF file"
                ));
            }
        };
        match (precision, dtype, device) {
            (Precision::OnlyF32, DType::F16 | DType::BF16, _) => {
                Err("candle runs this model only with dtype=f32".into())
            }
            (_, DType::BF16, Device::Cpu) => {
                Err("candle has no bf16 on the CPU: use dtype=f32 or f16".into())
            }
            _ => Ok(dtype),
        }
    }

    /// Reads `weights`. The default is real if they `are_local`, and otherwise random.
    fn has_real_weights(&mut self, precision: Precision, are_local: bool) -> Result<bool, String> {
        match (self.text("weights", if are_local { "real" } else { "random" }).as_str(), precision)
        {
            ("real", _) => Ok(true),
            ("random", Precision::Quantised) => {
                Err("a GGUF file runs only with weights=real".into())
            }
            ("random", _) => Ok(false),
            (other, _) => Err(format!("weights must be random or real, not {other:?}")),
        }
    }
}

impl Settings {
    /// Checks the `given` parameters and fills in defaults. Fails on one that `family` lacks.
    pub fn new(
        family: &dyn Family,
        given: &Values,
        device: Device,
        has_local_weights: bool,
    ) -> Result<Self, String> {
        let mut reader = Reader { given, values: Values::new() };
        let (mut image_size, mut sequence_length, mut new_tokens) = (0, 0, 0);
        match family.task() {
            Task::Image { usual_size, .. } => {
                image_size = reader.count("image_size", usual_size, IMAGE_SIZES)?
            }
            Task::Encode(text) => {
                sequence_length = reader.count("sequence_length", 128, 1..=text.positions)?
            }
            Task::Generate(text) => {
                new_tokens = reader.count("new_tokens", 16, 1..=text.positions)?;
                // The last new token is not fed back, so it takes no position.
                sequence_length =
                    reader.count("sequence_length", 128, 1..=text.positions + 1 - new_tokens)?;
            }
        }
        // candle's quantised Llama fails on a prompt of several sequences.
        let largest_batch =
            if matches!(family.precision(), Precision::Quantised) { 1 } else { LARGEST_BATCH };
        let settings = Self {
            batch: reader.count("batch", 1, 1..=largest_batch)?,
            dtype: reader.dtype(family.precision(), device)?,
            // A second pass starts with what the first left behind, and may need more.
            iterations: reader.count("iterations", 2, 1..=MOST_ITERATIONS)?,
            has_real_weights: reader.has_real_weights(family.precision(), has_local_weights)?,
            image_size,
            new_tokens,
            sequence_length,
            values: reader.values,
        };
        match given.keys().find(|name| !settings.values.contains_key(*name)) {
            Some(name) => Err(format!(
                "{} has no parameter {name:?}; it has {}",
                family.name(),
                settings.values.keys().join(", ")
            )),
            None => Ok(settings),
        }
    }
}
