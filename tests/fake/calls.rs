//! How the workload finds and calls the driver's functions.

use crate::MIB;
use std::ffi::{CString, c_char, c_int, c_void};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

unsafe extern "C" {
    pub fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn dlerror() -> *const c_char;
}

/// How a function is found.
#[derive(Clone, Copy, PartialEq)]
pub enum Lookup {
    /// With `dlsym`, on the library's handle.
    ByHandle,
    /// As the linker would.
    Linked,
    /// With glibc's own `dlsym`, which gives the driver's function and never a hook.
    Unhooked,
}

/// Calls any function with arguments that a test spells out.
#[derive(Default)]
pub struct RawCalls {
    /// What the last call wrote to its `out`.
    pub output: [usize; 5],
    /// The first word of each call's `out`.
    handles: Vec<usize>,
}

impl RawCalls {
    /// Makes the call in `text`, such as `cuMemAlloc_v2,out,4M`. An argument is a number, MiB
    /// (`4M`), a C string (`=name`), a pointer to 64-bit words (`@1/2`), `out`, or `pop` for the
    /// newest handle that an `out` received. The function may be `pop` too.
    pub fn call(&mut self, text: &str, lookup: Lookup) -> Result<(), i32> {
        let mut words = text.split(',');
        let function = match words.next().unwrap() {
            "pop" => self.handles.pop().unwrap(),
            name => symbol(name, lookup),
        };
        let arguments: Vec<_> = words.map(|word| self.argument(word)).collect();
        let status = invoke(function, &arguments);
        self.handles.extend(text.contains(",out").then_some(self.output[0]));
        if status == 0 { Ok(()) } else { Err(status) }
    }

    fn argument(&mut self, word: &str) -> usize {
        let number = |word: &str| match word.strip_suffix('M') {
            Some(mib) => mib.parse::<usize>().unwrap() * MIB,
            None => word.parse().unwrap(),
        };
        match word.split_at(1) {
            _ if word == "out" => address(&mut self.output),
            _ if word == "pop" => self.handles.pop().unwrap(),
            ("=", text) => CString::new(text).unwrap().into_raw().expose_provenance(),
            ("@", words) => address(&mut Vec::from_iter(words.split('/').map(number)).leak()[0]),
            _ => number(word),
        }
    }
}

pub fn address<T>(value: &mut T) -> usize {
    std::ptr::from_mut(value).expose_provenance()
}

/// The address of the CUDA or NVML function `name`.
pub fn symbol(name: &str, lookup: Lookup) -> usize {
    const LAZY_GLOBAL: c_int = 0x101;
    let library = if name.starts_with("nvml") { c"libnvidia-ml.so.1" } else { c"libcuda.so.1" };
    // SAFETY: all names are C strings, and `dlsym` has that type.
    // The null handle searches as the linker does.
    let found = unsafe {
        let mut find: Dlsym = dlsym;
        if lookup == Lookup::Unhooked {
            let own = dlsym(dlopen(c"libdl.so.2".as_ptr(), LAZY_GLOBAL), c"dlsym".as_ptr());
            find = std::mem::transmute::<*mut c_void, Dlsym>(own);
        }
        let handle = dlopen(library.as_ptr(), LAZY_GLOBAL);
        let handle = if lookup == Lookup::Linked { std::ptr::null_mut() } else { handle };
        find(handle, CString::new(name).unwrap().as_ptr())
    };
    assert!(!found.is_null() && dlerror().is_null(), "looking up {name} failed");
    found as usize
}

/// Calls the driver's function at `function`, and returns its status.
pub fn invoke(function: usize, given: &[usize]) -> i32 {
    type W = usize;
    type Function = extern "C" fn(W, W, W, W, W, W, W, W, W, W, W) -> i32;
    let mut all = [0; 11];
    all[..given.len()].copy_from_slice(given);
    // SAFETY: each driver function here takes at most 11 integers or pointers, and ignores extras.
    let function = unsafe { std::mem::transmute::<usize, Function>(function) };
    let [a, b, c, d, e, f, g, h, i, j, k] = all;
    function(a, b, c, d, e, f, g, h, i, j, k)
}
