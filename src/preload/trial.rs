//! This process's link to its trial: the ledger, and the lock on it.

use crate::ledger::{COPY_VARIABLE, Fault, Framework, Ledger, Mapping, PYTORCH_VARIABLES, Work};
use crate::process::without_cancellation;
use crate::seen::Seen;
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::OnceLock;

/// The trial that this process is part of.
pub struct Trial {
    /// The ledger's file.
    path: PathBuf,
    mapping: Mapping,
    /// The number of this process's copy where programs share a cap, or else zero.
    pub copy: u64,
}

/// The lock on the ledger, which excludes the trial's other processes. Never hold it while waiting
/// for the GPU. It ends when its file is closed.
pub struct Lock {
    _file: Option<File>,
}

unsafe extern "C" {
    safe fn lockf(descriptor: c_int, command: c_int, length: i64) -> c_int;
}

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
    TRIAL.get().unwrap_or_else(|| without_cancellation(|| TRIAL.get_or_init(attach))).as_ref()
}

/// Maps the ledger now. A worker of pytest calls this once it has named a ledger of its own, before
/// any test can change the environment.
// SAFETY: no other library has a function of this name.
#[unsafe(no_mangle)]
extern "C" fn minvram_attach() {
    current();
}

impl Trial {
    pub fn ledger(&self) -> &Ledger {
        &self.mapping
    }

    /// The counts of the program that this process belongs to.
    pub fn work(&self) -> &Work {
        self.ledger().work(self.copy)
    }

    /// Counts a request for `bytes`. One of a new size shows that the work is not repeating.
    pub fn count_request(&self, bytes: u64) {
        static SIZES: Seen<16384> = Seen::new();
        self.ledger().count_request(self.copy, bytes);
        if bytes > 0 && SIZES.is_new(bytes as usize) {
            self.work().distinct_bytes.add(bytes);
            self.mark_new_work();
        }
    }

    /// Never returns if the program has made the last launch that `--for` gives it. The runner then
    /// ends the trial. Call it under no lock.
    pub fn hold_at_the_last_launch(&self) {
        let last = self.ledger().last_launch.get();
        if last != 0 && self.work().launches.get() >= last {
            self.ledger().is_held.set(1);
            loop {
                std::thread::sleep(std::time::Duration::from_secs(1));
            }
        }
    }

    /// Ends the stretch of work that is known to repeat.
    pub fn mark_new_work(&self) {
        self.ledger().launches_at_new_size.set(self.work().launches.get());
    }

    /// Waits for the ledger's lock. If that fails, it reports a fault and goes on without it.
    /// It opens the file each time, since a program may tidy its descriptors away. This kind of
    /// lock is the process's own: no fork shares it, and it ends when the holder dies. It does not
    /// keep threads apart, so call this under the process's mutex.
    pub fn lock(&self) -> Lock {
        const WAIT_FOR_IT: c_int = 1;
        let locked = File::options().write(true).open(&self.path).ok().filter(|file| {
            loop {
                match lockf(file.as_raw_fd(), WAIT_FOR_IT, 0) {
                    0 => return true,
                    _ if io::Error::last_os_error().kind() == ErrorKind::Interrupted => {}
                    _ => return false,
                }
            }
        });
        if locked.is_none() {
            self.ledger().report(Fault::LockFailed);
        }
        Lock { _file: locked }
    }

    /// Records this process's frameworks, its CUDA libraries, and how it has set PyTorch's
    /// allocator.
    pub fn note_surroundings(&self) {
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
        let _lock = self.lock();
        names.into_iter().for_each(|name| self.ledger().libraries.add(name));
        for setting in PYTORCH_VARIABLES.into_iter().flat_map(std::env::var) {
            self.ledger().pytorch_settings.add(&setting);
        }
    }
}
