//! Tells what a model's name stands for, and which files go with it. It downloads nothing.

use super::config::{CONFIG, Config};
use super::hub::Repository;
use super::presets::{PRESETS, Preset};
use super::request::Network;
use crate::io::exit::{self, Failure};
use crate::io::secrets;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

/// The file that holds a model's weights, where they are in one piece.
pub const WEIGHTS: &str = "model.safetensors";
/// The file that says which shard holds each tensor, where the weights are in several.
pub const INDEX: &str = "model.safetensors.index.json";

/// The next step for a model that no runtime can run.
pub const OWN_PROGRAM: &str = "Measure the program that runs it: minvram find -- COMMAND";

/// Where a model comes from.
pub enum ModelOrigin {
    Preset(&'static Preset),
    /// The absolute path of a config, or of one safetensors file with its config beside it.
    Local(PathBuf),
    Gguf(PathBuf),
    Hub(Repository),
    /// A repository, and the name of a GGUF file in it.
    GgufOnHub(Repository, String),
}

impl ModelOrigin {
    /// What `name` means: a preset, else a path, else a Hugging Face id. A relative path is taken
    /// from `base`.
    pub fn of(name: &str, base: &Path, network: Network) -> Result<Self, Failure> {
        let path = base.join(name);
        if let Some(preset) = Preset::named(name) {
            return Ok(Self::Preset(preset));
        }
        if !name.is_empty() && path.exists() {
            let path = std::path::absolute(path).map_err(|error| exit::failure(error.into()))?;
            let file = if path.is_dir() { main_file(&path)? } else { path };
            return Ok(if config_of(&file).is_some() {
                Self::Local(file)
            } else {
                Self::Gguf(file)
            });
        }
        let (repository, name) = (Repository::named(name, network), secrets::hide_keys(name));
        match repository {
            Some((_, None)) if name.to_ascii_lowercase().ends_with("gguf") => {
                Err(Failure::BadInput(format!(
                    "{name} holds GGUF files: name one, as {name}/FILE.gguf"
                )))
            }
            Some((repository, None)) => Ok(Self::Hub(repository)),
            Some((repository, Some(file))) => Ok(Self::GgufOnHub(repository, file.into())),
            None => Err(Failure::BadInput(format!(
                "the model {name:?} is no preset, no file or folder, and no Hugging Face id \
                 (OWNER/NAME as in openai-community/gpt2, or OWNER/NAME/FILE.gguf). The presets are {}",
                PRESETS.iter().map(|preset| preset.name).join(", ")
            ))),
        }
    }

    pub fn is_gguf(&self) -> bool {
        matches!(self, Self::Gguf(_) | Self::GgufOnHub(..))
    }
}

/// The config that goes with a config or a safetensors file. Any other file is taken for GGUF,
/// which some tools store under a bare hash.
pub fn config_of(path: &Path) -> Option<PathBuf> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "json" => Some(path.to_owned()),
        "safetensors" => Some(path.with_file_name(CONFIG)),
        _ => None,
    }
}

/// Whether there are weights for the `path` of an [`ModelOrigin::Local`], and not only a config.
pub fn has_weights(path: &Path) -> bool {
    weight_files(path).is_ok_and(|files| files.iter().any(|file| file.exists()))
}

/// Picks the file that stands for a folder: its one GGUF file, unless it has safetensors too; else
/// its config. Repositories of GGUF files often hold the config of the unquantised model, which
/// needs several times as much memory.
fn main_file(folder: &Path) -> Result<PathBuf, Failure> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_gguf = |file: &PathBuf| {
        file.is_file()
            && file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
    };
    let mut ggufs = files.filter(is_gguf).collect_vec();
    let has = |name| folder.join(name).is_file();
    match ggufs.len() {
        count if has(CONFIG) && (count == 0 || has(WEIGHTS) || has(INDEX)) => {
            Ok(folder.join(CONFIG))
        }
        1 => Ok(ggufs.remove(0)),
        0 => {
            let what = match has("model_index.json") {
                true => "is a pipeline of diffusers, which --model cannot run".into(),
                false => format!("has no {CONFIG} and no GGUF file"),
            };
            Err(Failure::BadInput(format!("{} {what}. {OWN_PROGRAM}", folder.display())))
        }
        count => {
            Err(Failure::BadInput(format!("{} has {count} GGUF files: name one", folder.display())))
        }
    }
}

/// The safetensors files that go with the `path` of a [`ModelOrigin::Local`]. They may not exist.
pub fn weight_files(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    let index = path.with_file_name(INDEX);
    if index.exists() && !path.with_file_name(WEIGHTS).exists() {
        return Ok(shard_names(&index)?.iter().map(|name| path.with_file_name(name)).collect());
    }
    let is_config =
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    Ok(vec![if is_config { path.with_file_name(WEIGHTS) } else { path.to_owned() }])
}

/// Reads the names of the shard files from a safetensors index.
pub fn shard_names(index: &Path) -> Result<BTreeSet<String>, Failure> {
    let index = Config::read(index)?;
    // The names come from the network, and must not lead out of the model's folder.
    let is_plain = |name: &&str| {
        matches!(Path::new(name).components().exactly_one(), Ok(Component::Normal(_)))
    };
    let files = index.get("weight_map").and_then(|map| map.as_object());
    (files.and_then(|files| {
        files.values().map(|name| name.as_str().filter(is_plain).map(String::from)).collect()
    }))
    .ok_or_else(|| {
        index.error("weight_map", "weight_map must map each tensor to a file in the same folder")
    })
}
