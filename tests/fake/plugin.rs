//! A library that calls the driver from its constructor, and so under the loader's lock.

use std::ffi::{c_char, c_void};

unsafe extern "C" {
    fn dlsym(
        handle: *mut c_void,
        name: *const c_char,
    ) -> Option<extern "C" fn(&mut usize, usize) -> i32>;
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = allocate;

extern "C" fn allocate() {
    std::fs::write("loading", "").unwrap();
    // The main thread now allocates. It sleeps once it is done, or waits for the loader's lock.
    while !std::fs::read_to_string("/proc/self/stat").unwrap().contains(") S ") {}
    // SAFETY: the name is a C string, and names a function of this signature.
    let allocate = unsafe { dlsym(std::ptr::null_mut(), c"cuMemAlloc_v2".as_ptr()) };
    assert_eq!(allocate.unwrap()(&mut 0, 4 << 20), 0);
}
