//! The help, and the commands that take no workload.

use super::Transcript;
use crate::bench::Bench;

#[test]
fn help() {
    let mut transcript = Transcript::new();
    transcript.run("--help").run("--version").run("find -h");
    for command in
        "demo find estimate fit explain run check report compare plan models doctor completions"
            .split(' ')
    {
        transcript.run(&format!("{command} --help"));
    }
    transcript.assert("help");
}

#[test]
#[cfg_attr(not(feature = "models"), ignore = "needs the built-in models")]
fn models() {
    Transcript::new()
        .run("models")
        .run("find --list --model resnet18 --param batch=1,8")
        .run("find --list --model nobody/nothing")
        .run("find --model resnet18 --param batch=0")
        .run("run --cap 2MiB --device cpu --model resnet18")
        .assert("models");
}

/// A model's heap differs a little between machines, so only the words are pinned.
#[test]
#[cfg_attr(not(feature = "models"), ignore = "needs the built-in models")]
fn host_memory() {
    let model = "--device cpu --model resnet18 --param image_size=32 --param iterations=1";
    let mut transcript = Transcript::new();
    transcript
        .run(&format!("find --out out --jobs 1 --repeats 1 --step 1GiB {model}"))
        .run(&format!("run --cap 1GiB {model}"))
        .run(&format!("check --budget 1GiB {model}"))
        .run("demo --out out");
    let lines = transcript
        .text
        .lines()
        .filter(|line| !line.starts_with("trial ") && !line.starts_with("running "));
    let text = lines.collect::<Vec<_>>().join("\n");
    transcript.text =
        regex::Regex::new(r" *\b\d[\d.]*").unwrap().replace_all(&text, " N").into_owned();
    transcript.assert("host_memory");
}

#[test]
fn doctor() {
    let mut transcript = Transcript::new();
    transcript.run("doctor").run("doctor --gpu 3");
    let _neighbour = transcript.bench.neighbour("context");
    transcript.run("doctor").assert("doctor");
    Transcript::on(Bench::new().with("FAKE_GPU_COUNT", "0"))
        .run("doctor")
        .assert("doctor_without_a_gpu");
}

#[test]
fn bad_input() {
    let mut transcript = Transcript::new();
    transcript.bench.write("bad.toml", "[[workload]]\ncommand = ['workload']\nrepeats = 0");
    transcript.bench.write("word.toml", "method = 'guess'\n[[workload]]\ncommand = ['workload']");
    let lines = [
        "find python3 infer.py",
        "find bad.toml",
        "find word.toml",
        "find --step 8G -- workload",
        "find --method guess -- workload",
        "find --load true -- workload",
        "find --verify --method ballast -- workload",
        "find --device cpu -- workload",
        "find --device cpu --method ballast --model resnet18",
        "find --method fraction --model resnet18",
        "find --param n=1 -- workload",
        "find --param n=1 -- workload {n} {fraction}",
        "find --resume -- workload",
        "find -- sudo docker run image",
        "find --param 'n=a b' -- sh -c 'echo {n}'",
        "run --cap 1GiB --copies 2 --method fraction -- workload",
        "run --like l4 --method fraction -- workload",
        "run --like l5 -- workload",
        "check -- workload",
        "check --resume --budget 1GiB -- workload",
        "plan nowhere",
    ];
    for line in lines {
        transcript.run(line);
    }
    transcript.assert("bad_input");
}
