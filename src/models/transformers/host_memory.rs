//! The child process that runs the model runner on the CPU, and holds its tensors to the cap.

use crate::io::console;
use crate::models::child::trial_ledger;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// The hidden subcommand.
pub const SUBCOMMAND: &str = "internal-host-memory";
/// The start of a line in which the runner gives a new peak, in bytes.
const PEAK: &str = "minvram-peak ";

#[derive(clap::Args)]
pub struct RunnerArguments {
    python: OsString,
    #[arg(allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// Enters each peak in the trial's ledger, and passes other output on. Exits with code 1 if the
/// runner fails or goes past the cap.
pub fn run(RunnerArguments { python, words }: RunnerArguments) -> Result<()> {
    let ledger = trial_ledger()?.context("this runs only within a trial")?;
    let mut runner = Command::new(python).args(words).stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(runner.stdout.take().context("the runner has no output")?);
    for line in output.split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        match line.strip_prefix(PEAK).and_then(|bytes| bytes.parse().ok()) {
            None => console::say(line)?,
            Some(bytes) if ledger.exceeds(&ledger.heap.limit, bytes) => {
                ledger.count_refusal(&ledger.cap_refusals);
                console::note("out of host memory: the tensors would exceed their cap");
                runner.kill()?;
                runner.wait()?;
                std::process::exit(1);
            }
            Some(bytes) => ledger.heap.record(bytes),
        }
    }
    std::process::exit(i32::from(!runner.wait()?.success()))
}
