//! Prepares the commands, environment and streams of one trial, and starts its processes.

use super::Program;
use super::caches::empty_caches;
use super::scratch::Scratch;
use super::tree::Tree;
use crate::cap::FrameworkLimit;
use crate::io::exit::Failure;
use crate::scenario::{Template, Values};
use anyhow::Result;
use std::ffi::OsString;
use std::io::{IsTerminal, PipeWriter, Write};
use std::process::{Command, Stdio};

/// A [`Program`] made ready for one trial.
pub struct Launch<'a> {
    program: &'a Program,
    pub scratch: Scratch,
    /// The values of the placeholders that this trial fills.
    pub values: Values,
    /// A limit to set through the frameworks' own variables, where no placeholder takes it.
    limit: Option<FrameworkLimit>,
    /// The pipe for the trial's output. Without one, it shares minvram's streams.
    log: Option<PipeWriter>,
}

impl<'a> Launch<'a> {
    pub fn new(
        program: &'a Program,
        scratch: Scratch,
        limit: Option<FrameworkLimit>,
        log: Option<PipeWriter>,
    ) -> Self {
        let mut values = scratch.values.clone();
        values.extend(limit.into_iter().flat_map(FrameworkLimit::placeholders));
        let limit = limit.filter(|_| !program.takes_its_limit());
        Self { program, scratch, values, limit, log }
    }

    /// Starts the workload. The variables in `additions` override the program's own.
    pub fn start_workload(&self, additions: Vec<(&str, OsString)>) -> Result<Tree> {
        self.start(&self.program.words(&self.values), additions)
    }

    /// Does as [`Self::start_workload`] does, with these `words` for its command.
    pub fn start(&self, words: &[OsString], additions: Vec<(&str, OsString)>) -> Result<Tree> {
        let own = |name: &str| self.variable(name);
        Tree::start(words, &self.scratch, |command| {
            self.configure(command)?;
            command.envs(self.limit.iter().flat_map(|limit| limit.variables(own))).envs(additions);
            Ok(())
        })
    }

    /// The error if the workload set PyTorch's allocator itself, since the variable with the limit
    /// would hide that setting. `seen` has the values that its processes had.
    pub fn hidden_setting(&self, seen: &str) -> Option<Failure> {
        self.limit.and_then(|_| FrameworkLimit::hidden_setting(seen, |name| self.variable(name)))
    }

    fn variable(&self, name: &str) -> Option<String> {
        Some(self.program.variable(name, &self.values)?.to_string_lossy().into_owned())
    }

    /// Starts a load, or `--prepare`, in a tree of its own, which is neither capped nor counted.
    pub fn start_script(&self, script: &Template) -> Result<Tree> {
        let words = ["/bin/sh".into(), "-c".into(), script.fill(&self.values)];
        Tree::start(&words, &self.scratch, |command| self.configure(command))
    }

    /// Adds a line of minvram's own to the trial's log, if it has one.
    pub fn add_to_log(&self, line: &str) -> Result<()> {
        let line = format!("\n{line}\n");
        Ok(self.log.as_ref().map_or(Ok(()), |mut log| log.write_all(line.as_bytes()))?)
    }

    /// Sets the environment, folder and streams that the workload and its scripts have in common.
    fn configure(&self, command: &mut Command) -> Result<()> {
        command.envs(self.scratch.variables());
        command.envs(
            self.program.environment.iter().map(|(name, value)| (name, value.fill(&self.values))),
        );
        if self.program.is_cold {
            command.envs(empty_caches(self.program, self.scratch.folder.path())?);
        }
        if let Some(folder) = &self.program.folder {
            command.current_dir(folder).env("PWD", folder);
        }
        // Outside the terminal's process group, reading from it would stop the workload.
        if self.log.is_some() || std::io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        if let Some(log) = &self.log {
            command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        }
        Ok(())
    }
}
