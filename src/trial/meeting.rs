//! Keeps the programs that share a cap in step.

use std::sync::atomic::AtomicUsize;

/// Counts the programs that a server must still wait for, so that every server's load runs while
/// all the other programs hold their memory.
pub struct Meeting {
    /// How many servers are not ready yet. No load starts before this is zero.
    pub starting: AtomicUsize,
    /// How many loads and commands have not ended. No server is stopped before this is zero.
    pub working: AtomicUsize,
}
