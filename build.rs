//! Compiles the preloaded library, which the binary embeds.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/preload");
    println!("cargo::rerun-if-changed=src/ledger");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let target = variable("TARGET");
    assert!(target.ends_with("-linux-gnu"), "minvram needs Linux with glibc, not {target}");

    // See src/system/gpu/real_driver.rs.
    println!("cargo::rustc-link-arg-bins=-Wl,--wrap=dlopen");

    // A debug binary has 100,000 addresses to relocate, and each trial starts it again as a keeper.
    // Linking it at a fixed address spares a quarter of a short trial's work.
    if variable("PROFILE") == "debug" && env::var_os("RUSTC_LINKER").is_none() {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }

    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .args(["src/preload/lib.rs", "--crate-name=minvram_preload", "--crate-type=cdylib"])
        .args(["--edition=2024", "--target", &target])
        .args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"])
        // A stack is followed outwards from within this library.
        .arg("-Cforce-unwind-tables=yes")
        // The hooks' addresses must be ours even when another preloaded library has the same names.
        .arg("-Clink-arg=-Wl,-Bsymbolic")
        // Loading the system's libgcc_s would hide the newer one that a workload may bring.
        .arg("-lstatic:-bundle=gcc_eh")
        .arg("-o")
        .arg(Path::new(&variable("OUT_DIR")).join("preload.so"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status().expect("rustc starts");
    assert!(status.success(), "the preloaded library did not compile");
}
