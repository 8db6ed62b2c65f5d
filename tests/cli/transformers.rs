//! The choice of a runtime, and each command on transformers. A script stands in for Python here:
//! `tests/transformers/` has the real one.

use crate::bench::{Bench, CONTEXT, ROOT};
use crate::checkpoints::decoder;
use serde_json::{Value, json};

const LABEL: &str = "transformers 5.1.0, torch 2.9.0";
/// Its model takes 100 MiB, and 1 MiB for each token.
const PYTHON: &str = r#"#!/bin/sh
echo "$2" >> asked
case $2 in
  describe) cat described.json ;;
  download) echo '{"downloaded": {"config": "c", "bytes": 31457280}}' ;;
  run) for word; do case $word in sequence_length=*) length=${word#*=} ;; esac; done
       exec workload context alloc:$((100 + length)) launch ;;
esac
"#;

/// A bench whose `./python` describes `tiny` with these fields changed.
fn bench_with(changes: Value) -> Bench {
    let bench = Bench::new();
    bench.write("python", PYTHON);
    bench.shell("chmod +x python").expect(0, "");
    bench.write_config("tiny", &json!({ "model_type": "gpt2" }));
    describe(&bench, changes);
    bench
}

fn describe(bench: &Bench, changes: Value) {
    let mut model = json!({
        "versions": "5.1.0, torch 2.9.0", "class": "TinyForCausalLM", "config": "c",
        "parameters": 50 << 20, "dtype": "bf16", "quantisation": null,
        "inputs": { "positions": 1024, "new_tokens": 1024, "new_tokens_take_positions": true },
    });
    model.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    bench.write("described.json", format!("a library's remark\n{}", json!({ "described": model })));
}

#[test]
fn a_caveat_comes_before_the_answer() {
    let bench = bench_with(json!({ "caveats": ["gets only text here"] }));
    let found = bench.minvram("find --repeats 1 --python ./python --model tiny").expect(0, "");
    assert_eq!(found.stdout.lines().nth(1), Some("Note: tiny gets only text here."));
}

#[test]
fn every_command_takes_it_and_says_so_on_its_first_line() {
    let commands = [
        "find --out out --repeats 1",
        "explain",
        "check --budget 1GiB",
        "fit --cap 1GiB --param sequence_length=2..1000:2",
    ];
    let bench = bench_with(json!({}));
    for command in commands {
        let line = format!("{command} --python ./python --model tiny");
        let stdout = bench.minvram(&line).expect(0, "").stdout;
        assert!(stdout.starts_with(&format!("Runtime: {LABEL}, since ")), "{stdout}");
    }
    let summary = bench.summary();
    assert_eq!((summary.text("runtime"), summary.mib("minimum")), (LABEL, CONTEXT + 228));
    assert_eq!(
        summary.cells("weights_mib settings"),
        "100 batch=1;dtype=bf16;iterations=2;new_tokens=16;sequence_length=128;weights=random"
    );
    assert_eq!(bench.check("--budget 1GiB --python ./python --model tiny", 0)["verdict"], "fits");
}

#[test]
fn candle_stays_the_default_where_it_works_and_python_is_asked_once_for_a_sweep() {
    let bench = bench_with(json!({}));
    bench.write_config("llama", &decoder("llama"));
    let line = "--repeats 1 --python ./python --model llama --param sequence_length=2,4";
    let found = bench.minvram(&format!("find --out out {line} --device cpu")).expect(0, "");
    assert!(found.stdout.starts_with("Runtime: candle, which needs no --python"));
    assert_eq!(bench.column("runtime"), ["candle", "candle"]);
    assert!(!bench.path("asked").exists());
    let found = bench.minvram(&format!("find {line} --runtime transformers")).expect(0, "");
    assert!(found.stdout.starts_with(&format!("Runtime: {LABEL}.\n")), "{}", found.stdout);
    assert_eq!(bench.read("asked").matches("describe").count(), 1);
}

#[test]
#[cfg(not(feature = "cuda"))]
fn with_no_gpu_that_is_said_first_and_no_python_is_started() {
    let bench = bench_with(json!({})).with("LD_LIBRARY_PATH", "");
    (bench.refuses("--python ./python --model llama-3.1-8b", 125, "measure: no NVIDIA driver"))
        .expect(125, "add --device cpu")
        .expect(125, "The weights alone take 15317 MiB");
    assert!(!bench.path("asked").exists());
}

#[test]
fn a_pipeline_of_diffusers_gets_a_next_step() {
    let bench = Bench::new();
    bench.write("sd/model_index.json", "{}");
    bench.refuses("--model sd", 2, "cannot run. Measure the program that runs it: minvram find");
}

#[test]
fn with_neither_runtime_both_ways_out_and_the_weights_are_named() {
    let bench = bench_with(json!({}));
    bench.write("described.json", r#"{"missing": "transformers"}"#);
    (bench.refuses("--python ./python --model llama-3.1-8b", 125, "--features cuda"))
        .expect(125, "python has no transformers. For transformers, run `pip install")
        .expect(125, "The weights alone take 15317 MiB");
    bench.refuses("--python ./none --model tiny", 2, "cannot start");
    bench.refuses("--runtime transformers -- workload context", 2, "are for --model");
}

#[test]
fn a_quantised_model_is_measured_only_with_its_checkpoint() {
    let bench = bench_with(json!({ "quantisation": "fp8" }));
    let line = "--repeats 1 --python ./python --model tiny";
    bench.refuses(line, 2, "quantised with fp8, and random weights cannot stand in for that");
    assert_eq!(bench.find(&format!("{line} --param weights=real")).mib("weights"), 30);
    bench.write_gguf("q4.gguf", "llama");
    let line = "find --runtime transformers --python ./python --model q4.gguf";
    bench.minvram(line).expect(2, "would widen a GGUF file");
}

#[test]
fn weights_that_cannot_fit_are_not_downloaded() {
    let bench = bench_with(json!({ "parameters": 5u64 << 30 }));
    let line = "--host-memory 0MiB --python ./python --model tiny --param weights=real";
    bench.refuses(line, 125, "the weights alone take 10240 MiB");
    assert_eq!(bench.read("asked"), "describe\n");
}

#[test]
fn fit_ends_at_the_longest_sequence_that_the_model_takes() {
    let bench = bench_with(json!({}));
    let line = "fit --python ./python --model tiny --param sequence_length=512..131072";
    let fitted = bench.minvram(&format!("{line} --cap 4GiB --out large")).expect(0, "");
    assert!(fitted.stdout.contains("sequence_length=1010 is more than the model takes"));
    bench.minvram(&format!("{line} --cap 1626MiB --out small")).expect(0, "");
    let cells = |file| bench.rows(file)[0].cells("largest limited_by runtime");
    assert_eq!(cells("large/fit.csv"), format!("1009 not_memory {LABEL}"));
    assert_eq!(cells("small/fit.csv"), format!("800 memory {LABEL}"));
}

#[test]
fn a_baseline_holds_only_for_its_runtime() {
    let bench = bench_with(json!({}));
    let (model, other) =
        ("--python ./python --model tiny", "--name tiny -- workload context launch");
    let check =
        |line: &str, code| bench.check(&format!("--repeats 1 --baseline b.toml {line}"), code);
    // Like one of candle's, a command's entry names no runtime.
    check(&format!("--update {other}"), 0);
    let refused = check(model, 125);
    assert_eq!(refused["verdict"], "no_limit");
    assert!(refused["message"].as_str().unwrap().contains("measured without transformers"));
    assert_eq!(check(&format!("--update {model}"), 0)["growth_mib"], Value::Null);
    assert_eq!(check(model, 0)["baseline_mib"], CONTEXT + 228);

    bench
        .shell(&format!("cp '{ROOT}/tests/fixtures/baseline-with-runtime.toml' b.toml"))
        .expect(0, "");
    assert_eq!(check(model, 0)["baseline_mib"], CONTEXT + 228);
    assert_eq!(check(other, 125)["verdict"], "no_limit");
}

#[test]
fn a_run_is_not_resumed_on_another_version_of_transformers() {
    let bench = bench_with(json!({}));
    let line = "find --out out --resume --repeats 1 --python ./python --model tiny";
    bench.minvram(line).expect(0, "");
    bench.minvram(line).expect(0, "");
    describe(&bench, json!({ "versions": "5.2.0, torch 2.9.0" }));
    bench.minvram(line).expect(2, "model or runtime");
}
