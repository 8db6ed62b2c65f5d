//! Hands the preloaded library, which this binary embeds, to a workload.

use crate::system::memory_file::MemoryFile;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::io::Write;

/// A copy of the library that the workload's loader can open.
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

    /// The value of `LD_PRELOAD`: the user's libraries, and then ours. In that order, what they
    /// forward with `RTLD_NEXT` reaches ours.
    pub fn ld_preload(&self, users: Option<OsString>) -> OsString {
        let mut list = users.unwrap_or_default();
        if !list.is_empty() {
            list.push(":");
        }
        list.push(&self.0.path);
        list
    }
}
