//! Workloads on several GPUs.

use crate::bench::Bench;

fn with_gpus(count: &str) -> Bench {
    Bench::new().with("FAKE_GPU_COUNT", count)
}

#[test]
fn each_gpu_gets_its_own_row_and_minimum() {
    let bench = with_gpus("2");
    let line = "find --out out -- workload context context:1 cached:600 cached:1000";
    let answer = bench.minvram(line).expect(0, "limited by its several GPUs").stdout;
    let columns =
        ["gpu_index", "minimum_mib", "peak_mib", "allocations_mib"].map(|name| bench.column(name));
    assert_eq!(columns, [["0", "1"], ["526", "1526"], ["526", "2126"], ["0", "1600"]]);
    assert!(
        answer.starts_with("GPU 0\nAsk for      726") && answer.contains("GPU 1\nAsk for     1726"),
        "{answer}"
    );
    assert!(bench.minvram("report out").stdout.contains("Fake GPU (GPU 1)"));
}

#[test]
fn the_minima_hold_together_for_a_program_that_spills_over() {
    let bench = with_gpus("2");
    let script = "workload context context:1 && { workload context alloc:1000 || workload \
                  context:1 alloc:1000; }";
    bench.find(&format!("--repeats 1 -- sh -c '{script}'"));
    assert_eq!(bench.column("minimum_mib"), ["526", "1526"]);
}

#[test]
fn visible_devices_are_honoured_by_index_and_by_uuid() {
    for by_uuid in [false, true] {
        let bench = with_gpus("3");
        let listed = bench.minvram("find --gpu none -- workload").stderr;
        let uuid =
            |index: usize| format!("GPU-{}", &listed.split("GPU-").nth(index + 1).unwrap()[..36]);
        let devices = if by_uuid { format!("{},{}", uuid(2), uuid(1)) } else { "2,1".into() };
        let bench = bench.with("CUDA_VISIBLE_DEVICES", devices);
        bench.find("--repeats 1 -- workload context alloc:200 context:1 alloc:100");
        assert_eq!(
            [bench.column("gpu_index"), bench.column("minimum_mib")],
            [["1", "2"], ["626", "726"]]
        );
    }
}

#[test]
fn what_cannot_be_measured_on_several_gpus_is_refused() {
    let cases = [
        ("--verify -- workload context context:1", "only the intercept method"),
        ("--method ballast -- workload context:1", "used GPU 1"),
        (
            "--jobs 1 -- workload 'in-turn:context:0|context:1'",
            "used GPU 0 at first, and then GPU 1",
        ),
    ];
    for (line, cause) in cases {
        with_gpus("2").refuses(line, 125, cause);
    }
}

#[test]
fn work_on_one_gpu_does_not_hide_a_fallback_on_the_other() {
    let bench = with_gpus("2");
    let script = "workload context when-short:cpu alloc:2000 launch:0; workload context:1 \
                  repeat:100,launch:0";
    bench.find(&format!("--repeats 1 -- sh -c '{script}'"));
    assert_eq!(bench.column("minimum_mib"), ["2526", "526"]);
}
