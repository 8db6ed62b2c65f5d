//! `minvram check`: its verdicts, and the trials that they cost.

use crate::bench::{Background, Bench, CONTEXT};
use serde_json::{Value, json};
use std::process::Stdio;

pub const BASELINE: &str = "--baseline b.toml --name w";

pub fn recorded(steps: &str) -> Bench {
    let bench = Bench::new();
    bench.check(&format!("{BASELINE} --update --repeats 2 -- workload {steps}"), 0);
    bench
}

pub fn fields<const N: usize>(verdict: &Value, names: [&str; N]) -> Value {
    names.map(|name| verdict[name].clone()).to_vec().into()
}

#[track_caller]
pub fn says(verdict: &Value, field: &str, words: &str) {
    assert!(verdict[field].to_string().contains(words), "{verdict:#}");
}

#[test]
fn a_case_within_its_budget_takes_a_trial_and_a_control_and_has_a_peak_but_no_minimum() {
    let bench = Bench::new();
    let stdout = bench
        .minvram("check --out out --budget 700MiB -- workload context alloc:100 launch")
        .expect(0, "")
        .stdout;
    assert!(
        stdout.contains("peak 626 MiB, capped at the limit") && !stdout.contains("minimum"),
        "{stdout}"
    );
    assert_eq!(
        bench.trials().iter().map(|trial| trial.cells("cap_mib")).collect::<Vec<_>>(),
        ["700", ""]
    );
    let summary = bench.summary();
    assert_eq!(
        ["minimum_mib", "peak_mib", "warnings"].map(|it| summary.text(it)),
        ["", "626", "not_searched"]
    );
}

#[test]
fn a_budget_is_exact() {
    let bench = Bench::new();
    bench.check("--budget 626MiB -- workload context alloc:100 launch", 0);
    let over = bench.check("--budget 625MiB --repeats 1 -- workload context alloc:100 launch", 1);
    assert_eq!(fields(&over, ["verdict", "minimum_mib"]), json!(["over", 626]));
    says(&over, "message", "526 context + 0 kernels and stacks + 100 allocations");
    assert_eq!(
        bench.check("--budget 10MiB --repeats 1 -- workload context launch", 1)["minimum_mib"],
        CONTEXT
    );
}

#[test]
fn a_pass_leaves_nothing_behind_and_a_failure_keeps_its_logs() {
    let bench = Bench::new();
    let names = || std::fs::read_dir(bench.path("")).unwrap().count();
    let before = names();
    bench.check("--budget 1GiB -- workload context launch", 0);
    assert_eq!(names(), before);
    let stderr = bench
        .minvram("check --budget 1GiB -- workload context say:sorry exit:3")
        .expect(125, "")
        .stderr;
    let folder = stderr.split("logs are in ").nth(1).unwrap().lines().next().unwrap();
    assert_eq!(bench.read(&format!("{folder}/logs/trial-001.log")), "sorry\n");
}

#[test]
fn a_pass_that_may_have_chosen_the_cpu_is_warned_of_and_gets_no_hint() {
    let bench = Bench::new();
    bench.write("w.sh", "workload context launch need-free:2000 alloc:2000 launch || true");
    for (command, words) in
        [("sh w.sh", "launched 1 kernels to the control's 2"), ("workload context", "no kernel")]
    {
        let verdict = bench.check(&format!("--budget 1GiB -- {command}"), 0);
        says(&verdict, "warnings", words);
        assert_eq!(verdict["hint"], Value::Null);
    }
}

#[test]
fn the_peak_metric_sees_a_cache_that_the_minimum_does_not() {
    let bench = recorded("context cached:100 launch");
    let cache = "-- workload context cached:100 cached:100 cached:100 launch";
    assert_eq!(bench.check(&format!("{BASELINE} {cache}"), 0)["peak_mib"], 626);
    let over = bench.check(&format!("{BASELINE} --metric peak {cache}"), 1);
    assert_eq!(
        fields(&over, ["peak_mib", "growth_mib", "minimum_mib", "trials"]),
        json!([826, 200, null, 2])
    );
    let same =
        bench.check(&format!("{BASELINE} --metric peak -- workload context cached:100 launch"), 0);
    assert_eq!(fields(&same, ["growth_mib", "trials"]), json!([0, 1]));
    says(
        &bench.check(&format!("--metric peak --budget 700MiB --max 640MiB {cache}"), 125),
        "message",
        "--max",
    );
}

