//! The preloaded library among loaders, forks and threads: the C programs of `tests/programs/`.

use crate::bench::{Bench, CONTEXT, FAKES, ROOT};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

/// A bench with the program `name` built as `./program`, and any `PLUGIN` part of it as a library.
pub fn built(name: &str) -> Bench {
    let bench = Bench::new();
    // A fork in another test's thread could keep a file that this process wrote open, and so busy.
    bench.shell(&format!("cp -r '{}'/* .", compiled(name).display())).expect(0, "");
    bench
}

/// The folder that holds those two files. They are compiled once for all tests.
fn compiled(name: &str) -> PathBuf {
    let source = format!("{ROOT}/tests/programs/{name}.c");
    let mut hasher = DefaultHasher::new();
    for file in [&source, &format!("{ROOT}/tests/programs/driver.h")] {
        fs::read(file).unwrap().hash(&mut hasher);
    }
    let folder = FAKES.join(format!("{name}-{:x}", hasher.finish()));
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("program").exists() {
        fs::create_dir_all(folder.join("lib")).unwrap();
        let driver = FAKES.join("libcuda.so.1");
        let rest = format!("'{source}' -Wl,--as-needed '{}' -pthread -ldl", driver.display());
        let script = format!(
            "cd '{}' && cc -DPLUGIN -shared -fPIC -o lib/plugin.so {rest} && \
             cc -rdynamic -Wl,-rpath,'$ORIGIN/lib' -o draft {rest} && mv draft program",
            folder.display()
        );
        Bench::new().shell(&script).expect(0, "");
    }
    folder
}

/// The minimum of the program `name`, less one context.
fn need(name: &str, arguments: &str) -> u64 {
    let line = format!("--jobs 1 --repeats 1 --timeout 30s -- ./program {arguments}");
    built(name).find(&line).mib("minimum") - CONTEXT
}

/// Checks that one run of the program `name` passes, with this `peak`.
#[track_caller]
fn peaks_at(name: &str, peak: u64) {
    let line = "run --cap 4GiB --timeout 30s -- ./program";
    built(name).minvram(line).expect(0, &format!("peak {peak} MiB"));
}

#[test]
fn a_library_that_binds_deeply_is_capped_however_it_reaches_the_driver() {
    for way in ["linked", "dlsym", "constructor"] {
        assert_eq!(need("deep_bind", way), 1000, "{way}");
    }
}

#[test]
fn a_free_that_fails_leaves_its_block_charged() {
    assert_eq!(need("failed_free", ""), 2000);
}

#[test]
fn a_context_may_be_made_while_a_librarys_constructor_calls_a_hook() {
    peaks_at("context_while_loading", 2 * CONTEXT);
}

#[test]
fn a_context_that_two_threads_retain_at_once_is_counted_as_one() {
    let summary = built("context_from_two_threads").find("--jobs 1 --repeats 1 -- ./program");
    assert_eq!(summary.cells("context_mib implicit_mib"), "526 0");
}

#[test]
fn a_signals_handler_may_fork_while_its_thread_takes_a_stack() {
    built("fork_in_a_handler").minvram("explain --timeout 60s -- ./program").expect(0, "pass");
}

#[test]
fn a_fork_does_not_keep_the_lock_of_a_process_that_has_gone() {
    peaks_at("fork_under_the_lock", CONTEXT + 1000);
}

#[test]
fn a_thread_that_is_cancelled_within_a_hook_lets_go_first() {
    peaks_at("cancelled_thread", CONTEXT + 1100);
}

#[test]
fn a_call_before_the_driver_is_started_leaves_later_forks_capped() {
    assert_eq!(need("hook_before_init", ""), 1000);
}

#[test]
fn a_lookup_finds_just_what_it_would_without_the_library() {
    let bench = built("feature_test");
    bench.write("old.c", "int cuMemAlloc_v2(void) { return 0; }");
    bench.shell("cc -shared -Wl,-soname,libcuda.so.1 -o old-driver.so old.c").expect(0, "");
    assert_eq!(bench.shell("./program").stdout, "000 111 000 ");
    assert_eq!(bench.minvram("run --cap 1GiB -- ./program").stdout, "000 111 000 ");
}
