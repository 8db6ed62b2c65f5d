//! Programs that need more on their first run, and keep what they worked out on disk.

use crate::bench::{Bench, CONTEXT};

/// Tunes itself with 2000 MiB of scratch and many launches, unless its cache has the result.
fn with_a_tuner() -> Bench {
    let bench = Bench::new().with("TRITON_CACHE_DIR", ".");
    bench.write(
        "w.sh",
        "set -e; tuned=$TRITON_CACHE_DIR/tuned\n\
         test -e \"$tuned\" || tuning='alloc:2000 upload:50 repeat:99,launch free'\n\
         workload context $tuning alloc:500 upload:500 launch; touch \"$tuned\"",
    );
    bench
}

#[test]
fn the_cap_to_ask_for_covers_the_first_run() {
    for repeats in [1, 3] {
        let bench = with_a_tuner();
        let found = bench.minvram(&format!("find --out out --repeats {repeats} -- sh w.sh"));
        assert!(found.expect(0, "").stdout.contains("a first run needs 2526 MiB, later ones 1026"));
        assert_eq!(
            bench.summary().cells("minimum_mib first_run_mib recommended_mib warnings"),
            "1026 2526 2726 first_run"
        );
    }
}

#[test]
fn cold_and_prepare_make_every_trial_a_first_run() {
    for flag in ["--cold", "--prepare 'rm -f tuned'"] {
        let bench = with_a_tuner();
        bench.write("tuned", "");
        let summary = bench.find(&format!("{flag} -- sh w.sh"));
        assert_eq!((summary.mib("minimum"), summary.text("warnings")), (CONTEXT + 2000, ""));
        assert!(summary.text("conditions").contains(&flag[2..6]));
        bench.check(&format!("--budget 2GiB {flag} -- sh w.sh"), 1);
        bench.minvram(&format!("run --cap 2GiB {flag} -- sh w.sh")).expect(1, "");
    }
}

#[test]
fn prepare_runs_with_no_cap_and_its_failure_ends_the_search() {
    let summary = Bench::new().find("--prepare 'workload context alloc:4000' -- workload context");
    assert_eq!([summary.mib("minimum"), summary.mib("peak")], [CONTEXT; 2]);
    let failed =
        Bench::new().refuses("--prepare 'echo oops; exit 3' -- workload context", 125, "oops");
    assert!(failed.stderr.contains("--prepare"));
}
