//! `minvram check`: the limit that a budget and a baseline make, and the growth that it reports.

use crate::bench::Bench;
use crate::check::{BASELINE, fields, recorded, says};
use serde_json::{Value, json};

#[test]
fn a_failure_whose_log_shows_no_error_is_said_to_have_overrun() {
    let line =
        "check --budget 1900MiB --repeats 1 -- workload context cached:600 cached:700 launch:100";
    let overran = "overran: contexts, kernels or graphs took it to 1926 MiB";
    let stdout = Bench::new().minvram(line).expect(1, overran).stdout;
    assert!(stdout.contains(&format!("shows no error, but it {overran}")), "{stdout}");
}

#[test]
fn growth_is_split_into_its_parts() {
    let bench = recorded("context alloc:100 launch:10");
    let parts =
        ["growth_mib", "context_growth_mib", "implicit_growth_mib", "allocations_growth_mib"];
    let grown = [
        ("context alloc:228 launch:10", [128, 0, 0, 128]),
        ("context alloc:80 launch:90", [60, 0, 80, -20]),
        ("context new-context alloc:100 launch:10", [526, 526, 0, 0]),
    ];
    for (steps, growth) in grown {
        assert_eq!(
            fields(&bench.check(&format!("{BASELINE} --repeats 1 -- workload {steps}"), 1), parts),
            json!(growth)
        );
    }
}

#[test]
fn the_limit_is_the_lower_of_the_budget_and_the_baseline_plus_its_tolerance() {
    let bench = recorded("context alloc:474 launch");
    let limits = [
        ("", 1016),
        ("--tolerance 2%", 1020),
        ("--tolerance 0.7%", 1007),
        ("--tolerance 64MiB", 1064),
        ("--tolerance 0", 1000),
        ("--budget 1004MiB", 1004),
        ("--budget 2GiB", 1016),
    ];
    for (flags, limit) in limits {
        let verdict =
            bench.check(&format!("{BASELINE} {flags} -- workload context alloc:474 launch"), 0);
        assert_eq!(fields(&verdict, ["limit_mib", "trials"]), json!([limit, 1]), "{flags}");
    }
    bench.check(&format!("{BASELINE} -- workload context alloc:490 launch"), 0);
    bench.check(&format!("{BASELINE} --repeats 1 -- workload context alloc:492 launch"), 1);
}

#[test]
fn the_default_tolerance_is_three_recorded_deviations_where_that_is_more() {
    let bench = Bench::new();
    let turns = "alloc:60|alloc:80|alloc:100|".repeat(20);
    let line = format!("{BASELINE} --jobs 1 -- workload context in-turn:{turns}alloc:60 launch");
    bench.check(&format!("--update {line}"), 0);
    assert!(bench.read("b.toml").contains("stddev = 16."), "{}", bench.read("b.toml"));
    let result = bench.check(&line, 0);
    assert_eq!([&result["limit_mib"], &result["trials"]], [626 + 51, 1]);
}

#[test]
fn a_caches_spread_does_not_loosen_the_minimum() {
    let bench = Bench::new();
    let steps = "context cached:100 in-turn:cached:100|repeat:20,cached:100|cached:100 launch";
    bench.check(&format!("{BASELINE} --update --jobs 1 -- workload {steps}"), 0);
    assert_eq!(
        bench.check(&format!("{BASELINE} -- workload context launch"), 0)["limit_mib"],
        626 + 16
    );
}

#[test]
fn a_failing_window_fails_a_budget_but_not_an_unchanged_program() {
    // It passes from 626 to 634, and from 636 on the spare block fits, and the second does not
    // until 736.
    let steps = "context ?alloc:110 alloc:100 launch";
    let bench = Bench::new();
    bench.check(&format!("{BASELINE} --update --repeats 2 --thorough -- workload {steps}"), 0);
    // It goes without the spare block, and so must prove its job against two controls.
    assert_eq!(bench.check(&format!("{BASELINE} -- workload {steps}"), 0)["trials"], 3);
    for limits in ["--budget 700MiB".into(), format!("{BASELINE} --budget 700MiB")] {
        says(
            &bench.check(&format!("{limits} --repeats 1 --thorough -- workload {steps}"), 1),
            "message",
            "fails with the 700 MiB",
        );
    }
}

