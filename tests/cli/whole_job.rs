//! Programs that exit 0 on a small card with only a part of their job done.

use crate::bench::{Bench, CONTEXT};
use serde_json::json;

/// What [`layers`] needs for its whole job.
const WHOLE: u64 = CONTEXT + 100 + 3 * 300 + 100;

/// Puts each of three layers on the GPU if it has room for that, and for a reserve of 100 MiB.
fn layers() -> String {
    let layers = "if-free:400,alloc:300,upload:300 ".repeat(3);
    format!("-- workload context alloc:100 upload:100 {layers} launch download:1")
}

#[test]
fn the_minimum_is_for_the_whole_job_and_what_lies_below_is_told() {
    for jobs in [1, 4] {
        let bench = Bench::new();
        let found =
            bench.minvram(&format!("find --out out --repeats 1 --jobs {jobs} {}", layers()));
        let found = found.expect(0, "uploaded 30% less");
        let summary = bench.summary();
        let caps = ["minimum", "safe", "recommended"].map(|name| summary.mib(name));
        assert_eq!(caps, [WHOLE, WHOLE, WHOLE + 200]);
        assert!(summary.mib("partial") < WHOLE && found.stdout.contains("It still exits 0 at"));
        let under = bench.trials().into_iter().rfind(|it| it.text("cap_mib") == "1624").unwrap();
        assert_eq!(
            under.cells("outcome exit_code uploaded_bytes reason"),
            format!("degraded 0 {} uploaded 30% less", 700 << 20)
        );
    }
}

#[test]
fn allow_partial_takes_any_run_that_stays_on_the_gpu_and_compare_notices() {
    let bench = Bench::new();
    let summary = bench.find(&format!("--repeats 1 --allow-partial {}", layers()));
    assert_eq!(summary.mib("minimum"), CONTEXT + 100);
    bench.minvram(&format!("find --out whole --repeats 1 {}", layers())).expect(0, "");
    assert!(bench.minvram("compare out whole").stdout.contains("whole_job"));
}

#[test]
fn other_launches_with_the_same_traffic_are_the_whole_job() {
    let tiles = "alloc:100 upload:100 'or:alloc:500|repeat:18,launch' launch download:10";
    let summary = Bench::new().find(&format!("--repeats 1 -- workload context {tiles}"));
    assert_eq!(summary.mib("minimum"), CONTEXT + 100);
}

#[test]
fn work_that_moves_to_another_gpu_is_no_pass() {
    let bench = Bench::new().with("FAKE_GPU_COUNT", "2");
    let steps = "launch 'or:alloc:900|child:context:1,alloc:100,launch' launch";
    let summary = bench.find(&format!("--repeats 1 -- workload context {steps}"));
    assert_eq!(summary.mib("minimum"), CONTEXT + 900);
    assert!(bench.trials().iter().any(|trial| trial.text("reason") == "moved work to GPU 1"));
}

#[test]
fn work_that_follows_the_cap_all_the_way_up_gets_no_number() {
    let steps = "if-free:20,alloc:20,upload:1 ".repeat(400);
    let line = format!("--repeats 1 --step 64MiB --max 4GiB -- workload context launch {steps}");
    let bench = Bench::new();
    let told = bench.refuses(&line, 125, "no one job").stderr.replace('\n', " ");
    assert!(told.contains("Pin the setting") && told.contains("in the control"), "{told}");
    assert_eq!(bench.summary().text("status"), "no_one_job");
}

#[test]
fn a_budget_that_holds_only_a_part_of_the_job_is_exceeded() {
    let bench = Bench::new();
    let over = bench.check(&format!("--budget 1400MiB --repeats 1 {}", layers()), 1);
    assert_eq!(over["minimum_mib"], WHOLE);
    assert!(over["warnings"].to_string().contains("MiB it uploaded 30% less"));
    bench.check(&format!("--budget 1400MiB --allow-partial {}", layers()), 0);
    assert_eq!(bench.check(&format!("--budget 2GiB {}", layers()), 0)["trials"], 2);
    let rigid = "--budget 2GiB -- workload context alloc:100 upload:100 launch";
    assert_eq!(bench.check(rigid, 0)["trials"], 2);
}

#[test]
fn a_baselines_traffic_stands_in_for_a_control_until_the_code_changes() {
    let bench = Bench::new();
    bench.write("b.toml", include_str!("../fixtures/baseline-with-traffic.toml"));
    let check = |more: &str, code| {
        let verdict = bench
            .check(&format!("--baseline b.toml --name w --repeats 1 {} {more}", layers()), code);
        json!([verdict["trials"], verdict["minimum_mib"]])
    };
    assert_eq!(check("", 0), json!([1, null]));
    assert_eq!(check("upload:50", 0), json!([2, null]), "other traffic is no regression");
    assert_eq!(check("if-free:400,alloc:300,upload:300", 1)[1], WHOLE + 300);
}

#[test]
fn a_baseline_without_traffic_gets_a_control() {
    let bench = Bench::new();
    bench.write("b.toml", include_str!("../fixtures/baseline-format-1.toml"));
    let check =
        "--baseline b.toml --name w --repeats 1 -- workload context alloc:100 upload:100 launch:10";
    assert_eq!(bench.check(check, 0)["trials"], 1);
    let over = bench.check(&format!("{check} if-free:400,alloc:300,upload:300"), 1);
    assert_eq!(over["minimum_mib"], 636 + 400);
}

#[test]
fn a_skipped_part_shows_even_where_another_sets_the_peak() {
    let suite = "-- workload context alloc:600 upload:600 repeat:100,launch free \
                 if-free:3000,alloc:500,upload:500,launch,download:1";
    let over = Bench::new().check(&format!("--budget 2GiB --repeats 1 {suite}"), 1);
    assert_eq!(over["minimum_mib"], CONTEXT + 3000);
}

#[test]
fn a_gpu_where_the_control_only_made_a_context_is_another_gpu() {
    let bench = Bench::new().with("FAKE_GPU_COUNT", "2");
    let steps = "child:context:1 launch 'or:child:context,alloc:400,upload:400|child:context:1,upload:400' launch";
    let over = bench.check(&format!("--budget 1200MiB --repeats 1 -- workload context {steps}"), 1);
    assert_eq!(over["minimum_mib"], 2 * CONTEXT + 400);
}

#[test]
fn a_budget_is_exceeded_by_a_partial_job_whose_whole_is_above_the_max() {
    let steps = "if-free:20,alloc:20,upload:1 ".repeat(400);
    let line = format!(
        "--repeats 1 --step 64MiB --budget 2GiB --max 4GiB -- workload context launch {steps}"
    );
    assert!(Bench::new().check(&line, 1)["message"].to_string().contains("up to 4096 MiB"));
}
