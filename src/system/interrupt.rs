//! Turns Ctrl-C and SIGTERM into a flag, so that a trial can be stopped and recorded first.

use crate::io::exit::Failure;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

/// The number of the last signal that was caught, or zero.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Installs the handlers. From then on these signals only make [`check`] fail.
pub fn catch() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, Arc::clone(&SIGNAL), signal as usize)?;
    }
    Ok(())
}

/// Makes a write past the limit on a file's size (`ulimit -f`) fail as on a full disk, where it would
/// end this process in silence. Unlike ignoring the signal, this is not passed on to workloads.
pub fn survive_file_size_limit() -> std::io::Result<()> {
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
}

/// Fails with [`Failure::Interrupted`] once a signal has been caught.
pub fn check() -> Result<(), Failure> {
    match SIGNAL.load(Ordering::Relaxed) {
        0 => Ok(()),
        signal => Err(Failure::Interrupted(signal as u8)),
    }
}
