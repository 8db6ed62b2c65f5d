//! The rules for a model's files that hold on both runtimes: limits, signs of quantisation, and
//! retries.
//!
//! Their values are written and explained once, in the model runner's `rules.py`. That file is also
//! valid TOML, and is read as such here.

use serde::Deserialize;
use std::sync::LazyLock;

/// The assignments of `python/runner/minvram_runner/rules.py`.
#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE", deny_unknown_fields)]
pub struct ModelRules {
    pub own_program: String,
    pub largest_json_mib: u64,
    pub most_layers: usize,
    pub quantisation_keys: Vec<String>,
    pub quantisation_files: Vec<String>,
    pub unquantised_types: Vec<String>,
    pub busy_statuses: Vec<u16>,
    pub pauses: Vec<u64>,
    pub longest_pause: u64,
}

pub static RULES: LazyLock<ModelRules> = LazyLock::new(|| {
    toml::from_str(include_str!("../../python/runner/minvram_runner/rules.py"))
        .expect("rules.py is valid TOML, and has the fields of ModelRules")
});
