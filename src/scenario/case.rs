//! A case: one workload with one set of parameters, and the options to measure it with.

use super::{CaseName, Options, PORT, Template, Values};
use crate::io::text_file::Place;
use std::path::PathBuf;

/// One workload with one set of parameters.
pub struct Case {
    pub name: CaseName,
    pub place: Place,
    pub workload: Workload,
    pub environment: Vec<(String, Template)>,
    /// Its scenario file's folder.
    pub folder: Option<PathBuf>,
    pub server: Option<Server>,
    pub options: Options,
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
    /// Whether its URL lacks `{port}`, so that every copy of it would answer at the same address.
    pub fn has_fixed_url(&self) -> bool {
        self.ready_url.names().all(|name| name != PORT)
    }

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
