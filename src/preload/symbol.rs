//! Finds the real entry points of the driver and NVML.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A `CUresult` or an `nvmlReturn_t`.
pub type Status = c_int;
pub const SUCCESS: Status = 0;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
pub type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
pub const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
pub const RTLD_LAZY: c_int = 1;
pub const RTLD_NOLOAD: c_int = 4;

unsafe extern "C" {
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    pub safe fn dlerror() -> *mut c_char;
}

/// A shared library of the system's, which is opened on first use.
pub struct Library {
    soname: &'static CStr,
    handle: AtomicUsize,
    /// What a call returns when this library lacks the function.
    pub not_found: Status,
}

pub static CUDA: Library = Library::new(c"libcuda.so.1", 500);
pub static NVML: Library = Library::new(c"libnvidia-ml.so.1", 13);
/// The library that has glibc's `dlsym`. Since glibc 2.34, it only depends on the one that has it.
pub static LOADER: Library = Library::new(c"libdl.so.2", 0);

impl Library {
    const fn new(soname: &'static CStr, not_found: Status) -> Self {
        Self { soname, handle: AtomicUsize::new(0), not_found }
    }

    /// Whether the library is already in this process. Asking does not load it.
    pub fn is_loaded(&self) -> bool {
        !self.open(RTLD_LAZY | RTLD_NOLOAD).is_null()
    }

    /// Returns the library's handle, or null. It is never closed, so addresses in it stay valid.
    fn open(&self, flags: c_int) -> *mut c_void {
        if self.handle.load(Relaxed) == 0 {
            // SAFETY: the name is a C string, and the library is the system's own.
            let handle = unsafe { real_dlopen()(self.soname.as_ptr(), flags) };
            self.handle.fetch_max(handle as usize, Relaxed);
        }
        self.handle.load(Relaxed) as *mut c_void
    }
}

/// One real function of a [`Library`], which is looked up on first use.
pub struct Symbol {
    pub library: &'static Library,
    /// The function's name. It ends with a NUL.
    name: &'static str,
    /// Its address once it has been looked up, or zero if the library lacks it.
    address: AtomicUsize,
}

impl Symbol {
    const UNRESOLVED: usize = usize::MAX;

    pub const fn new(library: &'static Library, name: &'static str) -> Self {
        assert!(name.as_bytes()[name.len() - 1] == 0);
        Self { library, name, address: AtomicUsize::new(Self::UNRESOLVED) }
    }

    pub fn is_called(&self, name: &CStr) -> bool {
        self.name.as_bytes() == name.to_bytes_with_nul()
    }

    /// The function's address. `None` if the library cannot be loaded, or lacks the function.
    pub fn address(&self) -> Option<*mut c_void> {
        let mut address = self.address.load(Relaxed);
        if address == Self::UNRESOLVED {
            let handle = self.library.open(RTLD_LAZY);
            if handle.is_null() {
                return None;
            }
            // SAFETY: the handle is open, and `new` checked the name's NUL.
            address = unsafe { real_dlsym()(handle, self.name.as_ptr().cast()) } as usize;
            self.address.store(address, Relaxed);
        }
        (address != 0).then_some(address as *mut c_void)
    }
}

/// Finds glibc's `dlsym`, which this library's export of that name hides.
pub fn real_dlsym() -> Dlsym {
    #[cfg(target_arch = "x86_64")]
    const FIRST_VERSION: &CStr = c"GLIBC_2.2.5";
    #[cfg(target_arch = "aarch64")]
    const FIRST_VERSION: &CStr = c"GLIBC_2.17";
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);

    // SAFETY: both names are C strings. Every glibc keeps its first version.
    let find = || unsafe { dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), FIRST_VERSION.as_ptr()) };
    // SAFETY: the address is that of glibc's `dlsym`, which has this signature.
    unsafe { std::mem::transmute::<usize, Dlsym>(found_once(&ADDRESS, find)) }
}

/// Finds the `dlopen` that this library's export of that name hides.
pub fn real_dlopen() -> Dlopen {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);

    // SAFETY: the name is a C string.
    let find = || unsafe { real_dlsym()(RTLD_NEXT, c"dlopen".as_ptr()) };
    // SAFETY: the address is that of a `dlopen`, which has this signature.
    unsafe { std::mem::transmute::<usize, Dlopen>(found_once(&ADDRESS, find)) }
}

/// The address in `kept`, which `find` gives the first time. It aborts if there is none, since no
/// program can go on without its loader.
fn found_once(kept: &AtomicUsize, find: impl Fn() -> *mut c_void) -> usize {
    if kept.load(Relaxed) == 0 {
        kept.store(find() as usize, Relaxed);
    }
    match kept.load(Relaxed) {
        0 => std::process::abort(),
        address => address,
    }
}

/// Calls a [`Symbol`]. The caller vouches that the types are those of its C prototype.
macro_rules! call {
    ($symbol:expr, ($($argument:ident: $type:ty),*)) => {
        match $symbol.address() {
            // SAFETY: every use repeats the prototype in cuda.h or nvml.h. Pointers are
            // references, or the program's own arguments to this very function.
            Some(address) => unsafe {
                type Function = unsafe extern "C" fn($($type),*) -> $crate::symbol::Status;
                std::mem::transmute::<*mut std::ffi::c_void, Function>(address)($($argument),*)
            },
            None => $symbol.library.not_found,
        }
    };
}

/// Declares functions of a [`Library`] that bypass the hooks, and lists them in `IMPORTS`.
macro_rules! imports {
    ($library:ident; $($visibility:vis fn $name:ident($($argument:ident: $type:ty),*);)*) => {
        $(
            $crate::symbol::symbol!($library, $name);

            #[allow(non_snake_case)]
            $visibility fn $name($($argument: $type),*) -> $crate::symbol::Status {
                $crate::symbol::call!($name::REAL, ($($argument: $type),*))
            }
        )*
        pub static IMPORTS: &[&$crate::symbol::Symbol] = &[$(&$name::REAL),*];
    };
}

/// Declares `$name::REAL`, the [`Symbol`] for the real function of that name.
macro_rules! symbol {
    ($library:ident, $name:ident) => {
        #[allow(non_snake_case)]
        mod $name {
            use $crate::symbol::{Symbol, $library};
            pub static REAL: Symbol = Symbol::new(&$library, concat!(stringify!($name), "\0"));
        }
    };
}

pub(crate) use {call, imports, symbol};
