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
        let said = found.expect(0, "").stdout.replace('\n', " ");
        assert!(said.starts_with("Ask for     2726 MiB  2526 for a first run, plus a margin"));
        assert!(said.contains("2526 MiB, later ones 1026"));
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
        let summary = bench.find(&format!("--repeats 1 {flag} -- sh w.sh"));
        assert_eq!((summary.mib("minimum"), summary.text("warnings")), (CONTEXT + 2000, ""));
        assert!(summary.text("conditions").contains(&flag[2..6]));
        bench.check(&format!("--budget 2GiB --repeats 1 {flag} -- sh w.sh"), 1);
        bench.minvram(&format!("run --cap 2GiB {flag} -- sh w.sh")).expect(1, "");
    }
}

/// `sh skip.sh MIB FOLDER` does its job, which takes so much, unless the folder has its output.
fn with_a_skipper() -> Bench {
    let bench = Bench::new();
    bench.write(
        "skip.sh",
        "test -e \"$2/output\" || job=\"alloc:$1 upload:1 launch download:1\"\n\
         workload context alloc:100 upload:100 launch $job && touch \"$2/output\"",
    );
    bench
}

#[test]
fn runs_that_find_the_first_ones_output_give_no_answer() {
    for flags in ["", "--jobs 1 --repeats 1"] {
        let bench = with_a_skipper();
        let told = bench.refuses(&format!("{flags} -- sh skip.sh 900 ."), 125, "{dir}").stderr;
        assert!(told.contains("--prepare") && bench.summary().text("status") == "no_one_job");
    }
    assert_eq!(
        with_a_skipper().find("--repeats 2 -- sh skip.sh 900 {dir}").mib("minimum"),
        CONTEXT + 1000
    );
    with_a_skipper().check("--budget 1GiB -- sh skip.sh 900 .", 125);
    with_a_skipper().check("--budget 2GiB -- sh skip.sh 900 .", 0);

    let fit = "fit --out out --cap 2GiB --param n=1..4000 -- sh skip.sh {n}";
    with_a_skipper().minvram(&format!("{fit} .")).expect(125, "--prepare");
    let bench = with_a_skipper();
    bench.minvram(&format!("{fit} {{dir}}")).expect(0, "");
    assert_eq!(bench.rows("out/fit.csv")[0].text("largest"), "1222");
}

#[test]
fn a_trial_that_went_without_and_marked_its_job_done_is_not_green() {
    let bench = Bench::new();
    bench.write(
        "w.sh",
        "test -e done || job='alloc:50 upload:1 download:1 ?alloc:3000'\n\
         workload context $job launch && touch done",
    );
    bench.check("--budget 1GiB -- sh w.sh", 125);
}

#[test]
fn a_later_run_that_has_nothing_left_to_do_is_named_as_such() {
    let line = "-- sh -c 'test -e done || workload context; touch done'";
    Bench::new().refuses(line, 125, "--prepare");
}

#[test]
fn prepare_runs_with_no_cap_and_its_failure_ends_the_search() {
    let summary = Bench::new().find("--prepare 'workload context alloc:4000' -- workload context");
    assert_eq!([summary.mib("minimum"), summary.mib("peak")], [CONTEXT; 2]);
    let failed =
        Bench::new().refuses("--prepare 'echo oops; exit 3' -- workload context", 125, "oops");
    assert!(failed.stderr.contains("--prepare"));
}

#[test]
fn a_card_that_only_later_runs_fit_is_not_said_to_fit() {
    let bench = Bench::new();
    let first = "[ -e tuned ] || { workload context alloc:7900 && touch tuned; } || exit";
    bench.write("w.sh", format!("{first}; exec workload context alloc:500"));
    let said = bench.minvram("find --repeats 1 --step 64MiB -- sh w.sh").expect(0, "").stdout;
    assert!(
        said.contains("Over by      234 MiB") && said.contains("not this Fake GPU; T4"),
        "{said}"
    );
}
