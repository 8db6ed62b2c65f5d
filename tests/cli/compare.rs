//! `minvram compare`.

use crate::bench::Bench;
use crate::rows::{ON_L4, failed, results};
use serde_json::{Value, json};

fn changes(bench: &Bench) -> Vec<Value> {
    serde_json::from_str(&bench.minvram("compare a b --json").expect(0, "").stdout).unwrap()
}

#[test]
fn a_difference_between_two_searches_is_split_into_its_parts() {
    let bench = Bench::new();
    for (folder, steps) in [("a", "alloc:100 launch:10"), ("b", "alloc:60 launch:150")] {
        bench
            .minvram(&format!("find --out {folder} --repeats 2 -- workload context {steps}"))
            .expect(0, "");
    }
    let stdout = bench
        .minvram("compare a b")
        .expect(0, "")
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        stdout.contains("workload 636 736 +100 +100 0 +140 -40 exceeds the run-to-run spread"),
        "{stdout}"
    );
    assert!(stdout.contains("are the same"), "{stdout}");
}

#[test]
fn a_difference_is_held_against_the_spread() {
    let (bench, noisy) = (Bench::new(), "peak_stddev_mib=10");
    let on_cpu = "device=cpu|method=heap";
    let before = ["cache", "cpu", "failed", "far", "gone", "near", "once", "same"]
        .map(|case| (case, 1000, if case == "cache" { 5000 } else { 1000 }, noisy));
    results(&bench, "a", &before);
    let broken = failed("workload_failed");
    let after = [
        ("cache", 1020, 5000, noisy),
        ("cpu", 1000, 1000, on_cpu),
        ("failed", 1000, 1000, &broken),
        ("far", 1024, 1024, noisy),
        ("near", 1022, 1022, noisy),
        ("new", 1000, 1000, ""),
        ("once", 1500, 1500, "repeats=1|peak_stddev_mib="),
        ("same", 1000, 1000, ""),
    ];
    results(&bench, "b", &after);
    let verdicts: Vec<_> = changes(&bench).iter().map(|change| change["verdict"].clone()).collect();
    let expected = [
        "exceeds_spread",
        "not_comparable",
        "not_comparable",
        "exceeds_spread",
        "only_in_a",
        "within_spread",
        "only_in_b",
        "spread_unknown",
        "same",
    ];
    assert_eq!(verdicts, expected);
}

#[test]
fn a_new_window_or_a_shift_between_parts_is_a_difference() {
    let bench = Bench::new();
    results(&bench, "a", &[("parts", 1000, 5000, ""), ("window", 1000, 5000, "")]);
    let window = "safe_mib=5000|recommended_mib=5200|windows=3000..4998";
    results(
        &bench,
        "b",
        &[
            ("parts", 1000, 5000, "context_mib=200|allocations_mib=4700"),
            ("window", 1000, 5000, window),
        ],
    );
    let changes = changes(&bench);
    assert_eq!([&changes[0]["verdict"], &changes[1]["verdict"]], ["exceeds_spread"; 2]);
    assert_eq!(changes[1]["safe_change_mib"], 4000);
}

#[test]
fn what_differs_in_the_circumstances_is_listed() {
    let bench = Bench::new();
    let before = "libraries=libcublas.so.12;libcuda.so.580;libcudnn.so.9;libcudnn_ops.so.\
                  9|settings=batch=1;dtype=f16";
    let after = "driver_version=550|libraries=libcublas.so.13;libcuda.so.550|settings=batch=1;\
                 dtype=f32|environment=CUDA_MODULE_LOADING=EAGER";
    results(&bench, "a", &[("on", 900, 900, before)]);
    results(&bench, "b", &[("off", 1700, 1700, &format!("{ON_L4}|{after}"))]);
    let differences = [
        "GPU: NVIDIA H100 80GB HBM3 in A, NVIDIA L4 in B",
        "usable MiB: 81079 in A, 22518 in B",
        "driver: 580 in A, 550 in B",
        "setting dtype: f16 in A, f32 in B",
        "variable CUDA_MODULE_LOADING: only in B (EAGER)",
        "library libcublas: libcublas.so.12 in A, libcublas.so.13 in B",
        "library libcudnn: only in A (libcudnn.so.9 + libcudnn_ops.so.9)",
    ];
    assert_eq!(changes(&bench)[0]["differences"], json!(differences));
    let stdout = bench.minvram("compare a b").stdout;
    assert!(
        differences.iter().all(|line| stdout.contains(line)) && stdout.contains("on → off"),
        "{stdout}"
    );
}

#[test]
fn gpus_are_matched_in_order_and_folders_with_no_case_in_common_are_refused() {
    let bench = Bench::new();
    results(&bench, "a", &[("w", 900, 900, ""), ("w", 2000, 2000, "gpu_index=1")]);
    results(&bench, "b", &[("w", 2100, 2100, "gpu_index=7"), ("w", 900, 900, "gpu_index=4")]);
    assert_eq!(
        changes(&bench).iter().map(|change| &change["minimum_change_mib"]).collect::<Vec<_>>(),
        [0, 100]
    );
    results(&bench, "b", &[("x", 900, 900, "")]);
    bench.minvram("compare a b").expect(2, "no case in common");
}
