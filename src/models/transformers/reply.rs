//! The replies of the model runner. `python/runner/__main__.py` prints each as one line of JSON.

use crate::models::settings::Inputs;
use serde::Deserialize;
use std::path::PathBuf;

/// The last line that the runner prints.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The answer to `describe`.
    Described(Box<Described>),
    /// The answer to `fetch-first`: the cached config, beside which the file now lies if there is one.
    Fetched { config: PathBuf },
    /// The answer to `download`: the size of the weights, which are now on disk.
    Downloaded { bytes: u64 },
    /// This Python lacks these packages.
    Missing(String),
    /// The model's name or files are wrong, or it cannot be measured in this way.
    Mistake(String),
    /// This machine lacks something, such as a token or the network.
    Unavailable(String),
    /// A Python that minvram only guessed at could not be started. The runner never prints this.
    NoPython,
}

/// What transformers makes of a config.
#[derive(Clone, Deserialize)]
pub struct Described {
    /// The versions of transformers and PyTorch.
    pub versions: String,
    /// The class that runs the model, such as `LlamaForCausalLM`.
    pub class: String,
    /// The config's path. A preset has none.
    pub config: Option<String>,
    pub parameters: u64,
    /// The type that the config says the weights are stored in.
    pub dtype: String,
    /// The method with which the weights are quantised, if they are.
    pub quantisation: Option<String>,
    pub inputs: Inputs,
    /// How the run differs from what the model's name suggests.
    #[serde(default)]
    pub caveats: Vec<String>,
}
