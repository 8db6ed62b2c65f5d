//! The built-in models, on the CPU under the heap method.

use crate::bench::Bench;
use crate::checkpoints::{EMBEDDINGS_MIB, decoder, llama_tensors, with};
use candle_core::quantized::gguf_file::{self, Value};
use candle_core::{DType, Device, Tensor};
use serde_json::json;
use std::collections::HashMap;
use std::fs;

const SHORT: &str = "--param sequence_length=4 --param new_tokens=2";

/// Runs a model once, and returns its peak and what it printed.
fn run(bench: &Bench, model: &str) -> (u64, String) {
    let finished = bench
        .minvram(&format!("run --cap 2GiB --device cpu --model {model}"))
        .expect(0, "of host memory");
    let peak = finished.stderr.split("peak ").nth(1).unwrap().split(' ').next().unwrap();
    (peak.parse().unwrap(), finished.stdout)
}

#[test]
#[cfg(not(feature = "cuda"))]
fn the_demo_needs_no_arguments_or_driver_and_says_host_memory() {
    let bench = Bench::new().with("LD_LIBRARY_PATH", "");
    let answer = bench.minvram("demo").expect(0, "host memory").stdout;
    let folder = fs::read_dir(bench.path("results")).unwrap().next().unwrap().unwrap().path();
    std::os::unix::fs::symlink(folder, bench.path("out")).unwrap();
    let rows = bench.rows("out/summary.csv");
    let (summary, minimum) = (&rows[0], rows[0].mib("minimum"));
    let said = Vec::from_iter(answer.split_whitespace()).join(" ");
    assert!(said.contains("in host memory, since there is no GPU here"), "{said}");
    for (batch, row) in [1, 16].iter().zip(&rows) {
        assert!(said.contains(&format!(" {batch} 45 {} ", row.mib("minimum"))), "{said}");
    }
    assert!(rows[1].mib("minimum") > 2 * minimum);
    // 11.7 million f32 weights, and activations on top.
    assert_eq!(summary.mib("weights"), 45);
    assert!((46..150).contains(&minimum), "{minimum}");
    assert_eq!(bench.outcomes_at(minimum), ["pass"]);
    assert_eq!(bench.outcomes_at(minimum - 2)[0], "too_small");
    assert_eq!(
        ["method", "device", "runtime"].map(|column| summary.text(column)),
        ["heap", "cpu", "candle"]
    );
    assert_eq!(
        summary.text("settings"),
        "batch=1;dtype=f32;image_size=128;iterations=1;weights=random"
    );
    for column in [
        "gpu_index",
        "gpu_name",
        "gpu_total_mib",
        "minimum_fraction",
        "headroom_mib",
        "context_mib",
    ] {
        assert_eq!(summary.text(column), "", "{column}");
    }
    let timeline = bench.rows(&format!("out/{}", bench.trials()[0].text("timeline")));
    assert_eq!(timeline.iter().map(|sample| sample.mib("high")).max(), Some(summary.mib("peak")));

    // It writes a page, which plans for no GPU.
    let page = bench.read("out/report.html");
    assert!(page.contains("MiB of host memory each</h1>") && page.contains("Memory over time"));
    assert!(!page.contains("What fits"));

    // The stored figures are called so, and of the three commands that end it, the first works here.
    assert!(
        said.contains("stored result, not from this machine") && said.contains("needs 1792 T4")
    );
    let next =
        Vec::from_iter(answer.lines().rev().take(6).filter_map(|it| it.strip_prefix("minvram ")));
    assert!(next.len() == 3 && answer.ends_with("which this machine lacks.\n"), "{answer}");
    assert!(bench.minvram(next[2]).expect(0, "").stdout.contains("take 12 cards"));
}

#[test]
#[cfg(not(feature = "cuda"))]
fn a_model_never_falls_back_to_the_cpu() {
    let bench = Bench::new();
    let line = "--runtime candle --model resnet18";
    bench.refuses(line, 125, "--features cuda").expect(125, "--device cpu");
    bench.minvram(&format!("run --cap 1GiB {line}")).expect(125, "--features cuda");
    assert!(!bench.path("out").exists());
}

