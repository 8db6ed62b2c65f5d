//! A model as candle needs it: the family that its config names, and where its files are.

use super::candle_error::cause;
use super::checkpoint_files::{
    WEIGHTS_OR_INDEX, config_of, has_weights, weight_files, weight_files_in_cache,
};
use super::config::{CONFIG, Config};
use super::families::gguf::Gguf;
use super::families::{self, ModelFamily, NO_QUANTISATION, WeightCount};
use super::hub::Repository;
use super::origin::ModelOrigin;
use super::presets::Preset;
use super::request::Network;
use super::rules::RULES;
use super::weights::Checkpoint;
use crate::io::exit::Failure;
use anyhow::Result;
use candle_core::DType;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The name of a language model's tokenizer, beside its config.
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
        let config = repository.require_with_any(CONFIG, &RULES.quantisation_files)?;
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
                repository.first_of(&WEIGHTS_OR_INDEX)?;
                for file in weight_files_in_cache(&repository.to_string(), config)? {
                    repository.require(&file.file_name().unwrap_or_default().to_string_lossy())?;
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
    for name in &RULES.quantisation_files {
        let file = path.with_file_name(name);
        if file.exists() {
            return Err(Failure::BadInput(format!("{}: {NO_QUANTISATION}", file.display())));
        }
    }
    families::of(Config::read(path)?)
}
