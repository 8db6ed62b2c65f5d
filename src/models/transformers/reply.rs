//! The replies of the model runner. `python/runner/__main__.py` prints each as one line of JSON.

use crate::models::settings::Inputs;
use serde::Deserialize;

/// The last line that the runner prints.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Described(Described),
    Downloaded(Downloaded),
    /// The packages that this Python lacks.
    Missing(String),
    Mistake(String),
    Unavailable(String),
    /// Not the runner's: a Python that nobody chose is not there.
    NoPython,
}

/// What transformers makes of a config.
#[derive(Clone, Deserialize)]
pub struct Described {
    /// Those of transformers and PyTorch.
    pub versions: String,
    pub class: String,
    /// The config's path. A preset has none.
    pub config: Option<String>,
    pub parameters: u64,
    /// The type that the config says the weights are stored in.
    pub dtype: String,
    /// The name of its method.
    pub quantisation: Option<String>,
    pub inputs: Inputs,
    #[serde(default)]
    pub caveats: Vec<String>,
}

/// Real weights that are on disk.
#[derive(Clone, Deserialize)]
pub struct Downloaded {
    pub config: String,
    pub bytes: u64,
}
