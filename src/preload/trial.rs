//! This process's link to its trial: the ledger, and the lock on it.

use crate::ledger::{COPY_VARIABLE, Fault, Framework, Ledger, Mapping};
use crate::seen::Seen;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

/// The trial that this process is part of.
pub struct Trial {
    /// The ledger's file.
    path: PathBuf,
    mapping: Mapping,
    /// The number of this process's copy under `run --copies`, or else zero.
    pub copy: u64,
}

/// The lock on the ledger, which excludes the trial's other processes. Never hold it while waiting
/// for the GPU.
pub struct Lock(Option<File>);

/// This process's trial, whose ledger is mapped on first use. `None` outside a trial: every hook
/// then only forwards, and the runner finds no entry for the process.
pub fn current() -> Option<&'static Trial> {
    static TRIAL: OnceLock<Option<Trial>> = OnceLock::new();
    let attach = || {
        let (path, mapping) = Mapping::of_trial()?.ok()?;
        let copy =
            std::env::var(COPY_VARIABLE).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        Some(Trial { path, mapping, copy })
    };
    TRIAL.get_or_init(attach).as_ref()
}

impl Trial {
    pub fn ledger(&self) -> &Ledger {
        &self.mapping
    }

    /// Counts a request for `bytes`. One of a new size shows that the work is not repeating.
    pub fn count_request(&self, bytes: u64) {
        static SIZES: Seen<16384> = Seen::new();
        self.ledger().count_request(bytes);
        if bytes > 0 && SIZES.is_new(bytes as usize) {
            self.mark_new_work();
        }
    }

    /// Ends the stretch of work that is known to repeat.
    pub fn mark_new_work(&self) {
        let ledger = self.ledger();
        ledger.launches_at_new_size.set(ledger.launches.get());
    }

    /// Waits for the ledger's lock. If that fails, it reports a fault and goes on without it.
    /// It opens the file each time: a kept descriptor would be shared by a fork, or closed by a
    /// program that tidies its descriptors. The kernel unlocks when the holder dies.
    pub fn lock(&self) -> Lock {
        let locked = File::options().append(true).open(&self.path).and_then(|file| {
            loop {
                match file.lock() {
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    result => return result.map(|()| file),
                }
            }
        });
        if locked.is_err() {
            self.ledger().report(Fault::LockFailed);
        }
        Lock(locked.ok())
    }

    /// Records this process's frameworks, and appends its CUDA libraries to the ledger's file.
    pub fn note_libraries(&self) {
        const FAMILIES: [&str; 13] = [
            "libcuda.",
            "libcudart",
            "libcublas",
            "libcudnn",
            "libcufft",
            "libcurand",
            "libcusolver",
            "libcusparse",
            "libcutensor",
            "libnccl",
            "libnvrtc",
            "libnvJitLink",
            "libnvinfer",
        ];
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        self.ledger().frameworks.set_bits(Framework::bits_in(&maps));
        let names: BTreeSet<&str> = (maps.lines())
            .filter_map(|line| Some(line.rsplit_once('/')?.1))
            .filter(|name| FAMILIES.iter().any(|family| name.starts_with(family)))
            .collect();
        let lines: String = names.into_iter().flat_map(|name| [name, "\n"]).collect();
        if let Some(file) = &mut self.lock().0 {
            // The list is informative; losing it must not disturb the workload.
            let _ = file.write_all(lines.as_bytes());
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough when another thread has forked meanwhile.
        if let Some(file) = &self.0 {
            let _ = file.unlock();
        }
    }
}