#[test]
fn a_case_with_no_limit_is_no_pass() {
    let bench = recorded("context launch");
    bench.minvram("check -- workload context").expect(2, "--budget SIZE");
    bench.minvram("check --update -- workload context").expect(2, "--baseline FILE");
    bench
        .minvram("check --budget 1GiB --tolerance 2% -- workload context")
        .expect(2, "--baseline FILE");
    bench.minvram("check --baseline none.toml -- workload context").expect(2, "--update");
    let new = bench.check("--baseline b.toml --name new -- workload context launch", 125);
    assert_eq!(fields(&new, ["verdict", "trials"]), json!(["no_limit", 0]));
    says(&new, "message", "--update");

    let other = bench.with("FAKE_GPU_NAMES", "Other GPU");
    let words = "only for Fake GPU by intercept, which does not apply to Other GPU";
    says(&other.check(&format!("{BASELINE} -- workload context launch"), 125), "message", words);
    says(
        &other.check(&format!("{BASELINE} --budget 1GiB -- workload context launch"), 0),
        "warnings",
        words,
    );
}

#[test]
fn a_changed_driver_stands_beside_the_number() {
    let bench = recorded("context launch");
    bench.write("b.toml", bench.read("b.toml").replace("580.0.fake", "575.51"));
    let stdout =
        bench.minvram(&format!("check {BASELINE} -- workload context launch")).expect(0, "").stdout;
    assert!(
        stdout.contains("peak 526 MiB, capped at the limit  driver 580.0.fake, was 575.51"),
        "{stdout}"
    );
}

#[test]
fn only_a_case_that_has_shrunk_gets_a_hint() {
    let bench = recorded("context need-free:600 alloc:400 launch");
    assert_eq!(
        bench.check(&format!("{BASELINE} -- workload context alloc:400 launch"), 0)["hint"],
        Value::Null
    );
    says(
        &bench.check(&format!("{BASELINE} -- workload context alloc:200 launch"), 0),
        "hint",
        "200 MiB less",
    );
    says(&bench.check("--budget 4GiB -- workload context launch", 0), "hint", "Tighten the budget");
}

#[test]
fn a_scenario_sets_the_limits_and_over_outranks_unmeasured() {
    let bench = Bench::new();
    let workload = |name, steps: &str, keys| {
        format!(
            "[[workload]]\nname = '{name}'\ncommand = ['sh', '-c', 'workload context \
             {steps}']\n{keys}\n"
        )
    };
    let cases = [
        workload("a", "launch", "budget = '1GiB'"),
        workload("b", "exit:1", "budget = '1GiB'"),
        workload("c", "launch", ""),
    ];
    bench.write("s.toml", cases.concat());
    bench.check("s.toml", 125);
    bench.write(
        "s.toml",
        cases.concat()
            + &workload("d", "cached:400 cached:400", "budget = '1GiB'\nmetric = 'peak'"),
    );
    let verdicts: Vec<Value> = serde_json::from_str(
        &bench.minvram("check s.toml --repeats 1 --json").expect(1, "").stdout,
    )
    .unwrap();
    assert_eq!(
        verdicts.iter().map(|it| &it["verdict"]).collect::<Vec<_>>(),
        ["fits", "not_measured", "no_limit", "over"]
    );

    bench.write(
        "ci/s.toml",
        format!("baseline = 'b.toml'\n{}", workload("a", "launch", "tolerance = '10%'")),
    );
    bench.check("ci/s.toml --update", 0);
    assert!(bench.path("ci/b.toml").exists());
    assert_eq!(bench.check("ci/s.toml", 0)["limit_mib"], 526 + 52);
}

#[test]
fn a_limit_holds_on_each_gpu_and_a_baseline_on_one_model() {
    let steps = "-- workload context launch context:1 alloc:100 launch";
    let bench = Bench::new().with("FAKE_GPU_COUNT", "2");
    assert_eq!(
        bench.check(&format!("{BASELINE} --update --repeats 1 {steps}"), 0)["minimum_mib"],
        626
    );
    assert_eq!(bench.check(&format!("{BASELINE} {steps}"), 0)["trials"], 1);
    bench.check(&format!("--budget 600MiB --repeats 1 {steps}"), 1);
    let mixed = bench.with("FAKE_GPU_NAMES", "Fake GPU,Other GPU");
    says(&mixed.check(&format!("{BASELINE} {steps}"), 125), "message", "--gpu");
}
