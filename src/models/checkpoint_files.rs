//! Decides which files make up a checkpoint, for both runtimes. It downloads nothing.
//!
//! A checkpoint is a config with its weights beside it: in one safetensors file, or in shards that
//! an index lists. A GGUF file holds both.

use super::config::{CONFIG, Config};
use super::rules::RULES;
use crate::io::exit::Failure;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

/// The file that holds a model's weights, where they are in one piece.
pub const WEIGHTS: &str = "model.safetensors";
/// The file that says which shard holds each tensor, where the weights are in several.
pub const INDEX: &str = "model.safetensors.index.json";
/// The files that lead to a model's weights. The first one that exists is used.
pub const WEIGHTS_OR_INDEX: [&str; 2] = [WEIGHTS, INDEX];

/// The config that goes with a config or a safetensors file. Any other file is taken for GGUF,
/// which some tools store under a bare hash.
pub fn config_of(path: &Path) -> Option<PathBuf> {
    if has_extension(path, "json") {
        Some(path.to_owned())
    } else {
        has_extension(path, "safetensors").then(|| path.with_file_name(CONFIG))
    }
}

/// Picks the file that stands for a folder: its one GGUF file, unless it has safetensors too; else
/// its config. Repositories of GGUF files often hold the config of the unquantised model, which
/// needs several times as much memory.
pub fn main_file(folder: &Path) -> Result<PathBuf, Failure> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let ggufs = files.filter(|file| file.is_file() && has_extension(file, "gguf")).collect_vec();
    let has = |name| folder.join(name).is_file();
    if has(CONFIG) && (ggufs.is_empty() || WEIGHTS_OR_INDEX.into_iter().any(has)) {
        return Ok(folder.join(CONFIG));
    }
    let advice = &RULES.own_program;
    let problem = match &ggufs[..] {
        [only] => return Ok(only.clone()),
        [] if has("model_index.json") => {
            format!("is a pipeline of diffusers, which --model cannot run. {advice}")
        }
        [] => format!("has no {CONFIG} and no GGUF file. {advice}"),
        several => format!("has {} GGUF files: name one", several.len()),
    };
    Err(Failure::BadInput(format!("{} {problem}", folder.display())))
}

/// The safetensors files that go with `path`, a config or one such file. They may not exist.
pub fn weight_files(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    let index = path.with_file_name(INDEX);
    if index.exists() && !path.with_file_name(WEIGHTS).exists() {
        return Ok(shard_names(&index)?.iter().map(|name| path.with_file_name(name)).collect());
    }
    let is_config = has_extension(path, "json");
    Ok(vec![if is_config { path.with_file_name(WEIGHTS) } else { path.to_owned() }])
}

/// Whether any of the [`weight_files`] of `path` exists, so that there is more than a config.
pub fn has_weights(path: &Path) -> bool {
    weight_files(path).is_ok_and(|files| files.iter().any(|file| file.exists()))
}

/// The [`weight_files`] of `repository`, whose cached config is `config`. The caller must first have
/// tried to download one of [`WEIGHTS_OR_INDEX`]. Fails if the repository had neither.
pub fn weight_files_in_cache(repository: &str, config: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !WEIGHTS_OR_INDEX.iter().any(|name| config.with_file_name(name).exists()) {
        return Err(Failure::BadInput(format!(
            "{repository} has no {WEIGHTS}: use weights=random"
        )));
    }
    weight_files(config)
}

/// Reads the names of the shards from a safetensors index.
fn shard_names(index: &Path) -> Result<BTreeSet<String>, Failure> {
    let index = Config::read(index)?;
    let misshapen = || {
        index.error("weight_map", "weight_map must map each tensor to a file in the same folder")
    };
    let shard_of_tensor = index.get("weight_map").and_then(|map| map.as_object());
    let mut names = BTreeSet::new();
    for shard in shard_of_tensor.filter(|map| !map.is_empty()).ok_or_else(misshapen)?.values() {
        // The names come from the network, and must not lead out of the model's folder.
        let name = shard.as_str().filter(|name| is_a_bare_name(name)).ok_or_else(misshapen)?;
        names.insert(name.to_owned());
    }
    Ok(names)
}

/// Whether `name` is that of a file, with no folder in it.
fn is_a_bare_name(name: &str) -> bool {
    matches!(Path::new(name).components().exactly_one(), Ok(Component::Normal(_)))
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}
