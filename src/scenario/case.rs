//! A case: one workload with one set of parameters, and the options to measure it with.

use super::case_name::CaseName;
use super::estimating::Estimating;
use super::options::{Options, TrialChoices};
use super::range::FitGoal;
use super::shard::Shard;
use super::template::{PORT, Template};
use crate::cap::{Device, Method};
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::io::text_file::Place;
use crate::models::{Runtime, Values};
use itertools::Itertools;
use std::path::PathBuf;

/// One workload with one set of parameters.
#[derive(Clone)]
pub struct Case {
    pub name: CaseName,
    /// The name that a baseline from version 0.6 or earlier has for it, if that differs. It may hold
    /// a secret, so it is never printed or stored.
    pub former_name: Option<String>,
    /// The options that it got from the command line, and not from a file.
    pub flags: TrialChoices,
    /// The names of the parameters that it got from the command line.
    pub flagged_params: Vec<String>,
    /// Where it was written, for errors.
    pub place: Place,
    pub workload: Workload,
    pub environment: Vec<(String, Template)>,
    /// Its scenario file's folder, where its command runs.
    pub folder: Option<PathBuf>,
    pub server: Option<Server>,
    /// A script for `sh` that runs before each trial.
    pub prepare: Option<Template>,
    pub options: Options,
    /// What `fit` asks of it. The parameter that `fit` varies is left unfilled, and is not in its name.
    pub fit: Option<FitGoal>,
    /// How it is estimated, if it is not measured.
    pub estimating: Option<Estimating>,
    /// The shard that it is measured in, if its run has shards.
    pub shard: Option<Shard>,
    /// The number of cases in its run, in all shards together.
    pub total_cases: usize,
}

/// How to test a workload that does not exit by itself: when it is ready, and what work it gets.
#[derive(Clone)]
pub struct Server {
    pub ready_url: Template,
    /// A script for `sh` that gives the server its work.
    pub load: Option<Template>,
}

impl Case {
    /// Makes it an estimate. Fails if it asks for something that only a real run can show.
    pub(super) fn estimate_with(&mut self, estimating: &Estimating) -> Result<(), Failure> {
        let options = &self.options;
        let conflicts = [
            (
                options.device == Device::Cpu,
                "an estimate is of a GPU's memory: leave out the device cpu",
            ),
            (
                self.server.is_some(),
                "a server cannot be estimated. Estimate a script that does its work once",
            ),
            (
                options.runtime.is_some_and(|it| it != Runtime::Transformers),
                "a model is estimated on transformers, and not on candle or vLLM",
            ),
            (options.verify, "--verify needs a GPU, and an estimate has none"),
            (
                options.max_slowdown.is_some() || !options.require.is_empty(),
                "an estimate shows nothing of speed: leave out --require and --max-slowdown",
            ),
        ];
        if let Some((_, cause)) = conflicts.into_iter().find(|&(applies, _)| applies) {
            return Err(self.place.error(cause));
        }
        self.options.method = Method::WITH_NO_GPU;
        self.options.runtime = self.model().map(|_| Runtime::Transformers);
        self.estimating = Some(estimating.clone());
        Ok(())
    }

    /// The cap of `fit`'s trials: the one that was asked for, less the margin.
    pub fn fit_room(&self) -> Option<Mib> {
        Some(self.fit.as_ref()?.cap.saturating_sub(self.options.margin))
    }

    /// The variables that it sets to the same value in every trial.
    pub fn fixed_variables(&self) -> Vec<(String, String)> {
        let fixed = self.environment.iter().filter(|(_, value)| !value.has_placeholder());
        fixed.map(|(name, value)| (name.clone(), value.text())).collect()
    }

    /// The name of its trial with this `value` of the parameter that `fit` varies.
    pub fn name_at(&self, value: Option<u64>) -> CaseName {
        match self.fit.as_ref().zip(value) {
            Some((goal, value)) => self.name.with(&goal.parameter, &value.to_string()),
            None => self.name.clone(),
        }
    }

    /// The path of its scenario file, as the user wrote it.
    pub fn scenario(&self) -> Option<&str> {
        Some(self.place.file_and_line()?.0)
    }

    /// The name of the model that it runs, as the user wrote it.
    pub fn model(&self) -> Option<&str> {
        if let Workload::Model { name, .. } = &self.workload { Some(name) } else { None }
    }

    /// The words of its command that are a file's path.
    pub fn files(&self) -> Vec<PathBuf> {
        let Workload::Command(words) = &self.workload else {
            return Vec::new();
        };
        let folder = self.folder.clone().unwrap_or_default();
        words.iter().map(|word| folder.join(word.text())).filter(|path| path.is_file()).collect()
    }

    /// All the files that it names: in its command, also within `--flag=FILE` or a shell's script,
    /// and in its load and `--prepare`. For a model in a folder, they are that folder's files.
    pub fn all_files(&self) -> Vec<PathBuf> {
        let folder = self.folder.clone().unwrap_or_default();
        let mut paths = Vec::new();
        let words = match &self.workload {
            Workload::Command(words) => &words[..],
            Workload::Model { name, .. } => {
                let model = folder.join(name);
                let entries = model.read_dir().into_iter().flatten().flatten();
                paths.extend(entries.map(|entry| entry.path()));
                paths.push(model);
                &[]
            }
        };
        let scripts = self.server.iter().flat_map(|server| &server.load).chain(&self.prepare);
        for word in words.iter().chain(scripts).map(Template::text) {
            let within = shlex::split(&word).unwrap_or_default();
            let parts = within.iter().flat_map(|it| it.split(['=', ';', '&', '|', '<', '(', ')']));
            paths.extend(parts.chain([&*word]).map(|part| folder.join(part)));
        }
        paths.into_iter().filter(|path| path.is_file()).unique().collect()
    }
}

impl Server {
    /// Whether its URL lacks `{port}`, so that every copy of it would answer at the same address.
    pub fn has_fixed_url(&self) -> bool {
        self.ready_url.names().all(|name| name != PORT)
    }

    /// Its load and its URL, both of which may hold placeholders.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.load.iter().chain([&self.ready_url])
    }
}

/// What a case runs.
#[derive(Clone)]
pub enum Workload {
    /// A program and its arguments. The list is never empty.
    Command(Vec<Template>),
    /// A built-in model, with the values that were given for its parameters.
    Model { name: String, values: Values },
}
