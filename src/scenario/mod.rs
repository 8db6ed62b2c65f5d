//! Turns flags and scenario files into the cases to measure.

mod containers;
mod entry;
mod file;
mod limits;
mod matrix;
mod names;
mod options;
mod params;
mod plan;
mod shard;
mod shells;
mod template;
mod values;

pub use entry::{RunChoices, parse_name};
pub use limits::{Limits, Metric, Tolerance};
pub use options::{Choices, Jobs, MOST_JOBS, Options, Strategy, TrialChoices};
pub use plan::{Plan, Request, WorkloadChoices};
pub use shard::stable_hash;
pub use shells::{is_inert, quoted};
pub use template::{DIR, LIMITS, PORT, Template, Values};

use crate::io::text_file::Place;
use std::path::PathBuf;

/// One workload with one set of parameters.
pub struct Case {
    pub name: String,
    pub place: Place,
    pub workload: Workload,
    pub environment: Vec<(String, Template)>,
    /// Its scenario file's folder.
    pub folder: Option<PathBuf>,
    pub server: Option<Server>,
    pub options: Options,
    pub limits: Limits,
}

/// For a workload that does not exit by itself.
#[derive(Clone)]
pub struct Server {
    pub ready_url: Template,
    /// A script for `sh`.
    pub load: Option<Template>,
}

impl Case {
    /// The words of its command that name a file.
    pub fn files(&self) -> Vec<PathBuf> {
        let Workload::Command(words) = &self.workload else {
            return Vec::new();
        };
        let folder = self.folder.clone().unwrap_or_default();
        words.iter().map(|word| folder.join(word.text())).filter(|path| path.is_file()).collect()
    }
}

impl Server {
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.load.iter().chain([&self.ready_url])
    }
}

pub enum Workload {
    /// Never empty.
    Command(Vec<Template>),
    Model {
        name: String,
        values: Values,
    },
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}
