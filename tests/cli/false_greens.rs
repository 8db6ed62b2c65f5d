//! Ways in which a check could pass for a program that does not fit, or hide what it saw.

use crate::bench::Bench;

/// A bench whose `job.sh SIZE` takes 4000 MiB until it has once filled its cache on disk.
fn with_a_cache() -> Bench {
    let bench = Bench::new();
    bench.write(
        "job.sh",
        "[ -e cache ] || { workload context alloc:4000 launch && touch cache; } || exit 1
         exec workload context alloc:$1 repeat:50,launch",
    );
    bench
}

/// Checks `line` with an empty cache.
#[track_caller]
fn check_cold(bench: &Bench, line: &str, code: i32) -> serde_json::Value {
    let _ = std::fs::remove_file(bench.path("cache"));
    bench.check(line, code)
}

#[test]
fn a_pass_that_needs_the_cache_which_its_control_filled_is_over() {
    let bench = with_a_cache();
    for flags in ["", "--max-slowdown 1000", "--baseline b.toml --update"] {
        let result = check_cold(&bench, &format!("--budget 1GiB {flags} -- sh job.sh 100"), 1);
        assert!(result["message"].as_str().unwrap().contains("took 4526 MiB"), "{result}");
    }
    assert_eq!(bench.check("--budget 1GiB -- sh job.sh 100", 0)["trials"], 2);
}

#[test]
fn a_baseline_allows_the_first_run_that_it_records_and_no_other_growth() {
    let (bench, gate) = (with_a_cache(), "--name job --baseline b.toml");
    let recorded = check_cold(&bench, &format!("{gate} --update -- sh job.sh 100"), 0);
    assert_eq!([&recorded["minimum_mib"], &recorded["tolerance_mib"]], [626, 16]);
    check_cold(&bench, &format!("{gate} -- sh job.sh 100"), 0);
    check_cold(&bench, &format!("{gate} -- sh job.sh 200"), 1);
    bench.write("job.sh", bench.read("job.sh").replace("4000", "4100"));
    check_cold(&bench, &format!("{gate} -- sh job.sh 100"), 1);
}

#[test]
fn a_recorded_spread_raises_the_tolerance_only_so_far() {
    let (bench, gate) = (Bench::new(), "--name job --baseline b.toml");
    let line = format!("check {gate} --update -- workload context alloc:100 launch");
    assert!(bench.minvram(&line).expect(0, "").stdout.contains("lets it grow by 16 MiB"));
    bench.write("b.toml", bench.read("b.toml").replace("stddev = 0.0", "stddev = 2252.0"));
    bench.check(&format!("{gate} -- workload context alloc:164 launch"), 0);
    bench.check(&format!("{gate} -- workload context alloc:166 launch"), 1);
}

#[test]
fn a_spill_to_a_second_gpu_is_no_pass() {
    let bench = Bench::new().with("FAKE_GPU_COUNT", "2");
    let job = "workload context 'or:alloc:3000|child:context:1,alloc:3000,launch' launch";
    assert_eq!(bench.check(&format!("--budget 2GiB --repeats 1 -- {job}"), 1)["minimum_mib"], 3526);
}

#[test]
fn a_peak_beside_a_neighbour_counts_only_for_a_program_that_cannot_have_felt_it() {
    let bench = Bench::new();
    let _neighbour = bench.neighbour("context alloc:5500");
    let gate = "--metric peak --budget 3GiB -- workload context";
    bench.check(&format!("{gate} if-free:4000,alloc:4000 launch"), 125);
    bench.check(&format!("{gate} ?alloc:4000 alloc:100 launch"), 125);
    bench.check(&format!("{gate} alloc:100 launch"), 0);
}

#[test]
fn a_peak_that_max_held_down_never_becomes_a_limit() {
    let bench = Bench::new();
    let job = "--baseline b.toml -- workload context repeat:3,cached:1000,launch";
    bench.check(&format!("--metric peak --max 2GiB --update {job}"), 125);
    assert!(!bench.path("b.toml").exists());
    bench.check(&format!("--max 2GiB --update {job}"), 0);
    bench.check(job, 0);
    let result = bench.check(&format!("--metric peak {job}"), 125);
    assert!(result["message"].as_str().unwrap().contains("may have held down"), "{result}");
}

#[test]
fn a_scenario_that_cannot_be_read_leaves_no_earlier_verdict() {
    let bench = Bench::new();
    let scenario = "[[workload]]\nname = 'a'\nbudget = '1GiB'\ncommand = ['workload', 'context']\n";
    let line = "check s.toml --junit j.xml --markdown m.md";
    bench.write("s.toml", scenario);
    bench.minvram(line).expect(0, "");
    bench.write("s.toml", format!("{scenario}budjet = 1"));
    bench.minvram(line).expect(2, "budjet");
    assert_eq!([bench.read("j.xml"), bench.read("m.md")], ["", ""]);
}

#[test]
fn input_that_no_trial_gets_is_warned_of_and_an_empty_pipe_is_not() {
    let bench = Bench::new();
    bench.write("prompts", "hello\n");
    for command in ["check --budget 1GiB", "find --repeats 1"] {
        for (start, is_warned_of) in [("<prompts", true), ("true |", false)] {
            let line = format!("{start} minvram {command} -- workload context launch 2>&1");
            let output = bench.shell(&line).expect(0, "").stdout;
            assert_eq!(output.matches("input is waiting").count(), usize::from(is_warned_of));
        }
    }
}
