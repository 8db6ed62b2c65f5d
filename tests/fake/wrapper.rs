//! A user's own preloaded library, which finds the function that it wraps with `RTLD_NEXT`.

use std::ffi::{c_char, c_void};

unsafe extern "C" {
    fn dlsym(
        handle: *mut c_void,
        name: *const c_char,
    ) -> Option<extern "C" fn(usize, usize) -> i32>;
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(out: usize, bytes: usize) -> i32 {
    println!("wrapped {bytes}");
    // SAFETY: the name is a C string, and names a function of this signature.
    let next = unsafe { dlsym(usize::MAX as *mut c_void, c"cuMemAlloc_v2".as_ptr()) };
    next.expect("a later library has the function")(out, bytes)
}
