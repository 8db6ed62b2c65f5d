//! Starts the embedded model runner in a Python of the user's, and reads its reply.

use super::reply::Reply;
use crate::io::console::printable;
use crate::io::exit::{self, Failure, Status};
use crate::io::secrets;
use crate::models::request::{Network, Wanted};
use crate::system::memory_file::MemoryFile;
use anyhow::Result;
use serde_json::Value;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use zip::write::{SimpleFileOptions, ZipWriter};

/// Pairs each file's path within `python/runner/` with its text.
macro_rules! embedded {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!("../../../python/runner/", $path)))),*]
    };
}

const FILES: [(&str, &str); 19] = embedded![
    "__main__.py",
    "minvram_runner/__init__.py",
    "minvram_runner/architecture.py",
    "minvram_runner/counting.py",
    "minvram_runner/description.py",
    "minvram_runner/downloads.py",
    "minvram_runner/errors.py",
    "minvram_runner/files.py",
    "minvram_runner/inputs.py",
    "minvram_runner/quantisation.py",
    "minvram_runner/rules.py",
    "minvram_runner/serving/__init__.py",
    "minvram_runner/serving/arguments.py",
    "minvram_runner/serving/cache.py",
    "minvram_runner/serving/description.py",
    "minvram_runner/serving/load.py",
    "minvram_runner/serving/server.py",
    "minvram_runner/weights.py",
    "minvram_runner/work.py"
];

/// The runner as a zip archive, which Python can run. Unlike `python -c`, that keeps the working
/// folder out of the search for modules, and so a model's own `.py` files too.
static ARCHIVE: LazyLock<Result<MemoryFile, Failure>> =
    LazyLock::new(|| archive().map_err(exit::failure));

fn archive() -> Result<MemoryFile> {
    let archive = MemoryFile::new("minvram-runner")?;
    let mut zip = ZipWriter::new(&archive.file);
    for (path, text) in FILES {
        zip.start_file(path, SimpleFileOptions::default())?;
        zip.write_all(text.as_bytes())?;
    }
    zip.finish()?;
    Ok(archive)
}

/// A Python, with the folder and the variables that a case's trials will have.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Interpreter {
    program: PathBuf,
    /// Whether the user named it, so that it is an error if it cannot be started.
    is_chosen: bool,
    folder: PathBuf,
    environment: Vec<(String, String)>,
}

impl Interpreter {
    /// The interpreters to try, in order: the one that the user chose, or else `python3` and then the
    /// one that pip installed minvram beside.
    pub fn candidates(
        Wanted { python, base, environment, .. }: Wanted,
        network: Network,
    ) -> Vec<Self> {
        let beside = std::env::current_exe().map(|it| it.with_file_name("python3"));
        let programs = match python {
            // Links are not followed, since an environment's Python is one.
            Some(path) if path.contains('/') => {
                Vec::from_iter(std::path::absolute(base.join(path)))
            }
            Some(name) => vec![name.into()],
            None => ["python3".into()].into_iter().chain(beside).collect(),
        };
        let offline = (network == Network::Unused).then(|| ("HF_HUB_OFFLINE".into(), "1".into()));
        let interpreter = |program| Self {
            program,
            is_chosen: python.is_some(),
            folder: Path::new(".").join(base),
            environment: environment.iter().cloned().chain(offline.clone()).collect(),
        };
        programs.into_iter().map(interpreter).collect()
    }

    /// The start of every command line: the interpreter, and the runner.
    pub fn start(&self) -> Result<Vec<OsString>, Failure> {
        let archive = &ARCHIVE.as_ref().map_err(Failure::clone)?.path;
        Ok(vec![(&self.program).into(), archive.into()])
    }

    /// The command line that gives the runner `command` and its `request`.
    pub fn words(&self, command: &str, request: &Value) -> Result<Vec<OsString>, Failure> {
        Ok([self.start()?, vec![command.into(), request.to_string().into()]].concat())
    }

    /// Runs `command`, and turns a refusal into a failure.
    pub fn ask(&self, command: &str, request: &Value) -> Result<Reply, Failure> {
        let mut python = Command::new(&self.program);
        python.args(&self.words(command, request)?[1..]).current_dir(&self.folder);
        python.env("HF_HUB_VERBOSITY", "error").envs(self.environment.iter().cloned());
        // A download shows its progress. Otherwise the libraries' remarks would bury the cause.
        let is_quiet = command.ends_with("describe");
        python.stderr(if is_quiet { Stdio::piped() } else { Stdio::inherit() });
        let output = match python.output() {
            Ok(output) => output,
            Err(_) if !self.is_chosen => return Ok(Reply::NoPython),
            Err(error) => return Err(Failure::BadInput(format!("cannot start {self}: {error}"))),
        };
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        Reply::in_output(&stdout).unwrap_or_else(|| {
            let last = stderr.lines().last().unwrap_or("Is it Python 3.9 or later?");
            Err(Status::Error.because(format!(
                "{self} gave no answer about the model ({}). {}",
                output.status,
                printable(&secrets::hide_keys(last))
            )))
        })
    }

    /// The failure for a reply that does not answer what was asked.
    pub fn gave_no_answer(&self) -> Failure {
        Status::Error.because(format!("{self} gave no answer about the model"))
    }
}

impl std::fmt::Display for Interpreter {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.program.display().fmt(formatter)
    }
}
