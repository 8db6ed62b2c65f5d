//! The guided search, failing windows, and programs that vary.

use crate::bench::{Bench, Row};

/// A full cache, and then a library that cannot make the allocator give it back.
const LATE_LIBRARY: &str =
    "workload context launch:92 cached:256 cached:512 cached:768 cached:1024 launch:68";
const OPTIONAL_CACHE: &str = "workload context ?alloc:3072 alloc:2048";
const GROWING_BUFFERS: &str =
    "workload context cached:256 cached:512 cached:768 cached:896 cached:1024";

fn spans(bench: &Bench) -> Vec<[String; 4]> {
    let cells = |row: &Row| {
        ["cap", "span_from", "span_to", "floor"].map(|name| row.text(&format!("{name}_mib")).into())
    };
    bench.trials().iter().map(cells).collect()
}

#[test]
fn a_rigid_program_takes_a_control_and_the_two_ends() {
    let bench = Bench::new();
    let summary = bench.find("--jobs 1 --repeats 1 -- workload context alloc:764");
    assert_eq!(
        spans(&bench),
        [["", "1290", "", ""], ["1288", "526", "1289", "1290"], ["1290", "1290", "", ""]]
    );
    let columns = ["search", "jobs", "windows", "coverage", "recommended_passes", "failure_bound"];
    assert_eq!(
        columns.map(|column| summary.text(column)),
        ["guided", "1", "", "1.0", "2", "0.777"]
    );
}

#[test]
fn a_cache_is_seen_through_from_the_retry_after_a_refusal() {
    let bench = Bench::new();
    assert_eq!(
        bench.find(&format!("--jobs 1 --repeats 1 -- {GROWING_BUFFERS}")).mib("minimum"),
        1550
    );
    assert_eq!(
        spans(&bench)[1..3],
        [["3980", "2958", "3981", "1550"], ["1550", "1550", "2061", "1550"]]
    );
}

#[test]
fn blind_gives_the_same_answer_from_more_trials() {
    let [guided, blind] = ["guided", "blind"].map(|search| {
        Bench::new().find(&format!("--jobs 1 --repeats 1 --search {search} -- {GROWING_BUFFERS}"))
    });
    assert_eq!([guided.mib("minimum"), blind.mib("minimum")], [1550, 1550]);
    assert!(guided.number("trials") < blind.number("trials"));
    assert!(guided.number("coverage") > 0.5 && blind.number("coverage") < 0.02);
}

#[test]
fn a_window_is_reported_and_the_cap_to_ask_for_is_above_it() {
    for jobs in [1, 4] {
        let bench = Bench::new();
        let answer = bench
            .minvram(&format!("find --out out --repeats 2 --jobs {jobs} -- {OPTIONAL_CACHE}"))
            .expect(0, "")
            .stdout;
        let summary = bench.summary();
        assert_eq!(
            ["minimum", "safe", "recommended"].map(|name| summary.mib(name)),
            [2574, 5646, 5846]
        );
        assert_eq!(summary.text("windows"), "3598..5644");
        assert!(summary.text("warnings").contains("failing_window"));
        assert!(answer.replace('\n', " ").contains("from 3598 to 5644 MiB"), "{answer}");
        assert!(summary.number("coverage") == 1.0 && !answer.contains("Not every cap"), "{answer}");
    }
}

#[test]
fn a_pass_far_under_a_failure_is_found() {
    for jobs in [1, 3] {
        let summary = Bench::new().find(&format!("--jobs {jobs} --repeats 1 -- {LATE_LIBRARY}"));
        assert_eq!([summary.mib("minimum"), summary.mib("safe")], [1710, 3246]);
    }
}

#[test]
fn thorough_states_its_cost_and_finds_every_window() {
    let bench = Bench::new();
    let line = format!(
        "find --out out --repeats 1 --thorough -- {LATE_LIBRARY} ?alloc:10 alloc:4 ?alloc:30 \
         alloc:6"
    );
    bench.minvram(&line).expect(0, " caps are left to cover, in about ");
    let summary = bench.summary();
    let windows = "1754..1758;3178..3264;3290..3294";
    assert_eq!(
        ["minimum_mib", "windows", "coverage"].map(|column| summary.text(column)),
        ["1730", windows, "1.0"]
    );
}

#[test]
fn a_program_that_reads_the_free_size_has_its_recommended_cap_run() {
    let bench = Bench::new();
    let summary = bench.find("--repeats 1 -- workload context need-free:1 alloc:100");
    assert_eq!(bench.outcomes_at(summary.mib("recommended")), ["pass"]);
    assert!(bench.trials()[0].text("read_free_size") == "true" && summary.number("coverage") < 0.5);
}

#[test]
fn ballast_searches_blind_and_alone() {
    let summary = Bench::new()
        .find("--method ballast --search guided --jobs 4 --repeats 1 -- workload context");
    assert_eq!(
        ["search", "jobs", "minimum_mib"].map(|column| summary.text(column)),
        ["blind", "1", "526"]
    );
}

#[test]
fn results_from_before_these_columns_still_open() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/results/models-h100");
    let json = Bench::new().minvram(&format!("report --json '{folder}'")).expect(0, "").stdout;
    let rows: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert!(rows[0]["minimum_mib"].is_u64() && rows[0]["coverage"].is_null());
}

#[test]
fn a_pass_that_read_the_free_size_after_a_refusal_speaks_only_for_its_cap() {
    let bench = Bench::new();
    let summary =
        bench.find("--repeats 1 -- workload context alloc:100 ?alloc:3000 need-free:0 launch:0");
    assert_eq!((summary.mib("minimum"), bench.outcomes_at(826)), (626, vec!["pass".to_owned()]));
}
