//! `minvram models`: the presets, and the parameters that each takes.

use super::candle::Candle;
use super::presets::PRESETS;
use super::request::{Network, Values, Wanted};
use crate::cap::Device;
use crate::io::console;
use crate::io::words::or_empty;
use anyhow::Result;
use std::path::Path;

/// The table of presets, and how to measure one.
pub fn listing() -> Result<String> {
    let mut models = Candle::new(Network::Unused);
    let mut rows = Vec::new();
    for preset in &PRESETS {
        let model = models.prepare(Wanted {
            name: preset.name,
            base: Path::new(""),
            values: &Values::new(),
            device: Device::Cuda,
            runtime: None,
            python: None,
            engine_args: &[],
            highest: None,
            environment: &[],
            is_estimated: false,
            room: None,
            cap: None,
            run_on_the_gpu: None,
        })?;
        let (parameters, weights) = (or_empty(model.parameters), model.weights.to_string());
        let dtype = model.values.get("dtype").map_or("", String::as_str);
        rows.push(
            [preset.name, &model.family, &parameters, &weights, dtype, preset.repository]
                .map(String::from),
        );
    }
    let header = ["Preset", "Family", "Parameters", "Weights, MiB", "On a GPU", "Real weights"];
    Ok(console::table(header, 2..4, rows)
        + "\n\nMeasure one with:  minvram find --model NAME [--device cpu] [--param \
           batch=1,8]\nNAME may also be a folder, a config.json, a Llama GGUF file or a Hugging \
           Face id.\nWhat candle cannot run goes to transformers, in your own Python: see \
           --runtime.\n\n--param sets batch, dtype, iterations and weights (random or real); \
           image_size for\nimages; sequence_length for text; new_tokens for models that generate.")
}