#[test]
fn the_presets_have_their_published_parameter_counts() {
    let listing = Bench::new().minvram("models").expect(0, "").stdout;
    // candle leaves out BERT's pooler, and the bias of SegFormer's 150 classes.
    let counts = [
        ("resnet18", 11_689_512u64),
        ("resnet50", 25_557_032),
        ("segformer-b0", 3_752_694 - 150),
        ("segformer-b5", 84_708_694 - 150),
        ("minilm-l6", 22_713_216 - 384 * 385),
        ("bert-base", 109_482_240 - 768 * 769),
        ("smollm2-135m", 134_515_008),
        ("llama-3.2-1b", 1_235_814_400),
        ("llama-3.1-8b", 8_030_261_248),
        ("llama-3.1-70b", 70_553_706_496),
        ("qwen2.5-0.5b", 494_032_768),
        ("qwen2.5-7b", 7_615_616_512),
        ("qwen3-0.6b", 596_049_920),
        ("qwen3-8b", 8_190_735_360),
    ];
    let rows = listing.lines().skip(1).take_while(|line| !line.is_empty());
    let listed = rows.map(|row| row.split_whitespace().collect::<Vec<_>>());
    assert_eq!(listed.map(|row| (row[0], row[2].parse().unwrap())).collect::<Vec<_>>(), counts);
}

#[test]
fn every_family_runs_and_checks_its_output() {
    let bench = Bench::new();
    for family in ["llama", "qwen2", "qwen3"] {
        bench.write_config(family, &decoder(family));
        let said = run(&bench, &format!("{family} {SHORT} --param batch=3 --param iterations=1")).1;
        assert_eq!(
            said,
            format!("{family}: 1 iterations; every output was finite, of shape [3, 8192]\n")
        );
    }
    bench.write_config("bert", &decoder("bert"));
    bench.write_gguf("tiny.gguf", "llama");
    let shapes = [
        ("bert --param batch=2 --param sequence_length=5", "[2, 5, 256]"),
        ("resnet50 --param image_size=32 --param batch=2", "[2, 1000]"),
        ("segformer-b0 --param image_size=33", "[1, 150, 9, 9]"),
        (&format!("tiny.gguf {SHORT}"), "[1, 512]"),
    ];
    for (model, shape) in shapes {
        assert!(run(&bench, model).1.contains(shape), "{model}");
    }
}

#[test]
fn random_weights_have_the_same_minimum_as_real_ones() {
    let bench = Bench::new();
    bench.write_config("tiny", &decoder("llama"));
    bench.write_tensors("tiny/model.safetensors", &llama_tensors());
    bench.find(&format!(
        "--device cpu --model tiny --repeats 1 --step 1MiB --param weights=random,real {SHORT}"
    ));
    let rows = bench.rows("out/summary.csv");
    assert!(rows[1].text("settings").ends_with("weights=real"));
    // Two matrices of 8 MiB, and two layers of 2.25.
    assert_eq!(rows[0].mib("weights"), 21);
    assert!((21..=23).contains(&rows[0].mib("minimum")));
    assert_eq!(rows[0].mib("minimum"), rows[1].mib("minimum"));
}

#[test]
fn converting_a_large_tensor_that_loads_last_costs_nothing() {
    let bench = Bench::new();
    // Qwen2 is Llama with three biases a layer, and loads its head after everything else.
    let mut tensors = llama_tensors();
    for (layer, (part, width)) in
        (0..2).flat_map(|layer| [("q", 256), ("k", 128), ("v", 128)].map(|part| (layer, part)))
    {
        let bias = Tensor::zeros(width, DType::BF16, &Device::Cpu).unwrap();
        tensors.insert(format!("model.layers.{layer}.self_attn.{part}_proj.bias"), bias);
    }
    bench.write_config("tiny", &decoder("qwen2"));
    bench.write_tensors("tiny/model.safetensors", &tensors);
    let [random, real] = ["random", "real"]
        .map(|kind| run(&bench, &format!("tiny {SHORT} --param weights={kind}")).0);
    assert_eq!(random, real);
}

