//! `minvram check`: each verdict and warning, and each output.

use super::Transcript;
use crate::bench::Bench;

const CHECK: &str = "check --jobs 1 --repeats 1";
const BASELINE: &str = "--baseline b.toml --name w";

/// One case for each verdict.
const SCENARIO: &str = "
[[workload]]
name = 'fits'
command = ['workload', 'context', 'alloc:100', 'launch']
budget = '4GiB'
[[workload]]
name = 'over'
command = ['workload', 'context', 'alloc:1000', 'launch:10']
budget = '1GiB'
[[workload]]
name = 'peak'
command = ['workload', 'context']
budget = '600MiB'
metric = 'peak'
[[workload]]
name = 'too <large>'
command = ['workload', 'context', 'alloc:9000']
host_memory = '0MiB'
budget = '1GiB'
[[workload]]
name = 'broken'
command = ['workload', 'context', 'say:sorry', 'exit:3']
budget = '1GiB'
[[workload]]
name = 'silent'
command = ['workload', 'context', 'exit:3']
budget = '1GiB'
[[workload]]
name = 'no GPU'
command = ['true']
budget = '1GiB'
[[workload]]
name = 'no limit'
command = ['workload', 'context']
";

#[test]
fn outputs() {
    let mut transcript = Transcript::on(Bench::new().with("GITHUB_ACTIONS", "true"));
    transcript.bench.write("s.toml", SCENARIO);
    let files = "--junit j.xml --markdown m.md --bencher b.json --github-benchmark g.json";
    transcript.run(&format!("{CHECK} --out out {files} s.toml"));
    for file in ["j.xml", "m.md", "b.json", "g.json", "out/summary.csv", "out/trials.csv"] {
        transcript.file(file);
    }
    transcript.run(&format!("{CHECK} --out out --json s.toml")).assert("check_outputs");
}

#[test]
fn a_baseline() {
    let mut transcript = Transcript::new();
    let steps = "workload context alloc:100 launch:10";
    transcript.run(&format!("check --jobs 1 {BASELINE} --update -- {steps}")).file("b.toml");
    transcript
        .bench
        .write("b.toml", transcript.bench.read("b.toml").replace("580.0.fake", "575.51"));
    let lines = [
        "-- workload context alloc:100 launch:10",
        "-- workload context alloc:228 launch:30",
        "-- workload context need-free:300 alloc:100 launch:10",
        "-- workload context launch:10",
        "-- workload context",
        "--metric peak -- workload context alloc:228 launch:10",
        "--method ballast -- workload context",
        "--method ballast --budget 700MiB -- workload context launch",
        "--update --budget 600MiB -- workload context alloc:100",
        "--update --method fraction --step 64MiB -- env FAKE_LIMIT_MIB={cap_mib} workload context \
         limited:100",
        "--update --thorough -- workload context ?alloc:110 alloc:100 launch",
        "--budget 700MiB --thorough -- workload context ?alloc:110 alloc:100 launch",
    ];
    for line in lines {
        transcript.run(&format!("{CHECK} {BASELINE} {line}"));
    }
    transcript.file("b.toml").run(&format!("{CHECK} --baseline b.toml -- workload context"));
    transcript.assert("check_baseline");
}

#[test]
fn warnings() {
    let mut transcript = Transcript::new();
    let lines = [
        "-- workload context need-free:1 launch",
        "-- workload context in-turn:alloc:900|alloc:2 launch",
        "-- workload context in-turn:exit:9|alloc:2 launch",
        "-- workload context in-turn:exit:9|alloc:2|exit:9|alloc:2 launch",
        "--metric peak -- workload context in-turn:alloc:900|alloc:2 launch",
        "--metric peak --max 2GiB -- workload context share:10 launch",
        "-- sh -c 'workload context alloc:900 launch launch launch || workload context launch'",
        "-- sh -c 'workload sleep:600000 & workload context launch'",
        "-- workload context repeat:20,alloc:32,launch:0",
    ];
    for line in lines {
        transcript.run(&format!("{CHECK} --out out --budget 1GiB {line}")).file("out/summary.csv");
    }
    let _neighbour = transcript.bench.neighbour("context alloc:6000");
    transcript
        .run(&format!("{CHECK} --budget 1GiB -- workload context repeat:4,cached:400 launch"))
        .run(&format!("{CHECK} --budget 4GiB -- workload context alloc:3000 launch"))
        .assert("check_warnings");
}
