//! Maps a ledger's file into this process.

use super::{Ledger, PATH_VARIABLE};
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::ptr::NonNull;

/// A shared mapping of a ledger's file.
pub struct Mapping(NonNull<Ledger>);

// SAFETY: the mapping belongs to no thread, and holds only atomics.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

unsafe extern "C" {
    fn mmap(
        at: *mut c_void,
        len: usize,
        prot: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn munmap(at: *mut c_void, len: usize) -> c_int;
}

impl Mapping {
    /// Maps the ledger of this process's trial, and returns its path too. `None` outside a trial.
    pub fn of_trial() -> Option<io::Result<(PathBuf, Self)>> {
        let path = PathBuf::from(std::env::var_os(PATH_VARIABLE)?);
        let file = File::options().read(true).write(true).open(&path);
        Some(file.and_then(|file| Self::new(&file)).map(|mapping| (path, mapping)))
    }

    /// Maps `file` for reading and writing. Fails if it is shorter than a ledger.
    pub fn new(file: &File) -> io::Result<Self> {
        const READ_WRITE: c_int = 3;
        const SHARED: c_int = 1;
        let len = size_of::<Ledger>();
        if file.metadata()?.len() < len as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let address =
            unsafe { mmap(std::ptr::null_mut(), len, READ_WRITE, SHARED, file.as_raw_fd(), 0) };
        match NonNull::new(address.cast()) {
            Some(ledger) if address as isize != -1 => Ok(Self(ledger)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Deref for Mapping {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        // SAFETY: mapped until drop, page-aligned, long enough, and valid for any bit pattern.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no borrow of it outlives `self`.
        unsafe { munmap(self.0.as_ptr().cast(), size_of::<Ledger>()) };
    }
}
