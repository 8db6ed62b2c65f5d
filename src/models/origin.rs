//! Tells what a model's name stands for: a preset, a path, or a repository. It downloads nothing.

use super::checkpoint_files::{config_of, main_file};
use super::hub::Repository;
use super::presets::{PRESETS, Preset};
use super::request::Network;
use crate::io::exit::{self, Failure};
use crate::io::secrets;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Where a model comes from.
pub enum ModelOrigin {
    Preset(&'static Preset),
    /// The absolute path of a config, or of one safetensors file with its config beside it.
    Local(PathBuf),
    /// The absolute path of a GGUF file.
    Gguf(PathBuf),
    /// A repository on Hugging Face.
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
        let repository = Repository::named(name, network);
        let name = secrets::hide_keys(name);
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
