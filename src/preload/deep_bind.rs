//! Makes a library that is loaded with `RTLD_DEEPBIND`, as Julia's are, call the hooks too.
//!
//! Such a library looks for a function in its own dependencies first. It would find the driver's
//! and glibc's, and never those of a preloaded library. So before the first is loaded, their symbol
//! tables are changed, in this process's memory, to lead to ours. All else binds as it asked.

use crate::ledger::Fault;
use crate::symbol::{Symbol, symbol};
use crate::{hooks, lookup, process, trial};
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// `RTLD_DL_SYMENT`, which makes `dladdr1` give a function's `Elf64_Sym`.
const SYMBOL_ENTRY: c_int = 1;
/// Where an `Elf64_Sym` has the function's address, less its library's load offset.
const VALUE_AT: usize = 8;
/// `RTLD_DL_LINKMAP`, which makes `dladdr1` give a `link_map`. That starts with the load offset.
const LINK_MAP: c_int = 2;
/// No function has this many names and versions.
const MOST_NAMES: usize = 16;

unsafe extern "C" {
    /// `found` is a `Dl_info`, whose last word is the address of the nearest symbol.
    safe fn dladdr1(
        address: usize,
        found: &mut [usize; 4],
        extra: &mut *const usize,
        kind: c_int,
    ) -> c_int;
}

/// Makes every later binding of a hooked function, or of `dlsym`, find ours. It loads the driver
/// now, since the library may bring it along. Threads that race here write the same values.
pub fn prepare() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if IS_DONE.load(Acquire) {
        return;
    }
    process::without_cancellation(|| {
        let trial = trial::current()?;
        // Under ballast, the real driver enforces the cap, so a call that misses the hooks is no
        // fault.
        if redirect_all().is_err() && trial.ledger().managed_forbidden.get() == 0 {
            trial.ledger().report(Fault::DeepBound);
        }
        Some(())
    });
    IS_DONE.store(true, Release);
}

fn redirect_all() -> io::Result<()> {
    symbol!(LOADER, dlsym);
    // Every real address must be known before any lookup gives ours.
    process::resolve_symbols();
    let (real_dlsym, our_dlsym) = (&dlsym::REAL, lookup::dlsym as *const ());
    // The symbol tables are mapped read-only, but a write through this file can still change them.
    let memory = File::options().write(true).open("/proc/self/mem")?;
    (hooks::all().map(|hook| (hook.real, hook.ours)).chain([(real_dlsym, our_dlsym)]))
        .try_for_each(|(real, ours)| redirect(real, ours as usize, &memory))
}

/// Points each symbol that names the function `real` at `ours`. It may have several versions.
fn redirect(real: &Symbol, ours: usize, memory: &File) -> io::Result<()> {
    let Some(real) = real.address().map(|real| real as usize).filter(|&real| real != ours) else {
        return Ok(());
    };
    let ask = |kind| {
        let (mut found, mut extra) = ([0; 4], std::ptr::null());
        dladdr1(real, &mut found, &mut extra, kind);
        (found[3] == real && !extra.is_null()).then_some(extra)
    };
    for _ in 0..MOST_NAMES {
        let Some((entry, library)) = ask(SYMBOL_ENTRY).zip(ask(LINK_MAP)) else {
            return Ok(());
        };
        // SAFETY: it is the loader's record of a library that is never closed.
        let value = ours.wrapping_sub(unsafe { *library });
        memory.write_all_at(&value.to_ne_bytes(), (entry as usize + VALUE_AT) as u64)?;
    }
    Err(io::ErrorKind::Unsupported.into())
}
