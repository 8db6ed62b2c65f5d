//! Hands out hooks to programs that look the driver's functions up at run time.
//!
//! The driver resolves each name first, and the hook is chosen by the address that came
//! back. That gets versioned and per-thread-stream variants right with no table of them.

use crate::symbol::{self, CUDA, Dlopen, Dlsym, NVML, RTLD_NEXT};
use crate::{deep_bind, hooks};
use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};

/// The hook that stands for the function at `address`, or `address` itself.
pub fn hooked(library: &'static symbol::Library, address: *mut c_void) -> *mut c_void {
    if address.is_null() || !library.is_loaded() {
        return address;
    }
    hooks::all()
        .filter(|hook| std::ptr::eq(hook.real.library, library))
        .find(|hook| hook.real.address() == Some(address))
        .map_or(address, |hook| hook.ours.cast_mut().cast())
}

/// The body of a function with two arguments that asks `$route` where to go, and jumps there. glibc
/// finds the caller of `dlsym` and `dlopen` from the return address, which a call would change.
macro_rules! jump_by {
    ($route:ident) => {{
        #[cfg(target_arch = "x86_64")]
        naked_asm!(
            "push rdi", "push rsi", "push rax",
            "call {route}",
            "pop rsi", "pop rsi", "pop rdi",
            "jmp rax",
            route = sym $route,
        );
        #[cfg(target_arch = "aarch64")]
        naked_asm!(
            "stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]",
            "bl {route}",
            "mov x16, x0", "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32",
            "br x16",
            route = sym $route,
        );
    }};
}

/// Stands in for glibc's `dlsym`, so that a lookup in the driver or NVML finds a hook.
///
/// # Safety
/// As for glibc's `dlsym`.
// SAFETY: the arguments, the return address and the stack's alignment are kept for the jump.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    jump_by!(route_dlsym)
}

/// Stands in for glibc's `dlopen`, to get ready for a library that would bypass the hooks.
///
/// # Safety
/// As for glibc's `dlopen`.
// SAFETY: as for `dlsym`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    jump_by!(route_dlopen)
}

extern "C" fn route_dlopen(_: *const c_char, flags: c_int) -> Dlopen {
    const RTLD_DEEPBIND: c_int = 8;
    if flags & RTLD_DEEPBIND != 0 {
        deep_bind::prepare();
    }
    symbol::real_dlopen()
}

/// Chooses the function that answers a `dlsym`: ours for a driver or NVML name, or else glibc's.
/// `RTLD_DEFAULT` and `RTLD_NEXT` find this library's exports by themselves, so they need ours only
/// to hide a hook that has no real function behind it.
unsafe extern "C" fn route_dlsym(handle: *mut c_void, name: *const c_char) -> Dlsym {
    // SAFETY: `name` is as the caller of `dlsym` gave it.
    match unsafe { library_of(name) } {
        Some(_) if !handle.is_null() && handle != RTLD_NEXT => hooking_dlsym,
        // SAFETY: it has a prefix, so it is a C string.
        Some(_) if idle_hook(unsafe { CStr::from_ptr(name) }).is_some() => hooking_dlsym,
        _ => symbol::real_dlsym(),
    }
}

/// The address of our export called `name`, if the process has no real function behind it.
fn idle_hook(name: &CStr) -> Option<*mut c_void> {
    let hook = hooks::all().find(|hook| hook.real.is_called(name))?;
    (!hook.real.library.is_loaded() || hook.real.address().is_none())
        .then_some(hook.ours.cast_mut().cast())
}

/// Looks `name` up with glibc's `dlsym`, and returns our hook in its place if there is one.
unsafe extern "C" fn hooking_dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: both arguments are as the caller of `dlsym` gave them.
    let (address, library) = unsafe { (symbol::real_dlsym()(handle, name), library_of(name)) };
    let Some(library) = library.filter(|_| !address.is_null()) else {
        return address;
    };
    // SAFETY: `name` has a prefix, so it is a C string.
    if idle_hook(unsafe { CStr::from_ptr(name) }) == Some(address) {
        // A program that tests for a function must not find one that cannot work. `black_box`
        // prevents a tail call, after which "next" would count from our caller.
        // SAFETY: as above.
        return std::hint::black_box(unsafe { symbol::real_dlsym()(RTLD_NEXT, name) });
    }
    let address = hooked(library, address);
    // The caller's lookup succeeded, so it must not find an error left by ours.
    symbol::dlerror();
    address
}

/// The library that a function called `name` would be in, judged by its prefix.
///
/// # Safety
/// `name` is null or a C string.
unsafe fn library_of(name: *const c_char) -> Option<&'static symbol::Library> {
    // SAFETY: it is not null, so it is a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
    match name.to_bytes() {
        [b'c', b'u', b'A'..=b'Z', ..] => Some(&CUDA),
        [b'n', b'v', b'm', b'l', ..] => Some(&NVML),
        _ => None,
    }
}
