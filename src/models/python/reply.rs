//! The replies of the model runner. `python/runner/__main__.py` prints each as one line of JSON.

use crate::io::console::printable;
use crate::io::exit::{Failure, Status};
use crate::io::secrets;
use crate::models::serving::CacheSizes;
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
    /// The answer to `vllm-describe`.
    Servable(Box<Servable>),
    /// The answer to `vllm-cache`.
    Cache(CacheSizes),
    /// This Python lacks these packages.
    Missing(String),
    /// The model's name or files are wrong, or it cannot be measured in this way.
    Mistake(String),
    /// This machine lacks something, such as a token or the network.
    Unavailable(String),
    /// A Python that minvram only guessed at could not be started. The runner never prints this.
    NoPython,
}

impl Reply {
    /// The last reply in the runner's `output`, with a refusal turned into a failure.
    pub fn in_output(output: &str) -> Option<Result<Self, Failure>> {
        // A library's error may quote the token, or an address with a password.
        let shown = |text: &str| printable(&secrets::hide_keys(text));
        Some(match output.lines().rev().find_map(|line| serde_json::from_str(line).ok())? {
            Self::Mistake(cause) => Err(Failure::BadInput(shown(&cause))),
            Self::Unavailable(cause) => Err(Status::Error.because(shown(&cause))),
            reply => Ok(reply),
        })
    }
}

/// What an answer calls a model of this `class`.
pub fn family(class: String, quantisation: Option<String>) -> String {
    match quantisation {
        Some(method) => format!("{class}, quantised with {method},"),
        None => class,
    }
}

/// What vLLM makes of a config.
#[derive(Clone, Deserialize)]
pub struct Servable {
    /// The folder or the repository to give to `vllm serve`.
    pub model: String,
    /// The versions of vLLM and PyTorch.
    pub versions: String,
    /// The class that runs the model, such as `LlamaForCausalLM`.
    pub class: String,
    /// The type that vLLM runs it in by default.
    pub dtype: String,
    /// The method with which the weights are quantised, if they are.
    pub quantisation: Option<String>,
    /// The most tokens that a request may have, its new ones included.
    pub longest: usize,
    /// The number of different tokens.
    pub vocabulary: u64,
    /// The user's own `--max-num-batched-tokens`.
    pub tokens_a_step: Option<u64>,
    pub has_tokenizer: bool,
    /// Whether it also takes images or audio.
    pub is_multimodal: bool,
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
