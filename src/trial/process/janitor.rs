//! The janitor: a process that removes the trials' scratch folders if minvram is killed.
//!
//! It starts before the first folder is made, and reads a pipe that minvram and every keeper hold
//! open. So it wakes only once all of them are gone, and no workload can still be writing.

use crate::system::{OWN_BINARY, interrupt};
use anyhow::{Context, Result, ensure};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

/// The hidden subcommand that runs a janitor.
pub const SUBCOMMAND: &str = "internal-sweep";
/// The variable with the start of the names to remove. That has "minvram" in it, so it is not
/// passed as an argument: `pkill -9 -f minvram` must not match the janitor.
const PREFIX_VARIABLE: &str = "MINVRAM_SWEEP";
/// The length of a prefix: `minvram-`, 16 random digits, and a dash.
const PREFIX_LENGTH: usize = 25;

/// A running janitor. Dropping it stops it: minvram has then removed its folders itself.
pub struct Janitor {
    /// The start of the name of each thing in [`parents`] that it will remove.
    pub prefix: String,
    /// The janitor starts its work once every copy of this pipe is closed.
    pub pipe: PipeWriter,
    /// The janitor's process. `None` only in unit tests.
    process: Option<Child>,
}

/// The folders in which a scratch folder may be made, the best first.
pub fn parents() -> [PathBuf; 3] {
    [env::temp_dir(), "/tmp".into(), "/dev/shm".into()]
}

impl Janitor {
    pub fn start() -> Result<Self> {
        let prefix = format!("minvram-{:016x}-", RandomState::new().hash_one(()));
        let (input, pipe) = io::pipe()?;
        let mut command = Command::new(OWN_BINARY);
        command.arg0("janitor").arg(SUBCOMMAND).env(PREFIX_VARIABLE, &prefix).process_group(0);
        let process = command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Self { prefix, pipe, process: Some(process.context("cannot start a helper process")?) })
    }

    /// A stand-in with no process, for unit tests.
    #[cfg(test)]
    pub fn absent() -> Result<Self> {
        Ok(Self { prefix: "minvram-".into(), pipe: io::pipe()?.1, process: None })
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

/// The janitor's `main`.
pub fn sweep() -> Result<()> {
    let prefix = env::var(PREFIX_VARIABLE).unwrap_or_default();
    ensure!(
        prefix.starts_with("minvram-") && prefix.len() == PREFIX_LENGTH,
        "{SUBCOMMAND} is for minvram's own use"
    );
    // A scheduler signals every process of a job, and this one must be the last.
    interrupt::catch()?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    for entry in parents().iter().flat_map(fs::read_dir).flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            let _ = fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()));
        }
    }
    Ok(())
}