#[test]
fn a_folders_gguf_file_outranks_the_config_beside_it() {
    let bench = Bench::new();
    bench.write_config("both", &decoder("llama"));
    bench.write_gguf("both/Q4.GGUF", "llama");
    assert!(run(&bench, &format!("both {SHORT}")).1.starts_with("llama (GGUF)"));
    bench.write_gguf("both/q8.gguf", "llama");
    bench.refuses("--device cpu --model both", 2, "2 GGUF files: name one");
    bench.refuses("--device cpu --model team/tiny-GGUF", 2, "team/tiny-GGUF/FILE.gguf");
}

#[test]
fn a_tied_head_costs_nothing() {
    let bench = Bench::new();
    for family in ["llama", "qwen2", "qwen3"] {
        let [tied, untied] = [true, false].map(|is_tied| {
            bench.write_config("tiny", &with(decoder(family), "tie_word_embeddings", is_tied));
            run(&bench, &format!("tiny {SHORT}")).0
        });
        assert!((untied - tied).abs_diff(EMBEDDINGS_MIB) <= 1, "{family}: {tied} and {untied}");
    }
}

#[test]
fn the_parameters_change_the_work() {
    let bench = Bench::new();
    bench.write_config("tiny", &with(decoder("llama"), "vocab_size", 64));
    let peak = |params: &str| {
        run(
            &bench,
            &format!("tiny --param iterations=1 --param {}", params.replace(' ', " --param ")),
        )
        .0
    };
    let base = peak("sequence_length=1 new_tokens=1");
    // The attention scores of 4 heads over 512 tokens take 4 MiB.
    assert!(peak("sequence_length=512 new_tokens=1") >= base + 4);
    // The cache holds 2 KiB a token.
    let batched = peak("sequence_length=1 new_tokens=1 batch=64");
    assert!(peak("sequence_length=1 new_tokens=33 batch=64") >= batched + 3);
    assert!(peak("sequence_length=1 new_tokens=1 dtype=f16") < base);
}

#[test]
fn a_cap_that_is_too_small_fails_without_a_crash() {
    let bench = Bench::new();
    bench
        .minvram("run --cap 46MiB --device cpu --model resnet18")
        .expect(1, "does not fit under 46 MiB of host memory")
        .expect(1, "exited with code 1");
    bench
        .minvram("run --cap 1GiB --device cpu --model llama-3.1-70b")
        .expect(1, "the weights alone");
    bench.refuses(
        "--max 40MiB --device cpu --model resnet18 --param weights=real",
        125,
        "the weights alone take 45",
    );
}

#[test]
fn output_that_is_not_finite_is_no_answer() {
    let bench = Bench::new();
    bench.write_config("tiny", &decoder("llama"));
    let mut tensors = llama_tensors();
    tensors
        .entry("model.norm.weight".into())
        .and_modify(|norm| *norm = (&*norm * f64::NAN).unwrap());
    bench.write_tensors("tiny/model.safetensors", &tensors);
    bench.refuses(&format!("--device cpu --model tiny {SHORT}"), 125, "not finite");
}

#[test]
fn weights_in_several_files_are_read_through_their_index() {
    let bench = Bench::new();
    bench.write_config("tiny", &decoder("llama"));
    let (head, rest): (HashMap<_, _>, HashMap<_, _>) =
        llama_tensors().into_iter().partition(|(name, _)| name.starts_with("lm_head"));
    bench.write_tensors("tiny/a.safetensors", &head);
    bench.write_tensors("tiny/b.safetensors", &rest);
    let index = |files| {
        bench.write("tiny/model.safetensors.index.json", json!({ "weight_map": files }).to_string())
    };
    let line = format!("--device cpu --model tiny --param weights=real {SHORT}");

    index(json!({ "x": "b.safetensors" }));
    bench.refuses(&line, 2, "no tensor lm_head.weight");
    index(json!({ "x": "../a.safetensors" }));
    bench.refuses(&line, 2, "in the same folder");
    index(json!({ "x": "a.safetensors", "y": "b.safetensors" }));
    bench.minvram(&format!("run --cap 1GiB {line}")).expect(0, "passed");
}

