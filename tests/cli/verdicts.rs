//! Programs whose exit code or output misleads.

use crate::bench::{Bench, CONTEXT};
use std::fs;

/// Does a part of its work on the CPU when it is short, and the rest on the GPU as ever.
fn partial_fallback(on_cpu: &str) -> String {
    format!(
        "sh -c 'if workload context need-free:1000 launch:0; then echo all on gpu; else {on_cpu}; fi; \
         workload context launch:0 launch:0'"
    )
}

#[test]
fn expect_and_reject_catch_a_partial_fallback() {
    let command = partial_fallback("printf \"50%%\\rusing CPU\"; seq 400000");
    let line = |option| format!("--repeats 1 --step 256MiB {option} -- {command}");
    assert_eq!(Bench::new().find(&line("")).mib("minimum"), 768);
    for option in ["--expect '^all on gpu$'", "--reject '(?i)^using cpu'"] {
        let bench = Bench::new();
        assert_eq!(bench.find(&line(option)).mib("minimum"), 1536);
        assert_eq!(bench.outcomes_at(1280)[0], "degraded");
    }
}

#[test]
fn a_match_counts_even_where_the_log_leaves_it_out() {
    let line = "--reject needle -- sh -c 'workload context; seq 200000; echo needle; seq 200000'";
    let stderr = Bench::new().refuses(line, 125, "has a line that matches --reject").stderr;
    assert!(!stderr.contains("| needle"));
    Bench::new().refuses(
        "--expect done -- workload context",
        125,
        "has no line that matches --expect",
    );
}

#[test]
fn a_slow_fallback_is_cut_short_and_degraded() {
    // Every trial under this cap falls back, so none has to be quick.
    let (bench, command) = (Bench::new(), partial_fallback("sleep 600 {n}"));
    let line = format!(
        "fit --out out --cap 1GiB --param n=1..1 --repeats 1 --max-slowdown 5 -- {command}"
    );
    bench.minvram(&line).expect(1, "took longer than --max-slowdown allows");
    assert_eq!(bench.outcomes_at(1024 - 200), ["degraded"; 2]);
}

#[test]
fn bad_checks_are_refused() {
    for (option, cause) in [
        ("--expect '('", "unclosed group"),
        ("--reject ''", "empty"),
        ("--max-slowdown 0.5", "above 1"),
        ("--max-slowdown nan", "above 1"),
    ] {
        Bench::new().refuses(&format!("{option} -- workload context"), 2, cause);
    }
}

#[test]
fn the_text_decides_nothing_and_a_failures_log_is_named() {
    let bench = Bench::new();
    let line = "find --out out --repeats 1 -- workload 'say:CUDA out of memory' when-short:abort \
                context alloc:100";
    let finished = bench.minvram(line).expect(0, "");
    assert_eq!(bench.summary().mib("minimum"), CONTEXT + 100);
    let line = finished.stderr.lines().find(|line| line.contains("cap 624 MiB: too small"));
    let log = line.unwrap().rsplit_once(", ").unwrap().1;
    assert!(fs::read_to_string(bench.path(log)).unwrap().contains("alloc:100: CUDA error 2"));
}

#[test]
fn a_leak_gets_a_warning_and_what_it_held_at_exit() {
    for steps in [
        "repeat:20,alloc:32,launch:0",
        "alloc:500 launch:0 free repeat:90,alloc:10,launch:0",
        "alloc:500 repeat:200,launch:0,launch:0,launch:0,alloc:2",
    ] {
        let summary = Bench::new().find(&format!("--repeats 1 -- workload context {steps}"));
        assert_eq!(
            (summary.text("warnings"), summary.mib("held_at_exit")),
            ("rising", summary.mib("peak"))
        );
    }
}

#[test]
fn loading_weights_filling_a_cache_and_larger_inputs_are_no_leak() {
    let growing = (1..=20).map(|step| format!("cached:{} launch ", step * 8)).collect::<String>();
    for steps in [
        "repeat:20,alloc:32 repeat:50,alloc:8,launch:0,free",
        "repeat:20,alloc:32,launch repeat:3,alloc:8,launch,launch,launch,free",
        "repeat:20,cached:64,launch:0",
        &growing,
        // As PyTorch's expandable segments grow, for a larger input or for a leak alike.
        "repeat:20,virtual:20,virtual:20,launch",
    ] {
        assert_eq!(
            Bench::new().find(&format!("--repeats 1 -- workload context {steps}")).text("warnings"),
            ""
        );
    }
}

#[test]
fn advice_names_only_the_framework_that_was_loaded() {
    let settings = ["XLA_PYTHON", "cudnn.benchmark", "--gpu-memory-utilization", "--fit off"];
    for (files, expected) in [
        ("", ""),
        ("jaxlib/_jax.so", "XLA_PYTHON"),
        ("torch/libc10.so", "cudnn.benchmark"),
        ("torch/libc10.so vllm/_C.so", "--gpu-memory-utilization"),
        ("lib/libllama.so", "--fit off"),
    ] {
        let (bench, mut steps) = (Bench::new(), String::new());
        for file in files.split_whitespace() {
            bench.write(file, "a library");
            steps += &format!("map-file:{file} ");
        }
        let line = format!("find --repeats 1 --step 512MiB -- workload {steps} context share:50");
        let answer = bench.minvram(&line).expect(0, "").stdout.replace('\n', " ");
        assert!(answer.contains("Warning: the workload sizes"), "{answer}");
        let named = settings.into_iter().filter(|&setting| answer.contains(setting));
        assert_eq!(named.collect::<String>(), expected);
    }
}
