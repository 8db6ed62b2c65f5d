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

/// The start of a `dl_phdr_info`: one loaded library, or the program.
#[repr(C)]
pub struct Loaded {
    /// What the loader has added to the addresses in its file.
    pub offset: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

/// `Elf64_Phdr`
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    file_offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

type Visitor<'a> = &'a mut dyn FnMut(&Loaded);

#[allow(improper_ctypes, reason = "glibc only hands `visit` on")]
unsafe extern "C" {
    safe fn dl_iterate_phdr(
        each: extern "C" fn(&Loaded, usize, &mut Visitor) -> c_int,
        visit: &mut Visitor,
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
            // The latest first, since a library that was preloaded before this one may forward to
            // it.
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

impl Loaded {
    /// The path of the library's file. It is empty for the program itself.
    pub fn path(&self) -> &CStr {
        // SAFETY: the loader gives each library a C string for its path.
        unsafe { CStr::from_ptr(self.path) }
    }

    pub fn holds(&self, address: usize) -> bool {
        const LOAD: u32 = 1;
        // SAFETY: the loader gives each library so many headers.
        let all = unsafe { std::slice::from_raw_parts(self.segments, self.segment_count.into()) };
        let address = address.wrapping_sub(self.offset);
        all.iter().any(|it| it.kind == LOAD && address.wrapping_sub(it.address) < it.size)
    }
}

/// Visits all that is loaded, in the order of its loading. It waits for no library's constructor.
pub fn for_each_loaded(mut visit: Visitor) {
    extern "C" fn each(library: &Loaded, _: usize, visit: &mut Visitor) -> c_int {
        visit(library);
        0
    }
    dl_iterate_phdr(each, &mut visit);
}

fn loaded_paths() -> Vec<CString> {
    let mut paths = Vec::new();
    for_each_loaded(&mut |library| paths.push(library.path().to_owned()));
    paths
}
