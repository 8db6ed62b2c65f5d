//! `minvram run --together`, and what a plan and a report make of it.

use crate::bench::Bench;
use crate::rows::results;
use itertools::Itertools;

/// A server that holds `weights`, and takes 500 MiB more for a moment for each request.
fn server(name: &str, weights: u64, before_the_load: &str) -> String {
    format!(
        "[[workload]]\nname = '{name}'\nsettle = '0s'\ntimeout = '60s'\n\
         command = ['workload', 'context', 'alloc:{weights}', 'write-pid:{name}', 'serve:{{port}}']\n\
         ready_url = 'http://127.0.0.1:{{port}}/'\n\
         load = '''{before_the_load}\nworkload get:{{port}}/alloc:500,launch,free'''\n"
    )
}

/// Their shares are 1126, 1226 and 1426 MiB.
fn three_servers(before_the_load: &str) -> Bench {
    let bench = Bench::new();
    let all =
        [("a", 100), ("b", 200), ("=c", 400)].map(|(name, mib)| server(name, mib, before_the_load));
    bench.write("s.toml", all.concat());
    bench
}

#[test]
fn each_share_and_the_total_are_printed_and_stored() {
    let bench = three_servers("");
    let stdout =
        bench.minvram("run s.toml --together --cap 3778MiB --out out").expect(0, "").stdout;
    let text = stdout.split_whitespace().join(" ");
    assert!(text.contains("a 1126 30% b 1226 32% =c 1426 38% Total 3778 100%"), "{text}");
    let rows = bench.rows("out/together.csv");
    let rows = rows.iter().map(|row| row.cells("case verdict share_mib total_mib")).collect_vec();
    assert_eq!(rows, ["a fits 1126 3778", "b fits 1226 3778", "'=c fits 1426 3778"]);
    assert!(
        bench
            .trials()
            .iter()
            .all(|it| it.text("outcome") == "pass"
                && bench.path("out").join(it.text("log")).exists())
    );
    bench.minvram("run s.toml --together --cap 4GiB --out out").expect(2, "already holds results");
}

#[test]
fn requests_that_happen_to_take_turns_prove_nothing() {
    let bench = three_servers("exec 9> lock; flock 9");
    bench.minvram("run s.toml --together --cap 3776MiB").expect(1, "add up to 3778 MiB");
    bench.minvram("run s.toml --together --cap 2700MiB").expect(1, "ran short of memory");
    assert!(!bench.path("results").exists());
}

#[test]
fn no_load_starts_before_every_server_is_ready_and_none_stops_before_all_are_done() {
    // `slow` starts only after minvram has found `quick` ready, and has looked again many times. Its
    // load waits in the same way after that of `quick`, and then asks `quick` to be still there.
    let scenario = "
        settle = '0s'
        [[workload]]
        name = 'quick'
        command = ['workload', 'context', 'write-pid:quick', 'serve:{port}']
        ready_url = 'http://127.0.0.1:{port}/write-pid:ready'
        load = 'test -e slow && workload get:{port}/launch write-pid:done'
        [[workload]]
        name = 'slow'
        command = ['workload', 'await:ready', 'repeat:3,watched', 'context', 'write-pid:slow', 'serve:{port}']
        ready_url = 'http://127.0.0.1:{port}/'
        load = 'workload await:done repeat:3,watched get:{port}/launch && kill -0 $(cat quick)'";
    let bench = Bench::new();
    bench.write("s.toml", scenario);
    bench.minvram("run s.toml --together --cap 4GiB").expect(0, "");
}

#[test]
fn a_command_runs_beside_servers_and_copies_count_each() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        server("a", 100, "") + "[[workload]]\ncommand = ['workload', 'context', 'alloc:50']",
    );
    bench.minvram("run s.toml --together --copies 2 --cap 4GiB --out out").expect(0, "");
    let rows = bench
        .rows("out/together.csv")
        .iter()
        .map(|it| it.cells("case copy share_mib"))
        .collect_vec();
    assert_eq!(rows, ["a 1 1126", "a 2 1126", "workload 1 576", "workload 2 576"]);
}

#[test]
fn one_that_fails_is_named_and_stops_the_others() {
    let broken = |rest: &str| {
        let bench = Bench::new();
        bench.write("s.toml", server("a", 100, "") + "[[workload]]\nname = 'b'\n" + rest);
        bench.minvram("run s.toml --together --cap 4GiB")
    };
    let never_ready =
        "command = ['workload', 'context', 'exit:3']\nready_url = 'http://127.0.0.1:{port}/'";
    broken(never_ready).expect(125, "b exited with code 3 before --ready-url answered");
    broken("command = ['true']").expect(125, "b: no CUDA context");
    broken("command = ['missing']").expect(125, "no such command");
    broken("command = ['workload', 'context', 'say:cpu']\nreject = 'cpu'")
        .expect(1, "b printed output");
    broken("command = ['workload', 'when-short:cpu', 'context', 'alloc:5000']")
        .expect(1, "each exited 0");
    broken("command = ['true']\nmethod = 'ballast'")
        .expect(2, "s.toml:10: programs that run at once");
}

#[test]
fn a_scenario_needs_together_only_for_several_cases() {
    let bench = three_servers("");
    bench.minvram("run s.toml --cap 4GiB").expect(2, "--together");
    bench.write("one.toml", server("a", 100, ""));
    bench.minvram("run one.toml --cap 4GiB").expect(0, "peak 1126 MiB");
    bench.write("fixed.toml", bench.read("s.toml").replace("{port}", "1"));
    bench.minvram("run fixed.toml --together --cap 4GiB").expect(2, "their own {port}");
    bench.minvram("run s.toml --together --copies 43 --cap 4GiB").expect(2, "limit is 128");
}

