//! Finds a model's files for candle, and the family that its config names.

use super::candle_error::cause;
use super::config::{CONFIG, Config};
use super::families::gguf::Gguf;
use super::families::{self, ModelFamily, WeightCount};
use super::hub::Repository;
use super::origin::{
    INDEX, ModelOrigin, WEIGHTS, config_of, has_weights, shard_names, weight_files,
};
use super::presets::Preset;
use super::request::Network;
use super::weights::Checkpoint;
use crate::io::exit::Failure;
use anyhow::{Result, bail};
use candle_core::DType;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The files beside a config that declare a quantisation: ModelOpt's, AutoGPTQ's and AutoAWQ's.
const QUANTISATION_FILES: [&str; 3] =
    ["hf_quant_config.json", "quantize_config.json", "quant_config.json"];
pub const TOKENIZER: &str = "tokenizer.json";

/// A model that has been found: its architecture, and where it comes from.
pub struct CandleModel {
    pub family: Arc<dyn ModelFamily>,
    pub source: ModelSource,
}

/// Where a model's config and weights come from.
pub enum ModelSource {
    Preset(&'static Preset),
    /// A local or downloaded GGUF file, and the count of its weights.
    Gguf(PathBuf, WeightCount),
    /// The path of a config, or of one safetensors file with its config beside it.
    Local(PathBuf),
    /// A Hugging Face repository, and the path of its config in the cache.
    Hub(Repository, PathBuf),
}

impl CandleModel {
    /// Reads the model at `origin`, and downloads its config or its GGUF file if need be.
    pub fn locate(origin: &ModelOrigin) -> Result<Self> {
        Ok(match origin {
            ModelOrigin::Preset(preset) => Self::preset(preset)?,
            ModelOrigin::Local(path) | ModelOrigin::Gguf(path) => Self::local(path)?,
            ModelOrigin::Hub(repository) => Self::on_hub(repository.clone())?,
            ModelOrigin::GgufOnHub(repository, file) => Self::local(&repository.require(file)?)?,
        })
    }

    pub fn preset(preset: &'static Preset) -> Result<Self, Failure> {
        Ok(Self { family: families::of(preset.config()?)?, source: ModelSource::Preset(preset) })
    }

    /// Reads a repository's config, and downloads it first if the cache lacks it.
    fn on_hub(repository: Repository) -> Result<Self> {
        let config = repository.require_with_any(CONFIG, &QUANTISATION_FILES)?;
        Ok(Self { family: family_at(&config)?, source: ModelSource::Hub(repository, config) })
    }

    /// Opens the model at `path`: a config, a safetensors file or a GGUF file.
    pub fn local(path: &Path) -> Result<Self, Failure> {
        let Some(config) = config_of(path) else {
            let gguf = Gguf::new(path)?;
            let source = ModelSource::Gguf(path.to_owned(), gguf.weight_count);
            return Ok(Self { source, family: Arc::new(gguf) });
        };
        Ok(Self { family: family_at(&config)?, source: ModelSource::Local(path.to_owned()) })
    }

    /// The preset name or path by which the child process finds this model, with no network.
    pub fn address(&self) -> OsString {
        match &self.source {
            ModelSource::Preset(preset) => preset.name.into(),
            ModelSource::Gguf(path, _) | ModelSource::Local(path) | ModelSource::Hub(_, path) => {
                path.into()
            }
        }
    }

    /// Whether the user has pointed at weights, and not only at a name or a config.
    pub fn has_local_weights(&self) -> bool {
        match &self.source {
            ModelSource::Gguf(..) => true,
            ModelSource::Local(path) => has_weights(path),
            ModelSource::Preset(_) | ModelSource::Hub(..) => false,
        }
    }

    /// Downloads the real weights, and returns the same model as local files. Returns `None` if the
    /// model is local already.
    pub fn download_weights(&self, network: Network) -> Result<Option<Self>> {
        match &self.source {
            ModelSource::Preset(preset) => {
                Self::on_hub(Repository::new(preset.repository, network))?.download_weights(network)
            }
            ModelSource::Gguf(..) | ModelSource::Local(_) => Ok(None),
            ModelSource::Hub(repository, config) => {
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
                    source: ModelSource::Local(config.clone()),
                }))
            }
        }
    }

    /// Opens the model's safetensors files. Returns `None` unless it is a [`ModelSource::Local`].
    pub fn checkpoint(&self) -> Result<Option<Arc<Checkpoint>>, Failure> {
        let ModelSource::Local(path) = &self.source else {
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
        if let ModelSource::Gguf(_, weight_count) = self.source {
            return Ok(weight_count);
        }
        WeightCount::of(&self.family, checkpoint, dtype).map_err(|error| {
            Failure::BadInput(format!("{}: {}", self.address().display(), cause(error)))
        })
    }
}

/// The family of the config at `path`. Fails if a file beside it says that it is quantised.
fn family_at(path: &Path) -> Result<Arc<dyn ModelFamily>, Failure> {
    match QUANTISATION_FILES.map(|name| path.with_file_name(name)).iter().find(|it| it.exists()) {
        Some(file) => {
            Err(Failure::BadInput(format!("{}: {}", file.display(), families::no_quantisation())))
        }
        None => families::of(Config::read(path)?),
    }
}
