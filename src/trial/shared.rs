//! The two files that a workload gets from minvram: the preloaded library and the ledger.
//!
//! Both live in memory and are reached through `/proc`. So they are private to the user,
//! work where temporary folders are `noexec` or have spaces, and vanish with minvram.

use crate::cap::Terms;
use crate::gpu::Card;
use crate::ledger::{Ledger, MIB, Mapping, uuid_halves};
use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

struct MemoryFile {
    file: File,
    path: PathBuf,
}

impl MemoryFile {
    fn new(name: &str) -> Result<Self> {
        let file =
            File::from(memfd_create(name, MemfdFlags::CLOEXEC).context("cannot make a file in memory")?);
        let own_folder = fs::canonicalize("/proc/self").context("minvram needs /proc")?;
        Ok(Self { path: own_folder.join(format!("fd/{}", file.as_raw_fd())), file })
    }
}

pub struct PreloadedLibrary(MemoryFile);

impl PreloadedLibrary {
    pub fn new() -> Result<Self> {
        let mut library = MemoryFile::new("minvram-preload")?;
        library
            .file
            .write_all(include_bytes!(concat!(env!("OUT_DIR"), "/preload.so")))
            .context("cannot put the preloaded library in memory")?;
        Ok(Self(library))
    }

    /// The user's libraries stay first: what they forward with `RTLD_NEXT` then reaches ours.
    pub fn ld_preload(&self, users: Option<OsString>) -> OsString {
        let mut list = users.unwrap_or_default();
        if !list.is_empty() {
            list.push(":");
        }
        list.push(&self.0.path);
        list
    }
}

/// A fresh ledger for one trial.
pub struct LedgerFile {
    memory: MemoryFile,
    pub ledger: Mapping,
    /// A file lock does not keep the runner's own threads apart.
    turn: Mutex<()>,
}

impl LedgerFile {
    pub fn new(terms: &Terms, cards: &[Card]) -> Result<Self> {
        let memory = MemoryFile::new("minvram-ledger")?;
        memory.file.set_len(size_of::<Ledger>() as u64)?;
        let ledger = Mapping::new(&memory.file)?;
        let usual_cap = terms.library_cap.unwrap_or(0);
        ledger.heap.limit.cap.set(usual_cap * MIB);
        for (index, account) in (0..).zip(&ledger.accounts) {
            account.limit.cap.set(terms.gpu_caps.get(&index).unwrap_or(&usual_cap) * MIB);
        }
        for card in cards {
            let halves = ledger.accounts[card.index as usize].uuid.iter().zip(uuid_halves(card.uuid_bytes));
            halves.for_each(|(figure, half)| figure.set(half));
        }
        ledger.managed_forbidden.set(terms.exclusive_gpu.is_some().into());
        Ok(Self { memory, ledger, turn: Mutex::new(()) })
    }

    pub fn path(&self) -> &PathBuf {
        &self.memory.path
    }

    /// Runs `work` under the trial's lock, unless that is taken. The runner never waits for
    /// it: a workload that hangs while holding it must still time out.
    pub fn if_unlocked<T>(&self, work: impl FnOnce() -> T) -> Result<Option<T>> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        match self.memory.file.try_lock() {
            Ok(()) => {
                let result = work();
                self.memory.file.unlock()?;
                Ok(Some(result))
            }
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error).context("cannot lock the trial's ledger"),
        }
    }

    pub fn libraries(&self) -> Result<BTreeSet<String>> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut file = &self.memory.file;
        let mut names = String::new();
        file.seek(SeekFrom::Start(size_of::<Ledger>() as u64))?;
        file.read_to_string(&mut names)?;
        Ok(names.lines().map(str::to_owned).collect())
    }
}
