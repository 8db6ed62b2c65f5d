//! `minvram find`: its answer, its files, each warning, and each way to have no answer.

use super::Transcript;
use crate::bench::Bench;

const FIND: &str = "find --out out --jobs 1";
const ONCE: &str = "find --out out --jobs 1 --repeats 1";

/// Runs each line after `start`, and adds its summary.
fn each(transcript: &mut Transcript, start: &str, lines: &[&str]) {
    for line in lines {
        transcript.run(&format!("{start} {line}")).file("out/summary.csv");
    }
}

#[test]
fn an_answer() {
    let command = "-- workload context launch:92 cached:256 cached:512 cached:1024";
    Transcript::new()
        .run(&format!("{FIND} {command}"))
        .file("out/summary.csv")
        .file("out/trials.csv")
        .run_again(&format!("{FIND} --resume --thorough --json {command}"))
        .run(&format!("{FIND} -- workload context alloc:100"))
        .assert("find");
}

#[test]
fn methods() {
    let mut transcript = Transcript::new();
    let lines = [
        "--verify -- workload context alloc:100",
        "--method ballast --step 64MiB -- workload context alloc:100",
        "--search blind --step 64MiB -- workload context alloc:100",
        "--method fraction --step 64MiB -- env FAKE_LIMIT_MIB={cap_mib} workload context \
         limited:300",
        "--method fraction --step 1GiB --max 4GiB -- workload context alloc:{cap_mib} exit:0",
        "--ready-url http://127.0.0.1:{port}/ --load 'workload get:{port}/alloc:64' -- workload \
         context serve:{port}",
    ];
    for line in lines {
        transcript.run(&format!("{ONCE} {line}")).file("out/summary.csv").file("out/trials.csv");
    }
    transcript.assert("find_methods");
}

#[test]
fn several_gpus() {
    let lines = [
        "-- workload context alloc:10 context:1 repeat:20,alloc:32,launch:0",
        "--gpu 1 -- workload context",
        "--verify -- workload context context:1",
        "-- workload in-turn:context:0|context:1",
    ];
    let mut transcript = Transcript::on(Bench::new().with("FAKE_GPU_COUNT", "2"));
    each(&mut transcript, ONCE, &lines);
    transcript.assert("find_several_gpus");
}

#[test]
fn several_cases() {
    let mut transcript = Transcript::new();
    transcript.bench.write(
        "s.toml",
        "[[workload]]\nname = '=fine'\ncommand = ['workload', 'context', '?alloc:{n}', \
         'alloc:100']
         params = { n = [2, 1000] }\n[[workload]]\ncommand = ['workload', 'context', 'exit:3']",
    );
    transcript.run("find --list s.toml").run(&format!("{ONCE} s.toml")).file("out/summary.csv");
    transcript.assert("find_several_cases");
}

#[test]
fn warnings() {
    let mut transcript = Transcript::new();
    let lines = [
        "--step 64MiB -- workload context share:50",
        "-- workload when-short:cpu context launch:0 alloc:3000",
        "-- sh -c 'workload context alloc:3000 launch:0 launch:0; workload context launch:0'",
        "-- workload context repeat:20,alloc:32,launch:0",
        "--max 1100MiB -- workload context cached:300 cached:500",
        "--max 1GiB --verify -- workload context alloc:400 alloc:400",
        "-- workload context ?alloc:1500 alloc:1000",
        "-- workload context alloc:100 in-turn:sync|exit:9|sync",
        "--step 1GiB --margin 0MiB -- sh -c 'workload sleep:600000 & workload context'",
        "--verify --step 64MiB -- workload context share:25",
        "--verify -- workload context alloc:7400",
        "-- workload context keep-pool async:512 free sync alloc:600",
    ];
    each(&mut transcript, ONCE, &lines);
    each(&mut transcript, FIND, &["-- workload context in-turn:alloc:3000|alloc:100"]);
    transcript.assert("find_warnings");

    let mut transcript = Transcript::on(Bench::new().with("FAKE_GPU_NO_FIGURES", "1"));
    each(&mut transcript, ONCE, &["-- workload context alloc:100"]);
    transcript.run("run --cap 1GiB -- workload context").assert("find_by_the_whole_card");
}

#[test]
fn no_answer() {
    let mut transcript = Transcript::new();
    let lines = [
        "-- workload context say:sorry exit:3",
        "-- workload context exit:3",
        "--host-memory 0MiB -- workload context alloc:9000",
        "--host-memory 0MiB -- workload when-short:cpu context alloc:9000",
        "--max 600MiB --host-memory 10MiB -- workload context alloc:100",
        "-- true",
        "--method ballast -- true",
        "--expect done -- workload context",
        "--reject no -- workload context say:no",
        "--timeout 300ms -- workload sleep:600000",
        "--method fraction -- workload context alloc:100",
        "--verify -- workload context managed:100",
        "--method ballast --step 4GiB -- workload context alloc:7400",
    ];
    each(&mut transcript, ONCE, &lines);
    transcript.run(&format!("{ONCE} -- missing"));
    let _neighbour = transcript.bench.neighbour("context alloc:4000");
    each(
        &mut transcript,
        ONCE,
        &["-- workload context ?alloc:4000 alloc:500", "--verify -- workload context"],
    );
    transcript
        .run(&format!("{ONCE} --method ballast -- workload context"))
        .assert("find_no_answer");
}