#[test]
fn a_peak_that_max_may_have_held_down_is_no_pass() {
    let (bench, flags) = (Bench::new(), "--metric peak --budget 900MiB --max 1GiB");
    let held_down = [
        "--method ballast -- workload context cached:300 cached:300 launch",
        "--method fraction -- workload context launch",
        "-- workload context share:30 launch",
    ];
    for workload in held_down {
        says(&bench.check(&format!("{flags} {workload}"), 125), "message", "--max");
    }
    bench.check(&format!("{flags} -- workload context alloc:100 launch"), 0);
}

#[test]
fn one_odd_run_is_never_red() {
    let odd = [
        ("", "alloc:900"),
        ("", "exit:9"),
        ("--metric peak", "alloc:900"),
        ("--metric peak", "exit:9"),
    ];
    for (flags, step) in odd {
        let line =
            format!("--budget 1GiB {flags} -- workload context in-turn:{step}|alloc:2 launch");
        says(&Bench::new().check(&line, 0), "warnings", "only at the second try");
    }
}

#[test]
fn a_broken_program_is_not_a_grown_one() {
    let bench = Bench::new();
    let broken = [
        ("workload context say:no-weights exit:1", "no-weights"),
        ("workload context alloc:2000 exit:1", "fails with no cap"),
        ("true", "no CUDA context"),
        ("missing", "no such command"),
    ];
    for (command, cause) in broken {
        for metric in ["minimum", "peak"] {
            let verdict =
                bench.check(&format!("--budget 1GiB --metric {metric} -- {command}"), 125);
            assert_eq!(fields(&verdict, ["verdict", "peak_mib"]), json!(["not_measured", null]));
            says(&verdict, "message", cause);
        }
    }
}

#[test]
fn a_fall_back_to_the_cpu_is_never_green() {
    let fallbacks = [
        "when-short:cpu context alloc:600 launch",
        // It launches more before it gives up than the baseline's whole run did.
        "when-short:cpu context launch launch launch alloc:600 launch",
        "when-short:cpu context launch alloc:600 launch",
    ];
    let bench = recorded("context alloc:100 launch");
    for steps in fallbacks {
        for limit in ["--budget 1GiB", BASELINE] {
            assert_eq!(
                bench.check(&format!("{limit} --repeats 1 -- workload {steps}"), 1)["minimum_mib"],
                1126
            );
        }
    }
    // It does all that the baseline's run did, and takes one more block on its way out.
    bench.write("w.sh", "workload context launch alloc:600 launch || workload context alloc:2");
    bench.check(&format!("{BASELINE} --repeats 1 -- sh w.sh"), 1);
    for metric in ["minimum", "peak"] {
        let verdict =
            bench.check(&format!("{BASELINE} --metric {metric} -- workload context"), 125);
        says(&verdict, "message", "launched no kernel");
    }
}

#[test]
fn a_doubtful_pass_costs_a_control_unless_one_is_stored() {
    // A pool that was refused hides its sizes, so a second control shows whether they vary.
    for (steps, trials) in [
        ("context cached:400 cached:400 launch", 3),
        ("context launch cached:400 cached:400", 3),
        ("context alloc:400", 2),
    ] {
        let bench = recorded(steps);
        assert_eq!(
            bench.check(&format!("--budget 1GiB -- workload {steps}"), 0)["trials"],
            trials,
            "{steps}"
        );
        assert_eq!(
            bench.check(&format!("{BASELINE} -- workload {steps}"), 0)["trials"],
            1,
            "{steps}"
        );
    }
}

#[test]
fn a_pass_that_launched_less_says_so_and_the_users_own_guards_fail_it() {
    let bench = Bench::new();
    bench.write(
        "w.sh",
        "workload context need-free:900 alloc:900 launch launch launch || { echo on-cpu; workload \
         context launch; }",
    );
    says(
        &bench.check("--budget 1GiB -- sh w.sh", 0),
        "warnings",
        "launched 1 kernels to the control's 3",
    );
    assert_eq!(
        bench.check("--budget 1GiB --repeats 1 --reject on-cpu -- sh w.sh", 1)["minimum_mib"],
        1426
    );
}

#[test]
fn a_hang_ends_in_a_timeout() {
    let line = "--budget 1GiB --timeout 300ms -- workload context sleep:600000";
    says(&Bench::new().check(line, 125), "message", "timed out");
}

