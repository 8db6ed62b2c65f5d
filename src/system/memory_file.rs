//! A file that lives in memory, and that child processes reach through `/proc`.
//!
//! Unlike a temporary file, it is private to the user, works where temporary folders are `noexec`
//! or have spaces, and vanishes with minvram.

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

/// An open file in memory, and the path by which other processes open it.
pub struct MemoryFile {
    pub file: File,
    pub path: PathBuf,
}

impl MemoryFile {
    /// Makes an empty file. `name` is only a label, which shows in `/proc`.
    pub fn new(name: &str) -> Result<Self> {
        let file = File::from(
            memfd_create(name, MemfdFlags::CLOEXEC).context("cannot make a file in memory")?,
        );
        let own_folder = fs::canonicalize("/proc/self").context("minvram needs /proc")?;
        Ok(Self { path: own_folder.join(format!("fd/{}", file.as_raw_fd())), file })
    }
}
