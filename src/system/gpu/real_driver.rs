//! Makes cudarc load the driver by the name that workloads use.
//!
//! It tries `libcuda.so` first, which is also the name of the CUDA toolkit's stub, and has no
//! setting for that. `build.rs` has the linker send this binary's own calls of `dlopen` here.

use std::ffi::{CStr, c_char, c_int, c_void};

unsafe extern "C" {
    /// The linker's name for glibc's `dlopen`.
    fn __real_dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
}

// SAFETY: the linker reserves this name for a stand-in with `dlopen`'s prototype.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: as for any `dlopen`, `name` is null or a C string.
    unsafe {
        let is_ambiguous = !name.is_null() && CStr::from_ptr(name) == c"libcuda.so";
        __real_dlopen(if is_ambiguous { c"libcuda.so.1".as_ptr() } else { name }, flags)
    }
}
