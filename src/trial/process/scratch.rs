//! A trial's own folder and port, so that copies of a workload can run side by side.

use super::Program;
use super::janitor::{self, Janitor};
use crate::scenario::{self, DIR, PORT, Values};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs::Permissions;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tempfile::TempDir;

/// A trial's temporary folder and TCP port. Both are given up when this is dropped.
pub struct Scratch {
    /// The values of `{dir}` and `{port}`.
    pub values: Values,
    /// The port. `None` on a machine with no network.
    pub port: Option<u16>,
    pub folder: TempDir,
    pub janitor: Arc<Janitor>,
}

impl Scratch {
    pub fn new(program: &Program, janitor: Arc<Janitor>) -> Result<Self> {
        let make = |parent| {
            let private = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new()
                .prefix(&janitor.prefix)
                .permissions(private)
                .tempdir_in(parent)
                .ok()?;
            let path = folder.path().to_str()?.to_owned();
            // `{dir}` may be used in a shell's script, where its path must need no quoting.
            (scenario::is_shell_safe(&path) || !program.uses(DIR)).then_some((folder, path))
        };
        let (folder, path) = (janitor::parents().into_iter().find_map(make))
            .context("cannot make a scratch folder in TMPDIR, /tmp or /dev/shm")?;
        let port = claim_port();
        ensure!(port.is_some() || !program.uses(PORT), "there is no free TCP port for {{port}}");
        let values = [(DIR.into(), path)]
            .into_iter()
            .chain(port.map(|port| (PORT.into(), port.to_string())));
        Ok(Self { values: values.collect(), port, folder, janitor })
    }

    /// An entry of the environment that the trial's processes have, and no others.
    pub fn mark(&self) -> String {
        format!("MINVRAM_DIR={}", self.folder.path().display())
    }

    /// Its folder and port as environment variables: `MINVRAM_DIR` and `MINVRAM_PORT`.
    pub fn variables(&self) -> impl Iterator<Item = (String, &String)> {
        let own = self.values.iter().filter(|(name, _)| [DIR, PORT].contains(&name.as_str()));
        own.map(|(name, value)| (format!("MINVRAM_{}", name.to_uppercase()), value))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(port) = self.port {
            claimed_ports().remove(&port);
        }
    }
}

/// The ports that this process has given to trials that still run.
fn claimed_ports() -> MutexGuard<'static, BTreeSet<u16>> {
    static PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    PORTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Finds a free port that no other trial has claimed. The kernel may offer a port again before its
/// trial has started to listen on it.
fn claim_port() -> Option<u16> {
    let free_port = || {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
        Some(listener.local_addr().ok()?.port())
    };
    std::iter::from_fn(free_port).take(100).find(|&port| claimed_ports().insert(port))
}
