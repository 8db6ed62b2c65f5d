//! Follows the calling thread's native frames, with the unwinder that C++ exceptions use.

use crate::export;
use std::ffi::c_int;

/// The calls that have been found, and how many are wanted.
struct Walk {
    addresses: Vec<usize>,
    most: usize,
}

#[allow(improper_ctypes, reason = "the unwinder only hands `walk` on")]
unsafe extern "C" {
    safe fn _Unwind_Backtrace(each: extern "C" fn(usize, &mut Walk) -> c_int, walk: &mut Walk);
    fn _Unwind_GetIP(context: usize) -> usize;
}

/// An address within each of at most `most` calls, the innermost first.
pub fn calls(most: usize) -> Vec<usize> {
    extern "C" fn each(context: usize, walk: &mut Walk) -> c_int {
        const END_OF_STACK: c_int = 5;
        // SAFETY: the unwinder has just given this context.
        let return_address = unsafe { _Unwind_GetIP(context) };
        // A function that ends with a call returns into the next one.
        walk.addresses.extend(return_address.checked_sub(1));
        if walk.addresses.len() < walk.most { 0 } else { END_OF_STACK }
    }
    let mut walk = Walk { addresses: Vec::new(), most };
    _Unwind_Backtrace(each, &mut walk);
    walk.addresses
}

/// The path of the file that has `address`, and that address as the file counts it. `None` for
/// generated code, and for this library's own.
pub fn locate(address: usize) -> Option<(Vec<u8>, u64)> {
    let mut found = None;
    export::for_each_loaded(&mut |library| {
        if library.holds(address) && !library.holds(locate as *const () as usize) {
            found =
                Some((library.path().to_bytes().to_vec(), address.wrapping_sub(library.offset)));
        }
    });
    let (path, address) = found?;
    Some((whole_path(path)?, address as u64))
}

/// The absolute form of a `path` from the loader, which may be relative, and is empty for the
/// program.
fn whole_path(path: Vec<u8>) -> Option<Vec<u8>> {
    use std::os::unix::ffi::OsStringExt;
    let whole = match path.is_empty() {
        true => std::env::current_exe(),
        false => std::path::absolute(std::ffi::OsString::from_vec(path)),
    };
    Some(whole.ok()?.into_os_string().into_vec())
}
