//! What the rest of the program asks of a built-in model, and what it gets back.

use super::serving::VllmServer;
use crate::cap::Device;
use crate::io::exit::Failure;
use crate::io::size::Mib;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

/// Every parameter that any built-in model takes.
pub const PARAMETERS: [&str; 7] =
    ["batch", "dtype", "image_size", "iterations", "new_tokens", "sequence_length", "weights"];

/// The value of each parameter or placeholder, by its name.
pub type Values = BTreeMap<String, String>;

/// The library that runs a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Runtime {
    /// Built into minvram, for a few families
    Candle,
    /// PyTorch and transformers in your own Python, for any model that they know
    Transformers,
    /// vLLM's server in your own Python, with `batch` requests at once
    Vllm,
}

impl Runtime {
    /// Whether this build's candle can run models on `device`.
    pub fn has_candle_for(device: Device) -> bool {
        device == Device::Cpu || cfg!(feature = "cuda")
    }
}

/// Runs a command once on a case's GPU, within its `--max`, and returns the output.
pub type RunOnTheGpu<'a> = &'a dyn Fn(Vec<OsString>) -> Result<String, Failure>;

/// A model that a case asks for.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub name: &'a str,
    /// The folder that a relative path in `name` starts from.
    pub base: &'a Path,
    /// The parameters that the user gave.
    pub values: &'a Values,
    pub device: Device,
    /// The runtime that the user chose. With none, candle runs the model if it can.
    pub runtime: Option<Runtime>,
    /// The interpreter for transformers or vLLM, if one was chosen.
    pub python: Option<&'a str>,
    /// The user's further arguments for `vllm serve`.
    pub engine_args: &'a [String],
    /// The parameter that `fit` varies, and its highest value.
    pub highest: Option<(&'a str, u64)>,
    /// The variables that the case sets.
    pub environment: &'a [(String, String)],
    /// Whether it is to be estimated, which needs neither a GPU nor its weights.
    pub is_estimated: bool,
    /// The memory that the device has, where that is known.
    pub room: Option<Mib>,
    /// The most memory that any trial will be allowed.
    pub cap: Option<Mib>,
    /// `None` where the case is only checked. What needs a GPU is then left unknown.
    pub run_on_the_gpu: Option<RunOnTheGpu<'a>>,
}

/// Whether Hugging Face may be asked for what the cache lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Network {
    Allowed,
    Unused,
}

/// Whether Python may be started, which takes seconds. If not, a model that needs it fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Python {
    Allowed,
    Unused,
}

/// A model that is ready to run: the command of its trials, and what the answer says about it.
pub struct ModelRun {
    pub command: Vec<OsString>,
    pub runtime: Runtime,
    /// The `runtime` column: its name, and the versions of any libraries of the user's.
    pub runtime_label: String,
    /// candle's name for the architecture, or transformers' class.
    pub family: String,
    pub is_quantised: bool,
    /// How the run differs from what its name suggests. Each completes a sentence about the model.
    pub caveats: Vec<String>,
    /// Every parameter that applies, defaults included.
    pub values: Values,
    /// The largest value of each numeric parameter that the model takes, given the others.
    pub largest: BTreeMap<String, u64>,
    /// How many weights the model has. vLLM packs some, and so has no such count.
    pub parameters: Option<u64>,
    /// The memory that those weights take.
    pub weights: Mib,
    /// Its server, if vLLM runs it. That completes `command` for each trial.
    pub vllm: Option<VllmServer>,
}
