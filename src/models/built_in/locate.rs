//! Turns a model's name into its files: a preset, a local path or a Hugging Face id.

use super::cause;
use super::config::{CONFIG, Config};
use super::families::gguf::Gguf;
use super::families::{self, Family, WeightCount};
use super::hub::Repository;
use super::presets::{PRESETS, Preset};
use super::weights::Checkpoint;
use crate::io::exit::Failure;
use crate::models::Network;
use anyhow::{Result, bail};
use candle_core::DType;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// The file that holds a model's weights, where they are in one piece.
const WEIGHTS: &str = "model.safetensors";
/// The file that says which shard holds each tensor, where the weights are in several.
const INDEX: &str = "model.safetensors.index.json";
/// The files beside a config that declare a quantisation: ModelOpt's, AutoGPTQ's and AutoAWQ's.
const QUANTISATION_FILES: [&str; 3] =
    ["hf_quant_config.json", "quantize_config.json", "quant_config.json"];
pub const TOKENIZER: &str = "tokenizer.json";

/// A model that has been found: its architecture, and where it comes from.
pub struct Model {
    pub family: Arc<dyn Family>,
    pub source: Source,
}

/// Where a model's config and weights come from.
pub enum Source {
    Preset(&'static Preset),
    /// A local or downloaded GGUF file, and the count of its weights.
    Gguf(PathBuf, WeightCount),
    /// The path of a config, or of one safetensors file with its config beside it.
    Local(PathBuf),
    /// A Hugging Face repository, and the path of its config in the cache.
    Hub(Repository, PathBuf),
}

impl Model {
    /// Finds the model that `name` means: a preset, else a path, else a Hugging Face id. A relative
    /// path is taken from `base`.
    pub fn locate(name: &str, base: &Path, network: Network) -> Result<Self> {
        let path = base.join(name);
        if let Some(preset) = Preset::named(name) {
            return Ok(Self::preset(preset)?);
        }
        if !name.is_empty() && path.exists() {
            return Ok(Self::local(&std::path::absolute(path)?)?);
        }
        match Repository::named(name, network) {
            Some((_, None)) if name.to_ascii_lowercase().ends_with("gguf") => {
                bail!(Failure::BadInput(format!(
                    "{name} holds GGUF files: name one, as {name}/FILE.gguf"
                )))
            }
            Some((repository, None)) => Self::on_hub(repository),
            Some((repository, Some(gguf))) => Ok(Self::local(&repository.require(gguf)?)?),
            None => bail!(Failure::BadInput(format!(
                "the model {name:?} is no preset, no file or folder, and no Hugging Face id \
                 (OWNER/NAME, or OWNER/NAME/FILE.gguf). The presets are {}",
                PRESETS.iter().map(|preset| preset.name).join(", ")
            ))),
        }
    }

    pub fn preset(preset: &'static Preset) -> Result<Self, Failure> {
        Ok(Self { family: families::of(preset.config()?)?, source: Source::Preset(preset) })
    }

    /// Reads a repository's config, and downloads it first if the cache lacks it.
    fn on_hub(repository: Repository) -> Result<Self> {
        let config = repository.require_with_any(CONFIG, &QUANTISATION_FILES)?;
        Ok(Self { family: family_at(&config)?, source: Source::Hub(repository, config) })
    }

    /// Opens the model at `path`: a folder, a config, a safetensors file or a GGUF file.
    pub fn local(path: &Path) -> Result<Self, Failure> {
        let config = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            _ if path.is_dir() => return Self::local(&main_file(path)?),
            Some(extension) if extension == "json" => path.to_owned(),
            Some(extension) if extension == "safetensors" => path.with_file_name(CONFIG),
            // Some tools store GGUF files under a bare hash.
            _ => {
                let gguf = Gguf::new(path)?;
                return Ok(Self {
                    source: Source::Gguf(path.to_owned(), gguf.weight_count),
                    family: Arc::new(gguf),
                });
            }
        };
        Ok(Self { family: family_at(&config)?, source: Source::Local(path.to_owned()) })
    }

    /// The preset name or path by which the child process finds this model, with no network.
    pub fn address(&self) -> OsString {
        match &self.source {
            Source::Preset(preset) => preset.name.into(),
            Source::Gguf(path, _) | Source::Local(path) | Source::Hub(_, path) => path.into(),
        }
    }

