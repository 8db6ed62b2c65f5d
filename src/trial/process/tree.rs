//! Starts a workload under its keeper, waits for it, and stops it.

use super::Scratch;
use super::keeper::{self, KeeperMessage};
use crate::system::{OWN_BINARY, interrupt, procfs};
use anyhow::{Context, Result, bail};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Signal;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// How long a tree may take to die. Only a process that is stuck in the driver takes this long.
const STOP_LIMIT: Duration = Duration::from_secs(60);

/// A running command with all its descendants, under a keeper process. Dropping it closes the
/// socket, and the keeper then ends the tree.
pub struct Tree {
    keeper: Child,
    socket: UnixStream,
    /// The entry in the environment by which the tree's processes can be found if the keeper dies.
    mark: String,
}

/// What the keeper has reported of the tree's first process.
pub enum TreeEvent {
    Running,
    /// It exited with this wait status.
    Exited(i32),
    NotStarted(io::Error),
    /// It was stopped for touching the terminal.
    NeedsTerminal,
}

impl Tree {
    /// Starts `command` under a new keeper, with the environment and streams that `configure` sets.
    pub fn start(
        command: &[OsString],
        scratch: &Scratch,
        configure: impl FnOnce(&mut Command) -> Result<()>,
    ) -> Result<Self> {
        let (socket, keepers_end) = UnixStream::pair()?;
        let janitor = scratch.janitor.pipe.try_clone()?;
        let mut keeper = Command::new(OWN_BINARY);
        keeper
            .arg0("keeper")
            .arg(keeper::SUBCOMMAND)
            .arg(keepers_end.as_raw_fd().to_string())
            .arg(janitor.as_raw_fd().to_string())
            .arg("--")
            .args(command);
        // Ctrl-C must reach only the runner, which takes a last reading before it stops the tree.
        keeper.process_group(0);
        configure(&mut keeper)?;
        let hand_down = move || {
            fcntl_setfd(&keepers_end, FdFlags::empty())?;
            Ok(fcntl_setfd(&janitor, FdFlags::empty())?)
        };
        // SAFETY: `fcntl` is async-signal-safe, and the closure allocates nothing.
        unsafe { keeper.pre_exec(hand_down) };
        Ok(Self {
            keeper: keeper.spawn().context("cannot start the trial's keeper process")?,
            socket,
            mark: scratch.mark(),
        })
    }

    /// The keeper's process id. Every process of the tree descends from it.
    pub fn root(&self) -> u32 {
        self.keeper.id()
    }

    /// Waits up to `patience` for the workload's first process to exit.
    pub fn wait(&mut self, patience: Duration) -> Result<TreeEvent> {
        let mut message: KeeperMessage = [0; 5];
        let length = self.receive(&mut message, patience)?;
        let [kind, value @ ..] = message;
        let value = i32::from_ne_bytes(value);
        Ok(match (length, kind) {
            (None, _) => TreeEvent::Running,
            (Some(5), keeper::EXITED) => TreeEvent::Exited(value),
            (Some(5), keeper::NOT_STARTED) => {
                TreeEvent::NotStarted(io::Error::from_raw_os_error(value))
            }
            (Some(5), keeper::NEEDS_TERMINAL) => TreeEvent::NeedsTerminal,
            _ => return Err(self.lost_keeper()),
        })
    }

    /// Once the first process has exited, waits up to `patience` for the others to.
    pub fn is_gone(&mut self, patience: Duration) -> Result<bool> {
        Ok(self.receive(&mut [0; 5], patience)? == Some(0))
    }

    /// Ends whatever is left of the tree. Returns its processor time, once all of it is gone.
    pub fn stop(mut self) -> Result<Duration> {
        // The shutdown fails only if the keeper has already gone.
        let _ = self.socket.shutdown(Shutdown::Write);
        let started = Instant::now();
        while !self.is_gone(STOP_LIMIT)? {
            if started.elapsed() >= STOP_LIMIT {
                bail!(
                    "the workload's processes outlived SIGKILL: {:?}",
                    procfs::descendants(self.root())
                );
            }
        }
        let busy = procfs::childrens_time(self.root());
        match self.keeper.wait()?.signal() {
            Some(_) => Err(self.lost_keeper()),
            None => Ok(busy),
        }
    }

    /// Kills what a dead keeper has left behind, and returns the error to stop with.
    fn lost_keeper(&self) -> anyhow::Error {
        let started = Instant::now();
        // The signal is repeated, since a process can fork between the listing and the signal.
        while let left = procfs::with_variable(&self.mark)
            && !left.is_empty()
            && started.elapsed() < STOP_LIMIT
        {
            keeper::signal_each(left, Signal::KILL);
        }
        if let Err(interrupted) = interrupt::check() {
            return interrupted.into();
        }
        anyhow::anyhow!(
            "something killed the keeper, minvram's process that looks after a trial, so the \
             workload was killed too. Find out what did (the kernel does when the host runs out of \
             memory)"
        )
    }

    /// Reads a message from the keeper, and returns its length: 0 once the keeper has exited, and
    /// `None` if nothing came in time.
    fn receive(
        &mut self,
        message: &mut KeeperMessage,
        patience: Duration,
    ) -> Result<Option<usize>> {
        self.socket.set_read_timeout(Some(patience))?;
        match self.socket.read(message) {
            Ok(length) => Ok(Some(length)),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(None)
            }
            Err(error) => Err(error).context("lost the trial's keeper process"),
        }
    }
}