#[test]
fn a_program_that_has_outgrown_the_card_is_over_unless_its_limit_is_too() {
    let bench = Bench::new();
    let verdict =
        bench.check("--host-memory 0MiB --budget 1GiB -- workload context alloc:9000 launch", 1);
    assert_eq!(verdict["minimum_mib"], Value::Null);
    says(&verdict, "message", "does not fit this card");
    bench.check(
        "--host-memory 0MiB --budget 1GiB --metric peak -- workload context alloc:9000 launch",
        1,
    );
    bench.check("--host-memory 0MiB --budget 1GiB --metric peak --max 2GiB -- workload context alloc:3000 launch", 1);
    bench.check(
        "--host-memory 0MiB --budget 20GiB --metric peak -- workload context alloc:9000 launch",
        125,
    );
    bench.check("--host-memory 0MiB --budget 20GiB -- workload context alloc:9000 launch", 125);
    bench.check("--host-memory 0MiB --budget 20GiB -- workload context alloc:100 launch", 0);
}

#[test]
fn a_neighbour_makes_neither_red_nor_green() {
    let bench = Bench::new();
    let _neighbour = bench.neighbour("context alloc:6000");
    bench.check(
        "--budget 1GiB -- workload context cached:400 cached:400 cached:400 cached:400 launch",
        0,
    );
    says(
        &bench.check("--budget 4GiB -- workload context alloc:3000 launch", 125),
        "message",
        "other processes",
    );
}

#[test]
#[cfg_attr(not(feature = "models"), ignore = "needs the built-in models")]
fn every_method_takes_one_trial_for_an_unchanged_program() {
    let workloads = [
        "--method ballast -- workload context alloc:100 launch",
        "--method fraction -- env FAKE_LIMIT_MIB={cap_mib} workload context limited:100 launch",
        "--device cpu --model minilm-l6 --param sequence_length=8",
    ];
    for workload in workloads {
        let bench = Bench::new();
        let minimum =
            bench.check(&format!("{BASELINE} --update --repeats 1 {workload}"), 0)["minimum_mib"]
                .clone();
        assert_eq!(bench.check(&format!("{BASELINE} {workload}"), 0)["trials"], 1, "{workload}");
        let less = minimum.as_u64().unwrap() - 4;
        assert_eq!(
            bench.check(&format!("--budget {less}MiB --repeats 1 {workload}"), 1)["minimum_mib"],
            minimum
        );
    }
}

#[test]
fn an_interrupted_check_is_red_in_its_report_and_updates_nothing() {
    let bench = recorded("context launch");
    let before = bench.read("b.toml");
    let line = format!(
        "check {BASELINE} --update --junit j.xml -- workload context write-pid:pid sleep:600000"
    );
    let mut check = Background(
        bench.minvram_command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
    );
    bench.pid_in("pid");
    bench.shell(&format!("kill {}", check.0.id()));
    assert_eq!(check.0.wait().unwrap().code(), Some(143));
    assert!(bench.read("j.xml").contains("<error message=\"the run ended early"));
    assert_eq!(bench.read("b.toml"), before);
}

#[test]
fn git_bisect_finds_the_commit_that_grew_and_skips_broken_ones() {
    let bench = Bench::new().with("GIT_CONFIG_GLOBAL", "/dev/null");
    let history = r#"
        set -e; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; git init -q repo; cd repo
        git config user.name minvram; git config user.email minvram@example.invalid
        commit() { echo "exec workload context $2 # $1" > infer.sh; git add .; git commit -qm "$1"; }
        for n in 1 2 3; do commit "small $n" 'alloc:2000 launch'; done
        for n in 1 2 3; do commit "broken $n" 'alloc:4000 exit:1'; done
        commit mended 'alloc:2200 launch'
        commit grew 'alloc:2600 launch'
        for n in 1 2; do commit "large $n" 'alloc:2700 launch'; done
        git bisect start HEAD HEAD~9 > /dev/null
        git bisect run minvram check --budget 3GiB --repeats 1 -- sh infer.sh >&2
        git log -1 --format=%s refs/bisect/bad; git status --porcelain; git bisect log | grep -c '^git bisect skip'
    "#;
    let stdout = bench.shell(history).expect(0, "is the first").stdout;
    assert!(stdout.trim_end().trim_end_matches(['1', '2', '3']) == "grew\n", "{stdout}");
}
