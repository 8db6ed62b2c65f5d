//! Runs the script of `--prepare`, before its trial's cap is imposed.

use super::{Launch, Output, Patterns, Program, Scratch, TreeEvent};
use crate::io::exit::Status;
use crate::io::message::Message;
use crate::system::interrupt;
use anyhow::{Context, Result, bail};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// The time limit of the script, unless the trial has a longer one.
const TIME_LIMIT: Duration = Duration::from_secs(3600);
const POLL: Duration = Duration::from_millis(50);

/// Runs the program's script, if it has one, and hands `scratch` back. Its output is
/// kept apart from the trial's, and shown only if it fails.
pub fn prepare(program: &Program, scratch: Scratch, timeout: Option<Duration>) -> Result<Scratch> {
    let Some(script) = &program.prepare else {
        return Ok(scratch);
    };
    let log = NamedTempFile::with_prefix_in(
        &scratch.janitor.prefix,
        scratch.folder.path().parent().unwrap_or(".".as_ref()),
    )
    .context("cannot make a file for the output of --prepare")?;
    let (output, pipe) = Output::keep_in(log.reopen()?, &Patterns::default())?;
    let launch = Launch::new(program, scratch, None, Some(pipe));
    let (mut tree, started) = (launch.start_script(script)?, Instant::now());
    let limit = timeout.unwrap_or_default().max(TIME_LIMIT);
    let fault = loop {
        break match tree.wait(POLL)? {
            TreeEvent::Exited(0) => None,
            TreeEvent::Exited(status) => {
                Some(format!("ended with {}", ExitStatus::from_raw(status)))
            }
            TreeEvent::NotStarted(error) => Some(format!("could not start sh: {error}")),
            TreeEvent::NeedsTerminal => Some("wants the terminal, and has none".into()),
            TreeEvent::Running if started.elapsed() > limit => Some("timed out".into()),
            TreeEvent::Running if interrupt::check().is_err() => None,
            TreeEvent::Running => continue,
        };
    };
    tree.stop()?;
    output.finish()?;
    interrupt::check()?;
    if let Some(fault) = fault {
        let cause = format!("the command of --prepare {fault}.");
        bail!(Status::WorkloadFailed.because(Message::quoting(cause, log.path())));
    }
    Ok(launch.scratch)
}
