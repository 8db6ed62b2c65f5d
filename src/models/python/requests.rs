//! Names a model and its files to the runner.

use crate::io::exit::Failure;
use crate::models::checkpoint_files::{config_of, weight_files};
use crate::models::origin::ModelOrigin;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// A request that tells the runner where to find the config of the model at `origin`.
pub fn request_about_a_model(origin: &ModelOrigin) -> Result<Value, Failure> {
    Ok(match origin {
        ModelOrigin::Preset(preset) => json!({ "preset": preset.for_transformers().config }),
        ModelOrigin::Local(path) | ModelOrigin::Gguf(path) => {
            request_about(&local_config(path), &weight_files(path)?)
        }
        ModelOrigin::Hub(repository) | ModelOrigin::GgufOnHub(repository, _) => {
            json!({ "repository": repository.to_string() })
        }
    })
}

/// A request that names a checkpoint's files to the runner.
pub fn request_about(config: &Path, weights: &[PathBuf]) -> Value {
    let weights: Value = weights.iter().map(|file| as_json(file)).collect();
    json!({ "config": as_json(config), "weights": weights })
}

/// The config of the model whose file the user has named.
pub fn local_config(path: &Path) -> PathBuf {
    config_of(path).unwrap_or(path.to_owned())
}

pub fn as_json(path: &Path) -> Value {
    path.to_string_lossy().into()
}
