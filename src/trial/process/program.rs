//! What a trial starts.

use crate::cap::LIMIT_PLACEHOLDERS;
use crate::io::exit::{Failure, Status};
use crate::io::secrets;
use crate::models::VllmServer;
use crate::recording::NotebookCells;
use crate::scenario::{Server, Template, Values};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The environment variables that are known to change memory use.
const KNOWN_SETTINGS: [&str; 14] = [
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_MODULE_LOADING",
    "CUDA_VISIBLE_DEVICES",
    "CUPY_GPU_MEMORY_LIMIT",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "TF_FORCE_GPU_ALLOW_GROWTH",
    "TF_GPU_ALLOCATOR",
    "XLA_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
];

/// A command with its environment, before a trial fills in its placeholders.
#[derive(Default)]
pub struct Program {
    /// The program and its arguments. Never empty.
    pub command: Vec<Template>,
    /// Variables to add to minvram's own.
    pub environment: Vec<(String, Template)>,
    /// Where it runs, if not where minvram does.
    pub folder: Option<PathBuf>,
    pub server: Option<Server>,
    /// The model on vLLM that it serves, if it does. That makes each trial's command.
    pub vllm: Option<VllmServer>,
    /// A script for `sh` that runs before each trial.
    pub prepare: Option<Template>,
    /// Whether each trial gets empty compile and tuning caches.
    pub is_cold: bool,
}

impl Program {
    /// Its command, with its trial's `values` filled in.
    pub fn words(&self, values: &Values) -> Vec<OsString> {
        match &self.vllm {
            Some(vllm) => vllm.command(values),
            None => self.command.iter().map(|word| word.fill(values)).collect(),
        }
    }

    /// The whole path of the folder that the command starts in.
    pub fn starting_folder(&self) -> PathBuf {
        Path::new(".")
            .join(self.folder.clone().unwrap_or_default())
            .canonicalize()
            .unwrap_or_default()
    }

    /// The cells of the notebooks that its command names, with its trial's `values` filled in.
    pub fn cells(&self, values: &Values) -> NotebookCells {
        let folder = self.starting_folder();
        NotebookCells::of(self.command.iter().map(|word| folder.join(word.fill(values))))
    }

    /// An environment variable as the program would see it, given its trial's `values`.
    pub fn variable(&self, name: &str, values: &Values) -> Option<OsString> {
        let own = self.environment.iter().find(|(key, _)| key == name);
        own.map(|(_, value)| value.fill(values)).or_else(|| std::env::var_os(name))
    }

    /// `NAME=value` for each of [`KNOWN_SETTINGS`] that is set. No other variable is ever stored.
    pub fn known_settings(&self) -> Vec<String> {
        let setting = |name| {
            Some(format!("{name}={}", self.variable(name, &Values::new())?.to_string_lossy()))
        };
        KNOWN_SETTINGS.into_iter().filter_map(setting).collect()
    }

    /// Whether it has a placeholder for the fraction method's limit.
    pub fn takes_its_limit(&self) -> bool {
        LIMIT_PLACEHOLDERS.iter().any(|name| self.uses(name))
    }

    /// Whether `placeholder` is in its command, its environment, its scripts or its URL.
    pub fn uses(&self, placeholder: &str) -> bool {
        let words = self.command.iter().chain(self.environment.iter().map(|(_, value)| value));
        let server = self.server.iter().flat_map(Server::templates);
        words
            .chain(server)
            .chain(&self.prepare)
            .flat_map(Template::names)
            .any(|name| name == placeholder)
    }

    /// The error for a command that did not start, with the likely cause.
    pub fn cannot_start(&self, error: &io::Error) -> Failure {
        let program = self.command[0].text();
        let is_file = self.folder.clone().unwrap_or_default().join(&program).is_file();
        let cause = match error.kind() {
            ErrorKind::NotFound if is_file && program.contains('/') => {
                "the interpreter that it names is missing (a script saved with Windows line ends \
                 does this)"
                    .into()
            }
            ErrorKind::NotFound if is_file => {
                format!("no such command. For the file in this folder, write ./{program}")
            }
            ErrorKind::NotFound if program.contains([' ', '=']) => {
                "no such command. Give the program and its arguments as separate words, or use sh \
                 -c or env"
                    .into()
            }
            ErrorKind::NotFound => "no such command".into(),
            _ => error.to_string(),
        };
        // A whole command in one word may hold a secret anywhere after its first part.
        let shown = match program.find([' ', '=']).filter(|_| !is_file) {
            Some(end) => format!("{}{}", &program[..=end], secrets::HIDDEN),
            None => secrets::hide_keys(&program),
        };
        Status::WorkloadFailed.because(format!("cannot start {shown:?}: {cause}"))
    }
}
