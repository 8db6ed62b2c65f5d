//! Words the failure of a model that no runtime here can run, with the ways out.

use super::candle::Candle;
use super::config::Config;
use super::origin::{INDEX, ModelOrigin, WEIGHTS, weight_files};
use super::request::Wanted;
use crate::io::exit::{Failure, Status};
use crate::io::size::held_mib;
use crate::io::words::or_empty;
use std::path::Path;

pub fn no_cuda_feature() -> Failure {
    Status::Error.because(
        "this build has candle only for the CPU. For the GPU, install the CUDA toolkit and run \
         `cargo install --locked --path . --features cuda` in minvram's source folder. Or add \
         --device cpu, which measures host memory",
    )
}

pub fn gguf() -> String {
    "transformers would widen a GGUF file to 16 bits. Measure llama.cpp on it instead: minvram find \
     -- COMMAND"
        .into()
}

/// What can be told of a model at once, with no Python and no GPU.
struct Known {
    /// A sentence on the size of its weights.
    size: Option<String>,
    why_not_candle: Option<Failure>,
}

impl Known {
    /// Fails on a wrong name or parameter, which matters more than what this machine lacks.
    fn of(candle: &mut Candle, wanted: Wanted, origin: &ModelOrigin) -> Result<Self, Failure> {
        // A whole GGUF file is not downloaded just to be refused.
        let located =
            (!matches!(origin, ModelOrigin::GgufOnHub(..))).then(|| candle.locate(wanted));
        let why_not_candle = match located {
            Some(Ok(_)) => {
                let mib = held_mib(candle.size(wanted)?.1.bytes);
                let size =
                    format!("The weights alone take {mib} MiB, and a run needs more than that");
                return Ok(Self { size: Some(size), why_not_candle: None });
            }
            Some(Err(failure)) if !has_a_config(origin) => return Err(failure),
            Some(Err(lack)) => Some(lack),
            None => None,
        };
        let words = |bytes| format!("The weights take {} MiB on disk", held_mib(bytes));
        Ok(Self { size: stored_bytes(origin).map(words), why_not_candle })
    }
}

/// Adds to `no_gpu`, the reason why this machine has none, what can still be done and told.
pub fn without_a_gpu(
    candle: &mut Candle,
    wanted: Wanted,
    origin: &ModelOrigin,
    no_gpu: &Failure,
) -> Failure {
    let size = match Known::of(candle, wanted, origin) {
        Ok(known) => known.size,
        Err(mistake @ Failure::BadInput(_)) => return mistake,
        Err(_) => None,
    };
    no_gpu.status().because(format!(
        "{}. Or add --device cpu, which measures host memory{}",
        no_gpu.reason(),
        or_empty(size.map(|size| format!(". {size}")))
    ))
}

/// Joins the reasons of the runtimes that were considered, and adds the size of the weights.
pub fn failure(
    candle: &mut Candle,
    wanted: Wanted,
    origin: &ModelOrigin,
    mut why_not_candle: Option<Failure>,
    why_not_transformers: Option<String>,
) -> Failure {
    let Known { size, why_not_candle: lack } = match Known::of(candle, wanted, origin) {
        Ok(known) => known,
        Err(mistake) => return mistake,
    };
    // A build for the GPU would not help with a model that candle lacks.
    why_not_candle = why_not_candle.map(|first| lack.unwrap_or(first));
    let is_a_mistake = match &why_not_candle {
        Some(failure) => matches!(failure, Failure::BadInput(_)),
        None => origin.is_gguf(),
    };
    let mut reasons = Vec::from_iter(why_not_transformers);
    reasons.extend(why_not_candle.map(|failure| failure.reason().to_string()));
    let mut text = match &reasons[..] {
        [only] => only.clone(),
        both => format!("neither runtime can run this model here.\n  - {}", both.join(".\n  - ")),
    };
    if let Some(size) = size {
        let gap = if reasons.len() > 1 { '\n' } else { ' ' };
        text += &format!(".{gap}{size}");
    }
    if is_a_mistake { Failure::BadInput(text) } else { Status::Error.because(text) }
}

fn has_a_config(origin: &ModelOrigin) -> bool {
    match origin {
        ModelOrigin::Hub(repository) => repository.has_cached_config(),
        _ => !origin.is_gguf(),
    }
}

/// The size of the files that hold the weights, where that is known without downloading them.
fn stored_bytes(origin: &ModelOrigin) -> Option<u64> {
    let in_index = |index: &Path| Config::read(index).ok()?.get("metadata")?["total_size"].as_u64();
    match origin {
        ModelOrigin::Local(path) => {
            let files = weight_files(path).ok()?;
            let sum: Option<u64> = files.iter().map(|it| Some(it.metadata().ok()?.len())).sum();
            sum.or_else(|| in_index(&path.with_file_name(INDEX)))
        }
        ModelOrigin::Hub(repository) => (repository.size_of(WEIGHTS))
            .or_else(|| in_index(&repository.first_of(&[INDEX]).ok()??)),
        ModelOrigin::GgufOnHub(repository, file) => repository.size_of(file),
        ModelOrigin::Preset(_) | ModelOrigin::Gguf(_) => None,
    }
}