    /// Whether the user has pointed at weights, and not only at a name or a config.
    pub fn has_local_weights(&self) -> bool {
        match &self.source {
            Source::Gguf(..) => true,
            Source::Local(path) => {
                weight_files(path).is_ok_and(|files| files.iter().any(|file| file.exists()))
            }
            Source::Preset(_) | Source::Hub(..) => false,
        }
    }

    /// Downloads the real weights, and returns the same model as local files. Returns `None` if the
    /// model is local already.
    pub fn download_weights(&self, network: Network) -> Result<Option<Self>> {
        match &self.source {
            Source::Preset(preset) => {
                Self::on_hub(Repository::new(preset.repository, network))?.download_weights(network)
            }
            Source::Gguf(..) | Source::Local(_) => Ok(None),
            Source::Hub(repository, config) => {
                match repository.first_of(&[WEIGHTS, INDEX])? {
                    None => {
                        bail!(Failure::BadInput(format!(
                            "{repository} has no {WEIGHTS}: use weights=random"
                        )))
                    }
                    Some(index) if index.ends_with(INDEX) => shard_names(&index)?
                        .iter()
                        .try_for_each(|name| repository.require(name).map(drop))?,
                    Some(_) => {}
                }
                if matches!(self.family.task(), families::Task::Generate(_)) {
                    // It only makes the log readable, so a failure must not stop the measurement.
                    let _ = repository.first_of(&[TOKENIZER]);
                }
                Ok(Some(Self {
                    family: self.family.clone(),
                    source: Source::Local(config.clone()),
                }))
            }
        }
    }

    /// Opens the model's safetensors files. Returns `None` unless it is a [`Source::Local`].
    pub fn checkpoint(&self) -> Result<Option<Arc<Checkpoint>>, Failure> {
        let Source::Local(path) = &self.source else {
            return Ok(None);
        };
        match Checkpoint::open(&weight_files(path)?, &self.family) {
            Ok(checkpoint) => Ok(Some(Arc::new(checkpoint))),
            Err(error) => Err(Failure::BadInput(format!(
                "cannot read the weights: {}. With weights=random, the config alone is enough",
                cause(error)
            ))),
        }
    }

    /// Counts the weights and their size in `dtype`, and checks that any `checkpoint` has them all.
    /// A GGUF file's are counted as they are stored.
    pub fn count_weights(
        &self,
        checkpoint: Option<Arc<Checkpoint>>,
        dtype: DType,
    ) -> Result<WeightCount, Failure> {
        if let Source::Gguf(_, weight_count) = self.source {
            return Ok(weight_count);
        }
        WeightCount::of(&self.family, checkpoint, dtype).map_err(|error| {
            Failure::BadInput(format!("{}: {}", self.address().display(), cause(error)))
        })
    }
}

/// The family of the config at `path`. Fails if a file beside it says that it is quantised.
fn family_at(path: &Path) -> Result<Arc<dyn Family>, Failure> {
    match QUANTISATION_FILES.map(|name| path.with_file_name(name)).iter().find(|it| it.exists()) {
        Some(file) => {
            Err(Failure::BadInput(format!("{}: {}", file.display(), families::no_quantisation())))
        }
        None => families::of(Config::read(path)?),
    }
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
            Err(Failure::BadInput(format!("{} has no {CONFIG} and no GGUF file", folder.display())))
        }
        count => {
            Err(Failure::BadInput(format!("{} has {count} GGUF files: name one", folder.display())))
        }
    }
}

/// The safetensors files that go with the `path` of a [`Source::Local`]. They may not exist.
fn weight_files(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    let index = path.with_file_name(INDEX);
    if index.exists() && !path.with_file_name(WEIGHTS).exists() {
        return Ok(shard_names(&index)?.iter().map(|name| path.with_file_name(name)).collect());
    }
    let is_config =
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    Ok(vec![if is_config { path.with_file_name(WEIGHTS) } else { path.to_owned() }])
}

/// Reads the names of the shard files from a safetensors index.
fn shard_names(index: &Path) -> Result<BTreeSet<String>, Failure> {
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
