//! Jobs that never end: `--for`, and what an interrupted command keeps.

use crate::bench::{Bench, CONTEXT, with_time_enough};
use crate::loader::built;

const ONCE: &str = "--jobs 1 --repeats 1";
/// Each step of this job uploads, launches and waits a moment.
const ENDLESS: &str = "repeat:99999999,upload:1,launch,sleep:2";
/// The workload stops here, once it has told the test so.
const HELD: &str = "repeat:1,write-pid:held,await:never";

#[test]
fn every_trial_gets_exactly_as_far_as_the_control_however_slow_it_is() {
    let bench = Bench::new();
    let steps = "context alloc:100 in-turn:launch|repeat:1,launch,sleep:700";
    let line = format!("find --out out {ONCE} --for 400ms -- workload {steps} {ENDLESS}");
    let answer = bench.minvram(&line).expect(0, "").stdout.replace('\n', " ");
    let summary = bench.summary();
    assert_eq!(summary.mib("minimum"), CONTEXT + 100);
    assert_eq!(summary.cells("warnings conditions"), "only_a_part pass=whole_job;for=400ms");
    assert!(summary.number("measured_for_s") >= 0.4 && !summary.text("levelled_at_s").is_empty());
    assert!(answer.contains("a later phase may need more") && answer.contains("had been level"));
    let trials = bench.trials();
    let passes = trials.iter().filter(|trial| trial.text("outcome") == "pass");
    let work: Vec<_> = passes.map(|trial| trial.cells("launches uploaded_bytes")).collect();
    assert!(work.len() > 1 && work.iter().all(|it| *it == work[0]), "{work:?}");
}

#[test]
fn time_before_the_first_kernel_does_not_count_and_a_job_that_ends_is_measured_whole() {
    let bench = Bench::new();
    let summary =
        bench.find(&format!("{ONCE} --for 300ms -- workload context sleep:400 alloc:100 launch"));
    assert_eq!(summary.mib("minimum"), CONTEXT + 100);
    assert_eq!([summary.text("warnings"), summary.text("measured_for_s")], ["", ""]);
}

#[test]
fn a_job_that_drops_a_step_or_gives_up_early_is_no_pass() {
    let dropping = format!("launch ?alloc:400 launch {ENDLESS}");
    let giving_up = "launch if-free:400,alloc:400,launch-for-ever".to_owned();
    for steps in [dropping, giving_up] {
        let line =
            format!("{ONCE} --step 128MiB --for 200ms -- workload context alloc:100 {steps}");
        assert_eq!(Bench::new().find(&line).mib("minimum"), 1152, "{steps}");
    }
}

#[test]
fn memory_that_still_rises_gets_a_rate_and_no_cap_from_any_command() {
    let leak = "--for 1s -- workload context repeat:99999999,alloc:2,launch,sleep:2";
    let bench = Bench::new();
    bench.minvram(&format!("find --out out {leak}")).expect(125, "MiB a minute");
    let summary = bench.summary();
    assert_eq!(summary.cells("status trials"), "still_rising 1");
    assert!(
        summary.text("recommended_mib").is_empty()
            && summary.number("rising_mib_per_minute") > 100.0
    );
    bench.minvram(&format!("find --out level {ONCE} -- workload context launch")).expect(0, "");
    let planned = bench.minvram("plan level out --gpus t4").expect(0, "").stdout.replace('\n', " ");
    assert!(planned.contains("memory was still rising"), "{planned}");
    assert_eq!(bench.check(&format!("--budget 8GiB {leak}"), 125)["verdict"], "not_measured");
    bench
        .minvram(&format!("fit --out f --cap 6GiB --param n=1..2 {leak} say:{{n}}"))
        .expect(125, "still rising");
    let explained = bench.minvram(&format!("explain --out e {leak}")).expect(0, "").stdout;
    assert!(explained.replace('\n', " ").contains("still rising"), "{explained}");
}

#[test]
fn a_job_that_still_rises_is_over_a_budget_that_it_has_already_passed() {
    let leak = "--for 1s -- workload context alloc:500 repeat:99999999,alloc:2,launch,sleep:2";
    for metric in ["minimum", "peak"] {
        let flags = format!("--budget 1GiB --metric {metric} {leak}");
        assert_eq!(Bench::new().check(&flags, 1)["verdict"], "over", "{metric}");
    }
}

#[test]
fn a_timeout_before_any_kernel_says_that_the_time_of_for_never_began() {
    let line = "find --out out --for 100ms --timeout 500ms -- workload context await:never";
    Bench::new().minvram(line).expect(125, "had launched no kernel");
}

