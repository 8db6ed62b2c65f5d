//! Finds a function in whichever loaded library has it.
//!
//! Python loads PyTorch's libraries privately, where `RTLD_NEXT` does not look, and builds of
//! PyTorch differ in what they call those files.

use crate::symbol::{self, RTLD_LAZY, RTLD_NOLOAD};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A function that is looked up on first use.
pub struct Export {
    /// Its name, which ends with a NUL.
    name: &'static str,
    /// Its address once it has been looked up, or zero if no library has it.
    address: AtomicUsize,
}

/// The start of a `dl_phdr_info`.
#[repr(C)]
struct Loaded {
    offset: usize,
    path: *const c_char,
}

#[allow(improper_ctypes, reason = "glibc only hands `paths` on")]
unsafe extern "C" {
    safe fn dl_iterate_phdr(
        each: extern "C" fn(&Loaded, usize, &mut Vec<CString>) -> c_int,
        paths: &mut Vec<CString>,
    ) -> c_int;
    fn dlclose(handle: *mut c_void) -> c_int;
}

impl Export {
    const UNRESOLVED: usize = usize::MAX;

    pub const fn new(name: &'static str) -> Self {
        assert!(name.as_bytes()[name.len() - 1] == 0);
        Self { name, address: AtomicUsize::new(Self::UNRESOLVED) }
    }

    pub fn address(&self) -> Option<usize> {
        self.address_besides(std::ptr::null())
    }

    /// The address of the function that `ours` hides. Threads that race here find the same.
    pub fn address_besides(&self, ours: *const ()) -> Option<usize> {
        if self.address.load(Relaxed) == Self::UNRESOLVED {
            // The latest first, since a library that was preloaded before this one may forward to it.
            let found =
                loaded_paths().iter().rev().find_map(|path| self.find_in(path, ours as usize));
            symbol::dlerror();
            self.address.store(found.unwrap_or(0), Relaxed);
        }
        Some(self.address.load(Relaxed)).filter(|&address| address != 0)
    }

    /// Looks in one library and those that it needs. One that has the function is kept open.
    fn find_in(&self, path: &CStr, ours: usize) -> Option<usize> {
        // SAFETY: `path` is a C string, and nothing new is loaded.
        let handle = unsafe { symbol::real_dlopen()(path.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) };
        if handle.is_null() {
            return None;
        }
        // SAFETY: the handle is open, and `new` checked the name's NUL.
        let address = unsafe { symbol::real_dlsym()(handle, self.name.as_ptr().cast()) } as usize;
        if address != 0 && address != ours {
            return Some(address);
        }
        // SAFETY: it was opened above, and nothing of it is kept.
        unsafe { dlclose(handle) };
        None
    }
}

/// The paths of all loaded libraries, in the order of their loading.
fn loaded_paths() -> Vec<CString> {
    extern "C" fn each(library: &Loaded, _: usize, paths: &mut Vec<CString>) -> c_int {
        // SAFETY: the loader gives each library a C string for its path, which may be empty.
        paths.push(unsafe { CStr::from_ptr(library.path) }.to_owned());
        0
    }
    let mut paths = Vec::new();
    dl_iterate_phdr(each, &mut paths);
    paths
}
