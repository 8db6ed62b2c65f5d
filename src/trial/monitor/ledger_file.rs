//! The ledger of one trial, in a file that the runner and every process of the workload map.

use crate::cap::{CapSetup, HostBacking};
use crate::ledger::{Ledger, MIB, Mapping, uuid_halves};
use crate::system::gpu::Card;
use crate::system::memory_file::MemoryFile;
use anyhow::{Context, Result};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// A fresh ledger for one trial.
pub struct LedgerFile {
    memory: MemoryFile,
    pub ledger: Mapping,
    /// A lock between the runner's own threads, which the lock on the file does not keep apart.
    turn: Mutex<()>,
}

impl LedgerFile {
    /// Makes an empty ledger with the caps of `setup` and the UUIDs of `cards`.
    pub fn new(setup: &CapSetup, cards: &[Card]) -> Result<Self> {
        let memory = MemoryFile::new("minvram-ledger")?;
        memory
            .file
            .set_len(size_of::<Ledger>() as u64)
            .context("cannot write the trial's ledger")?;
        let ledger = Mapping::<Ledger>::new(&memory.file)?;
        let usual_cap = setup.library_cap.unwrap_or(0);
        ledger.heap.limit.cap.set(usual_cap * MIB);
        for (index, account) in (0..).zip(&ledger.accounts) {
            account.limit.cap.set(setup.gpu_caps.get(&index).unwrap_or(&usual_cap) * MIB);
        }
        if let Some(HostBacking { gpu, most, most_on_the_card, kept_free }) = setup.host_backing {
            let host = &ledger.accounts[gpu as usize].host;
            host.most.set(most * MIB);
            host.most_on_the_card.set(most_on_the_card.unwrap_or(0) * MIB);
            host.kept_free.set(kept_free * MIB);
            ledger.uses_host_memory.set(1);
        }
        ledger.managed_forbidden.set(setup.exclusive_gpu.is_some().into());
        let file = Self { memory, ledger, turn: Mutex::new(()) };
        file.name_cards(cards);
        Ok(file)
    }

    /// Gives the accounts of `cards` their UUIDs.
    pub fn name_cards(&self, cards: &[Card]) {
        for card in cards {
            let uuid = &self.ledger.accounts[card.index as usize].uuid;
            uuid.iter().zip(uuid_halves(card.uuid_bytes)).for_each(|(it, half)| it.set(half));
        }
    }

    pub fn path(&self) -> &PathBuf {
        &self.memory.path
    }

    /// Runs `work` under the trial's lock, unless that is taken. The runner never waits for
    /// it: a workload that hangs while holding it must still time out.
    pub fn if_unlocked<T>(&self, work: impl FnOnce() -> T) -> Result<Option<T>> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        match fcntl_lock(&self.memory.file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => {
                let result = work();
                fcntl_lock(&self.memory.file, FlockOperation::Unlock)?;
                Ok(Some(result))
            }
            Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
            Err(error) => Err(error).context("cannot lock the trial's ledger"),
        }
    }
}