#[test]
fn a_leak_of_tensors_shows_while_the_cache_still_hides_it() {
    let bench = built("tensors");
    bench.minvram("find --out out --for 1s -- ./program drip:2000").expect(125, "still rising");
    assert_eq!(bench.trials()[0].mib("peak"), CONTEXT + 2000);
}

#[test]
fn fit_compares_its_largest_value_with_a_control_that_it_has_kept_up_with() {
    let bench = Bench::new();
    let line = format!("fit --out out {ONCE} --cap 2GiB --param n=100..4000:100 --for 200ms");
    bench.minvram(&format!("{line} -- workload context alloc:{{n}} {ENDLESS}")).expect(0, "");
    assert_eq!(bench.rows("out/fit.csv")[0].cells("largest warnings"), "1300 only_a_part");
    let trials = bench.trials();
    let [.., control, pass] = &trials[..] else { panic!() };
    assert_eq!((control.text("cap_mib"), pass.text("launches")), ("", control.text("launches")));
}

#[test]
fn a_baseline_says_which_part_it_is_of_and_applies_to_no_other() {
    let bench = Bench::new();
    let check = |flags: &str, mib: u64, code| {
        let job = format!("-- workload context alloc:{mib} {ENDLESS}");
        bench.check(&format!("{ONCE} --name job --baseline b.toml {flags} {job}"), code)
    };
    check("--for 250ms --update", 100, 0);
    assert!(bench.read("b.toml").contains("part = { for_s = 0.25, levelled_off = true }"));
    assert_eq!(check("--for 250ms", 100, 0)["trials"], 2);
    assert_eq!(check("--for 250ms", 200, 1)["growth_mib"], 100);
    let other = check("--for 1s", 100, 125);
    assert!(other["message"].as_str().unwrap().contains("measured with --for 0.25s"), "{other}");
}

#[test]
fn for_is_a_key_of_a_scenario_and_is_refused_where_it_cannot_work() {
    let bench = Bench::new();
    let command = format!("command = ['workload', 'context', 'alloc:100', '{ENDLESS}']");
    bench.write("s.toml", format!("[[workload]]\nname = 'job'\nfor = '200ms'\n{command}"));
    assert_eq!(bench.find(&format!("{ONCE} s.toml")).text("warnings"), "only_a_part");
    let bench = Bench::new();
    bench.refuses("--for 1m --timeout 30s -- workload", 2, "--timeout");
    bench.refuses("--for 1m --ready-url http://127.0.0.1:{port}/ -- workload", 2, "--load");
    bench.refuses("--for 0s -- workload", 2, "longer than zero");
}

#[test]
fn explain_keeps_what_it_recorded_up_to_a_timeout_or_ctrl_c() {
    let job = format!("-- workload context alloc:300 launch {HELD}");
    let timed_out = with_time_enough(|limit| {
        let bench = Bench::new();
        let finished = bench.minvram(&format!("explain --out out --timeout {limit} {job}"));
        bench.path("held").exists().then(|| (finished.expect(125, "add --for").stdout, bench))
    });
    let bench = Bench::new();
    let interrupted = bench.interrupted(&format!("explain --out out {job}")).expect(130, "").stdout;
    for (printed, bench) in [timed_out, (interrupted, bench)] {
        let again = bench.minvram("explain out").expect(0, "").stdout;
        for text in [printed, again] {
            assert!(
                text.contains("300  other") && text.contains("only the start of the job"),
                "{text}"
            );
        }
        assert!(bench.read("out/explain.html").contains("only the start of the job"));
    }
}

#[test]
fn ctrl_c_keeps_a_cap_that_has_passed_as_an_upper_bound_until_the_search_goes_on() {
    let bench = Bench::new();
    let steps = format!("context cached:500 cached:1000 in-turn:launch|launch|{HELD}|launch");
    let line =
        format!("find --out out --resume {ONCE} -- workload '{}'", steps.replace(' ', "' '"));
    let printed = bench.interrupted(&line).expect(130, "fits in 2024 MiB; narrowing").stdout;
    assert!(printed.contains("only an upper bound"), "{printed}");
    let summary = bench.summary();
    assert_eq!(summary.cells("safe_mib recommended_mib warnings"), "2024 2224 upper_bound");
    assert_eq!(summary.text("minimum_mib"), "");
    let planned = bench.minvram("plan out --gpus t4").expect(0, "").stdout.replace('\n', " ");
    assert!(planned.contains("fits") && planned.contains("upper bound"), "{planned}");
    bench.minvram("report out --html page.html").expect(0, "");
    assert!(bench.minvram("compare out out").stdout.contains("not comparable"));

    bench.minvram(&line).expect(0, "");
    assert_eq!(bench.summary().mib("minimum"), CONTEXT + 1000);
}
