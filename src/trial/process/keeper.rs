//! The keeper: a second minvram process that is the parent of one trial's workload.
//!
//! It adopts the tree's orphans, so that every descendant stays findable and nothing else
//! is mistaken for one. It ends them all when its socket to the runner closes, which also
//! happens when the runner is killed. It exits when the tree is gone.

use crate::system::procfs;
use anyhow::{Context, Result};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper,
    set_parent_process_death_signal, wait,
};
use signal_hook::consts::{SIGTTIN, SIGTTOU};
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

/// The hidden subcommand that runs a keeper.
pub const SUBCOMMAND: &str = "internal-keep";
/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// A message from the keeper to the runner: one of the kinds below, and a native-endian `i32`.
pub type KeeperMessage = [u8; 5];
/// The workload's first process exited. The value is its wait status.
pub const EXITED: u8 = b'x';
/// The workload was stopped for touching the terminal.
pub const NEEDS_TERMINAL: u8 = b't';
/// The workload could not be started. The value is an `errno`.
pub const NOT_STARTED: u8 = b'n';

#[derive(clap::Args)]
pub struct KeepArguments {
    #[arg(value_parser = clap::value_parser!(RawFd).range(3..))]
    /// The keeper's end of its socket to the runner.
    socket: RawFd,
    /// The janitor's pipe, which stays open until this process exits.
    #[arg(value_parser = clap::value_parser!(RawFd).range(3..))]
    janitor: RawFd,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The keeper's `main`: starts the workload, reports on it, and reaps the tree until it is gone.
pub fn keep(KeepArguments { socket, janitor, command }: KeepArguments) -> Result<()> {
    anyhow::ensure!(
        [socket, janitor].iter().all(|open| Path::new(&format!("/proc/self/fd/{open}")).exists()),
        "{SUBCOMMAND} is for minvram's own use"
    );
    // SAFETY: the descriptor is open, and was inherited, so nothing else here owns it.
    let mut socket = unsafe { UnixStream::from_raw_fd(socket) };
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    // SAFETY: the descriptor is open, and nothing here closes it.
    fcntl_setfd(unsafe { BorrowedFd::borrow_raw(janitor) }, FdFlags::CLOEXEC)?;
    set_child_subreaper(Some(getpid())).context("cannot adopt the workload's orphans")?;
    // A scheduler signals the keeper too, and it must outlive the tree.
    crate::system::interrupt::catch()?;

    let mut workload = Command::new(&command[0]);
    // SAFETY: `prctl` is async-signal-safe, and the closure allocates nothing.
    unsafe { workload.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    let workload = match workload.args(&command[1..]).process_group(0).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            send(&socket, NOT_STARTED, error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error()));
            return Ok(());
        }
    };
    let reports = socket.try_clone()?;
    thread::spawn(move || {
        let _ = io::copy(&mut socket, &mut io::sink());
        end_tree()
    });
    loop {
        match wait(WaitOptions::UNTRACED) {
            Ok(Some((pid, status))) if pid == workload => match status.stopping_signal() {
                None => send(&reports, EXITED, status.as_raw()),
                Some(SIGTTIN | SIGTTOU) => send(&reports, NEEDS_TERMINAL, 0),
                Some(_) => {}
            },
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => break,
        }
    }
    Ok(())
}

fn send(mut socket: &UnixStream, kind: u8, value: i32) {
    let mut message: KeeperMessage = [kind; 5];
    message[1..].copy_from_slice(&value.to_ne_bytes());
    // The runner may be dead. The tree is ended all the same.
    let _ = socket.write_all(&message);
}

/// Sends every descendant SIGTERM, and then SIGKILL until the main thread has reaped the last of
/// them and exits.
fn end_tree() -> ! {
    signal_descendants(Signal::TERM);
    thread::sleep(GRACE);
    loop {
        // The signal is repeated, since a process can fork between the listing and the signal.
        signal_descendants(Signal::KILL);
        thread::sleep(Duration::from_millis(20));
    }
}

fn signal_descendants(signal: Signal) {
    signal_each(procfs::descendants(std::process::id()), signal);
}

/// Sends `signal` to each of `pids` that is still there.
pub fn signal_each(pids: Vec<u32>, signal: Signal) {
    for pid in pids.into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
        let _ = kill_process(pid, signal);
    }
}
