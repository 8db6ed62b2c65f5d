//! Words the failure of a model that no runtime here can run, with the ways out.

use super::candle::Candle;
use super::checkpoint_files::{INDEX, WEIGHTS, weight_files};
use super::config::Config;
use super::origin::ModelOrigin;
use super::request::Wanted;
use crate::io::exit::{Failure, Status};
use crate::io::size::held_mib;
use crate::io::words::or_empty;
use std::path::Path;

/// Says why candle cannot run a model on the GPU in this build.
pub fn no_cuda_feature() -> Failure {
    Status::Error.because(
        "this build has candle only for the CPU. For the GPU, install the CUDA toolkit and run \
         `cargo install --locked --path . --features cuda` in minvram's source folder. Or add \
         --device cpu, which measures host memory",
    )
}

/// Says why transformers is not given a GGUF file.
pub fn gguf_on_transformers() -> String {
    "transformers would widen a GGUF file to 16 bits. Measure llama.cpp on it instead: minvram find \
     -- COMMAND"
        .into()
}

/// What can be told of a model at once, with no Python and no GPU.
struct ModelFacts {
    /// A sentence on the size of its weights.
    size: Option<String>,
    /// Why no build of candle could run it, if that is so.
    why_not_candle: Option<Failure>,
}

impl ModelFacts {
    /// Looks the model up. Fails on a wrong name or parameter, which matters more than what this
    /// machine lacks.
    fn of(candle: &mut Candle, wanted: Wanted, origin: &ModelOrigin) -> Result<Self, Failure> {
        let why_not_candle = match origin {
            // A whole GGUF file is not downloaded just to be refused.
            ModelOrigin::GgufOnHub(..) => None,
            _ => match candle.locate(wanted) {
                Ok(_) => return Self::counted_by(candle, wanted),
                Err(failure) if has_a_config(origin) => Some(failure),
                Err(failure) => return Err(failure),
            },
        };
        let words = |bytes| format!("The weights take {} MiB on disk", held_mib(bytes));
        Ok(Self { size: stored_bytes(origin).map(words), why_not_candle })
    }

    /// What is known of a model that candle has, and so can count the weights of.
    fn counted_by(candle: &mut Candle, wanted: Wanted) -> Result<Self, Failure> {
        let (_, count) = candle.size(wanted)?;
        let mib = held_mib(count.bytes);
        let size = format!("The weights alone take {mib} MiB, and a run needs more than that");
        Ok(Self { size: Some(size), why_not_candle: None })
    }
}

/// The failure of a model on a machine with no GPU. It gives the reason in `no_gpu`, the way to
/// measure on the CPU, and the size of the weights where that is known.
pub fn without_a_gpu(
    candle: &mut Candle,
    wanted: Wanted,
    origin: &ModelOrigin,
    no_gpu: &Failure,
) -> Failure {
    let size = match ModelFacts::of(candle, wanted, origin) {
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
    why_not_candle: Option<Failure>,
    why_not_transformers: Option<String>,
) -> Failure {
    let known = match ModelFacts::of(candle, wanted, origin) {
        Ok(known) => known,
        Err(mistake) => return mistake,
    };
    // If candle lacks the model, that is the reason to give, since a build for the GPU would not help.
    let why_not_candle = why_not_candle.map(|given| known.why_not_candle.unwrap_or(given));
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
    if let Some(size) = known.size {
        let gap = if reasons.len() > 1 { '\n' } else { ' ' };
        text += &format!(".{gap}{size}");
    }
    if is_a_mistake { Failure::BadInput(text) } else { Status::Error.because(text) }
}

/// Whether the model's config is at hand, so that its name at least is right.
fn has_a_config(origin: &ModelOrigin) -> bool {
    match origin {
        ModelOrigin::Hub(repository) => repository.has_cached_config(),
        _ => !origin.is_gguf(),
    }
}

/// The size of the files that hold the weights, where that is known without downloading them.
pub fn stored_bytes(origin: &ModelOrigin) -> Option<u64> {
    let total_in = |index: &Path| Config::read(index).ok()?.get("metadata")?["total_size"].as_u64();
    match origin {
        ModelOrigin::Local(path) => {
            let files = weight_files(path).ok()?;
            let sum: Option<u64> = files.iter().map(|it| Some(it.metadata().ok()?.len())).sum();
            sum.or_else(|| total_in(&path.with_file_name(INDEX)))
        }
        ModelOrigin::Hub(repository) => repository.size_of(WEIGHTS).or_else(|| {
            let index = repository.first_of(&[INDEX]).ok().flatten()?;
            total_in(&index)
        }),
        ModelOrigin::GgufOnHub(repository, file) => repository.size_of(file),
        ModelOrigin::Preset(_) | ModelOrigin::Gguf(_) => None,
    }
}
