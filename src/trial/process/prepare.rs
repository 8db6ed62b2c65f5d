//! Runs the script of `--prepare`, before its trial's cap is imposed.

use super::{Launch, OutputCapture, Patterns, Program, Scratch, Tree, TreeEvent};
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
    let (output, pipe) = OutputCapture::keep_in(log.reopen()?, &Patterns::default())?;
    let launch = Launch::new(program, scratch, None, Some(pipe));
    let mut tree = launch.start_script(script)?;
    let fault = wait_for(&mut tree, timeout.unwrap_or_default().max(TIME_LIMIT), None)?;
    tree.stop()?;
    output.finish()?;
    interrupt::check()?;
    if let Some(fault) = fault {
        let cause = format!("the command of --prepare {fault}.");
        bail!(Status::WorkloadFailed.because(Message::quoting(cause, log.path())));
    }
    Ok(launch.scratch)
}

/// Waits for a tree that nothing else watches to end, or for an interrupt. Returns how it failed, if it
/// did. It runs the command of `program`, or with none a shell's script.
pub fn wait_for(
    tree: &mut Tree,
    limit: Duration,
    program: Option<&Program>,
) -> Result<Option<String>> {
    let started = Instant::now();
    let fault = loop {
        match tree.wait(POLL)? {
            TreeEvent::Exited(0) => return Ok(None),
            TreeEvent::Exited(status) => {
                break format!("ended with {}", ExitStatus::from_raw(status));
            }
            TreeEvent::NotStarted(error) => match program {
                Some(program) => bail!(program.cannot_start(&error)),
                None => break format!("could not start sh: {error}"),
            },
            TreeEvent::NeedsTerminal => break "wants the terminal, and has none".into(),
            TreeEvent::Running if started.elapsed() > limit => {
                break "timed out (see --timeout)".into();
            }
            TreeEvent::Running if interrupt::check().is_err() => return Ok(None),
            TreeEvent::Running => {}
        }
    };
    Ok(Some(fault))
}
