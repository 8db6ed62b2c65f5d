//! `minvram run`, alone and in copies.

use super::Transcript;

#[test]
fn one_trial() {
    let mut transcript = Transcript::new();
    let lines = [
        "--cap 1GiB -- workload context launch:10 alloc:100 say:done",
        "--cap 600MiB -- workload context alloc:100",
        "--cap 600MiB -- workload context launch:100",
        "--cap 600MiB -- workload when-short:cpu context alloc:100",
        "--cap 600MiB -- workload context exit:3",
        "--cap 600MiB -- workload exit:3",
        "--cap 600MiB -- true",
        "--cap 20GiB -- workload context alloc:9000",
        "--cap 1GiB -- sh -c 'workload sleep:600000 & workload context'",
        "--like l4 -- workload context",
        "--method ballast --cap 600MiB -- workload context alloc:100",
        "--method fraction --cap 2MiB -- workload context alloc:3000",
        "--method fraction --cap 2MiB -- workload context exit:1",
    ];
    for line in lines {
        transcript.run(&format!("run {line}"));
    }
    transcript.assert("run");
}

#[test]
fn copies() {
    let mut transcript = Transcript::new();
    // The lock keeps the copies' peaks apart.
    let in_turn = "--copies 2 -- flock lock workload context alloc:100";
    transcript.run(&format!("run --cap 2GiB {in_turn}")).run(&format!("run --cap 1GiB {in_turn}"));
    transcript.assert("run_copies");
}

#[test]
fn together() {
    let mut transcript = Transcript::new();
    // The lock keeps their peaks apart.
    let workload = |name, mib| {
        format!(
            "[[workload]]\nname = '{name}'\ncommand = ['flock', 'lock', 'workload', 'context', 'alloc:{mib}']\n"
        )
    };
    transcript.bench.write("s.toml", workload("chat", 400) + &workload("images", 100));
    transcript.run("run s.toml --together --cap 2GiB --out out").file("out/together.csv");
    transcript.run("run s.toml --together --cap 1GiB --out out").assert("run_together");
}
