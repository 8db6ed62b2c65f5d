use crate::bench::{Bench, with_time_enough};

#[test]
fn output_is_passed_through_and_the_peak_is_reported() {
    let finished = Bench::new().minvram("run --cap 626MiB -- workload context alloc:100 say:done");
    assert_eq!(finished.expect(0, "peak 626 MiB").stdout, "done\n");
}

#[test]
fn piped_input_reaches_the_workload() {
    let bench = Bench::new();
    std::fs::write(bench.path("input"), "a prompt").unwrap();
    let mut command = bench.minvram_command("run --cap 1GiB -- sh -c 'cat; workload context'");
    let output = command.stdin(std::fs::File::open(bench.path("input")).unwrap()).output().unwrap();
    assert_eq!(output.stdout, b"a prompt");
}

#[test]
fn failing_under_the_cap_is_exit_1_whatever_the_workloads_code() {
    let bench = Bench::new();
    bench
        .minvram("run --cap 624MiB -- workload context ?alloc:100 exit:42")
        .expect(1, "short of memory, and exited with code 42");
    bench.minvram("run --cap 1GiB -- workload context exit:42").expect(1, "Nothing was refused");
    bench
        .minvram("run --method ballast --cap 624MiB -- workload context alloc:100")
        .expect(1, "short of memory");
}

#[test]
fn an_overrun_fails_even_on_exit_0() {
    let bench = Bench::new();
    bench.minvram("run --cap 600MiB -- workload context launch:100").expect(1, "to 626 MiB");
    bench.minvram("run --cap 100MiB -- workload context").expect(1, "to 526 MiB");
}

#[test]
fn a_workload_that_never_reaches_the_gpu_is_not_judged() {
    let bench = Bench::new();
    bench.minvram("run --cap 1GiB -- true").expect(125, "never used the GPU");
    bench.minvram("run --cap 1GiB -- false").expect(125, "exited with code 1");
}

#[test]
fn a_refusal_by_a_crowded_card_says_nothing_about_the_cap() {
    let bench = Bench::new();
    let _neighbour = bench.neighbour("context alloc:6000");
    bench
        .minvram("run --cap 4GiB -- workload context alloc:2000")
        .expect(125, "the driver itself refused");
}

#[test]
fn the_cap_holds_on_each_gpu() {
    let bench = Bench::new().with("FAKE_GPU_COUNT", "2");
    bench
        .minvram("run --cap 626MiB -- workload context alloc:100 context:1 alloc:100")
        .expect(0, "626 MiB on GPU 1");
    bench
        .minvram("run --cap 626MiB -- workload context context:1 alloc:102")
        .expect(1, "short of memory");
}

#[test]
fn a_timeout_says_nothing_about_the_cap_unless_memory_was_short() {
    let hang_after = |steps| {
        with_time_enough(|limit| {
            let bench = Bench::new();
            let finished = bench.minvram(&format!(
                "run --cap 1GiB --timeout {limit} -- workload {steps} write-pid:hung sleep:600000"
            ));
            bench.path("hung").exists().then_some(finished)
        })
    };
    hang_after("context").expect(125, "was refused nothing");
    hang_after("context ?alloc:2000").expect(1, "does not fit");
}