#[test]
fn a_model_that_candle_would_get_wrong_is_refused_with_its_line() {
    let causes = [
        (
            "model_type",
            json!("mamba"),
            "\"mamba\" is not supported. candle's families are bert, llama",
        ),
        ("architectures", json!(["LlamaForSequenceClassification"]), "only ForCausalLM"),
        ("quantization_config", json!({ "bits": 4 }), "quantised safetensors"),
        ("compression_config", json!({ "format": "int-quantized" }), "quantised safetensors"),
        ("head_dim", json!(128), "supports only 64"),
        ("attention_bias", json!(true), "supports only false"),
        ("num_attention_heads", json!(0), "from 1 to"),
        ("num_hidden_layers", json!(1_000_000), "from 1 to 1024"),
        ("hidden_size", json!("big"), "whole number"),
    ];
    let bench = Bench::new();
    for (key, value, cause) in causes {
        bench.write_config("tiny", &with(decoder("llama"), key, value));
        let text = fs::read_to_string(bench.path("tiny/config.json")).unwrap();
        let line = 1 + text.lines().position(|line| line.contains(&format!("\"{key}\""))).unwrap();
        bench
            .refuses("--device cpu --runtime candle --model tiny", 2, cause)
            .expect(2, &format!("tiny/config.json:{line}: "));
    }
}

#[test]
fn bad_models_and_parameters_name_their_cause() {
    let bench = Bench::new().with("RUST_BACKTRACE", "1");
    bench.write_config("tiny", &decoder("llama"));
    bench.write_config("wide", &with(decoder("llama"), "intermediate_size", 1024));
    bench.write_tensors("wide/model.safetensors", &llama_tensors());
    bench.write_gguf("phi.gguf", "phi3");
    bench.write_gguf("tiny.gguf", "llama");
    bench.write("cut.gguf", &fs::read(bench.path("tiny.gguf")).unwrap()[..20_000]);
    let mut unaligned = fs::File::create(bench.path("zero.gguf")).unwrap();
    gguf_file::write(&mut unaligned, &[("general.alignment", &Value::U32(0))], &[]).unwrap();
    bench.write("notes.txt", "hello, world");
    let causes = [
        ("resnet-fifty", "The presets are resnet18, resnet50"),
        ("./missing/folder", "no file or folder"),
        ("card", "has no config.json"),
        ("notes.txt", "not a config.json"),
        ("phi.gguf", "\"phi3\" is not supported"),
        ("cut.gguf", "cut short"),
        ("zero.gguf", "header is damaged"),
        ("wide", "but config.json asks for"),
        ("tiny --param weights=real", "weights=random"),
        ("tiny.gguf --param batch=2", "from 1 to 1"),
        ("tiny --param sequence_length=1020", "from 1 to 1009"),
        ("tiny --param dtype=bf16", "no bf16 on the CPU"),
        ("bert-base --param dtype=f16", "only with dtype=f32"),
        ("resnet18 --param batch=0", "batch must be a whole number"),
        ("resnet18 --param new_tokens=4", "it has batch, dtype, image_size"),
        ("resnet18 --param bacth=4", "nothing uses the parameter bacth"),
        ("resnet18 --verify", "leave it out with the heap method"),
        ("resnet18 --method ballast", "needs the device cuda"),
    ];
    for (model, cause) in causes {
        let stderr = bench.refuses(&format!("--device cpu --model {model}"), 2, cause).stderr;
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
    }
    bench.refuses("--device cpu -- workload context", 2, "are for --model");
    assert!(!bench.path("out").exists());
}

#[test]
fn weights_larger_than_the_machine_are_refused_before_any_trial() {
    let bench = Bench::new();
    bench.write_config(
        "vast",
        &with(with(decoder("llama"), "hidden_size", 1 << 22), "vocab_size", 1 << 24),
    );
    bench.refuses("--device cpu --model vast", 125, "the weights alone take");
    assert_eq!((bench.summary().text("status"), bench.trials().len()), ("does_not_fit", 0));
}

#[test]
fn a_quantisation_that_is_declared_beside_the_config_is_refused() {
    let bench = Bench::new();
    bench.write_config("tiny", &decoder("llama"));
    bench.write("tiny/hf_quant_config.json", r#"{"quantization": {"quant_algo": "FP8"}}"#);
    for model in ["tiny", "tiny/config.json"] {
        let line = format!("--device cpu --runtime candle --model {model}");
        bench.refuses(&line, 2, "hf_quant_config.json: quantised safetensors");
    }
}