#[test]
fn a_plan_is_proved_only_by_a_run_of_all_its_replicas_within_the_card() {
    let bench = three_servers("");
    bench.minvram("run s.toml --together --like a100-40gb:1g.5gb --out out").expect(0, "");
    let lead = |line: &str| {
        let stdout = bench.minvram(&format!("plan {line}")).expect(0, "").stdout;
        stdout.split("\n\n").next().unwrap().replace('\n', " ")
    };
    assert_eq!(
        lead("out --gpus t4 --price t4=0.5"),
        "All together, they take 1 × Tesla T4, at a cost of 0.50. That is proved: they ran together \
         within 4608 MiB, on Fake GPU."
    );
    assert!(lead("out --gpus fake-gpu").ends_with("proved: they ran together on this card."));
    assert!(lead("out --gpus t4 --case a --case b").contains("That is proved"));
    results(&bench, "other", &[("d", 900, 900, "")]);
    for line in ["out --gpus t4 --replicas a=2", "out --gpus 4500MiB", "out other --gpus t4"] {
        assert!(lead(line).contains("That is estimated: from what each held in a"), "{line}");
    }
    let plan = |flags| bench.minvram(&format!("plan out --gpus t4 {flags}")).expect(0, "").stdout;
    assert!(plan("--replicas 2").contains("SCENARIO.toml --together --copies 2 --like t4"));
    assert!(plan("--replicas a=2").contains("as a workload, and run: minvram"));
}

#[test]
fn a_program_that_did_less_beside_the_others_proves_nothing() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        "[[workload]]\nname = 'a'\ncommand = ['workload', 'context']\n[[workload]]\nname = 'b'\n\
         command = ['workload', 'context', 'if-free:3000,alloc:3000']",
    );
    // It copies and launches nothing, so its run alone shows no other job.
    bench.minvram("run s.toml --together --cap 3GiB --out out").expect(0, "b asked how large");
    let plan = |folders| crate::plan::printed(&bench, &format!("{folders} --gpus t4"));
    results(&bench, "alone", &[("b", 3526, 3526, "")]);
    let text = plan("out alone");
    assert!(text.contains("That is estimated") && text.contains("b held less in it"), "{text}");
}

#[test]
fn a_small_programs_skipped_work_shows_beside_a_large_one() {
    let bench = Bench::new();
    let scenario = "[[workload]]\nname = 'a'\ncommand = ['workload', 'context', 'upload:9000']\n\
                    [[workload]]\nname = 'b'\n\
                    command = ['workload', 'context', 'if-free:3000,alloc:3000,upload:1']\n";
    bench.write("s.toml", scenario);
    let run = bench.minvram("run s.toml --together --cap 3GiB --out out");
    assert!(!run.expect(1, "b uploaded nothing").stderr.contains("a asked how large"));
    assert_eq!(bench.rows("out/together.csv")[0].text("verdict"), "does_not_fit");
    assert_eq!(bench.trials().iter().map(|it| it.cells("outcome")).join(" "), "pass degraded");
    bench.minvram("run s.toml --together --cap 3GiB --allow-partial").expect(0, "");
    bench.minvram("run s.toml --together --cap 5GiB").expect(0, "");
}

#[test]
fn a_load_that_does_nothing_proves_nothing_beside_one_that_does() {
    let bench = Bench::new();
    let idle = server("idle", 100, "").replace("alloc:500,launch,free", "say:hello");
    bench.write("s.toml", idle + &server("busy", 100, ""));
    bench
        .minvram("run s.toml --together --cap 4GiB --out out")
        .expect(125, "idle: the load caused no");
    assert_eq!(bench.rows("out/together.csv")[0].text("verdict"), "not_measured");
}

#[test]
fn a_miss_of_speed_is_not_held_against_memory() {
    let bench = Bench::new();
    let slow = "[[workload]]\nname = 'b'\ncommand = ['workload', 'context', 'say:ms=9']\n\
                measure = ['ms=ms=(\\d+)']\nrequire = ['ms<=5']";
    bench.write("s.toml", server("a", 100, "") + slow);
    bench.minvram("run s.toml --together --cap 4GiB --out out").expect(1, "b missed ms<=5 with 9");
    assert_eq!(
        bench.rows("out/together.csv")[0].cells("verdict reason"),
        "too_slow 2 programs do not pass within 4096 MiB: b missed ms<=5 with 9"
    );
    bench.minvram("plan out").expect(2, "only a run together that passed");
    results(&bench, "alone", &["a", "b"].map(|case| (case, 900, 900, "")));
    assert!(!crate::plan::printed(&bench, "alone out --gpus 4GiB").contains("failed when"));
}

#[test]
fn a_run_that_failed_together_puts_the_estimate_in_doubt() {
    let bench = three_servers("");
    bench.minvram("run s.toml --together --cap 3600MiB --out out").expect(1, "");
    results(&bench, "alone", &["a", "b", "'=c"].map(|case| (case, 900, 900, "")));
    let plan = |flags| bench.minvram(&format!("plan alone out {flags}")).expect(0, "").stdout;
    assert!(plan("--gpus 3500MiB").contains("too close to call; failed when run together"));
    assert!(!plan("--gpus 3700MiB").contains("failed when"));
    assert!(!plan("--gpus 3500MiB --case a --case b").contains("failed when"));
    bench.minvram("report out --html page.html").expect(0, "");
    assert!(
        bench.read("page.html").contains("<h1>These programs do not fit together within 3600 MiB")
    );
}
