//! `minvram run --copies` and `--like`.

use crate::bench::Bench;

/// Holds its memory until `count` copies do.
fn meeting(bench: &Bench, count: u32) {
    let script = format!(
        "workload context alloc:100 launch say:held sleep:600000 > {{dir}}/said & held=$!
         until grep -q held {{dir}}/said; do kill -0 $held || exit 1; sleep 0.01; done
         echo >> arrived; until [ $(wc -l < arrived) -ge {count} ]; do sleep 0.01; done; kill $held"
    );
    bench.write("w.sh", script.replace("{dir}", "\"$MINVRAM_DIR\""));
    bench.write("arrived", "");
}

#[test]
fn copies_run_at_once_within_one_cap() {
    for method in ["intercept", "ballast"] {
        let (bench, line) = (Bench::new(), |cap| {
            format!("run --method {method} --timeout 60s --copies 3 --cap {cap}MiB -- sh w.sh")
        });
        meeting(&bench, 3);
        bench.minvram(&line(3 * 626)).expect(0, "together they peaked at 1878 MiB");
        meeting(&bench, 3);
        bench.minvram(&line(3 * 626 - 2)).expect(1, "ran short of memory");
    }
}

#[test]
fn copies_that_take_turns_do_not_prove_a_packing() {
    let (bench, command) =
        (Bench::new(), "flock lock sh -c 'workload context alloc:100; workload context alloc:50'");
    bench
        .minvram(&format!("run --copies 3 --cap 1877MiB -- {command}"))
        .expect(1, "add up to 1878 MiB");
    bench
        .minvram(&format!("run --copies 3 --cap 1878MiB -- {command}"))
        .expect(0, "peaked at 626 MiB");
}

#[test]
fn a_copy_that_falls_back_or_breaks_is_no_pass() {
    let bench = Bench::new();
    bench
        .minvram("run --copies 2 --cap 2GiB -- workload when-short:cpu context alloc:4000")
        .expect(1, "each exited 0");
    bench
        .minvram("run --copies 2 --cap 2GiB -- workload context exit:3")
        .expect(125, "nothing was refused");
    bench
        .minvram("run --copies 2 --cap 2GiB -- sh -c 'mkdir first || workload context'")
        .expect(125, "no CUDA context");
    bench
        .minvram("run --copies 2 --cap 2GiB --method fraction -- workload context")
        .expect(2, "each its own");
    bench.minvram("run --copies 129 --cap 2GiB -- workload context").expect(2, "128");
}

#[test]
fn copies_that_could_adapt_are_held_against_a_run_alone() {
    let run = |cap, steps| {
        Bench::new().minvram(&format!("run --copies 2 --cap {cap} -- workload context {steps}"))
    };
    let adapts = "launch if-free:2900,alloc:2900,upload:2900 say:done";
    run("3GiB", adapts).expect(1, "copy 1 uploaded nothing");
    assert_eq!(run("7GiB", adapts).expect(0, "runs alone").stdout, "done\ndone\n");
    assert!(!run("3GiB", "launch").expect(0, "").stderr.contains("runs alone"));
    run("3GiB", "if-free:4000,exit:3 launch").expect(125, "no run alone to be compared with");
}

#[test]
fn each_copy_of_a_server_has_its_own_port_and_load() {
    let server = "--ready-url http://127.0.0.1:{port}/ --settle 0s \
                  --load 'workload get:{port}/alloc:100' -- workload context serve:{port}";
    let bench = Bench::new();
    bench.minvram(&format!("run --copies 2 --cap 1252MiB {server}")).expect(0, "2 copies passed");
    bench.minvram(&format!("run --copies 2 --cap 1250MiB {server}")).expect(1, "do not fit");
}

#[test]
#[cfg_attr(not(feature = "models"), ignore = "needs the built-in models")]
fn like_takes_a_cards_usable_memory() {
    let bench = Bench::new();
    let stdout = bench
        .minvram("run --like a100-40gb:1g.5gb -- workload context sizes")
        .expect(0, "still those of this Fake GPU")
        .stdout;
    assert!(stdout.contains("total 4608"), "{stdout}");
    bench.minvram("run --like rtx4060 -- workload context alloc:7200").expect(1, "7636 MiB");
    bench.minvram("run --like l4 -- workload context alloc:9000").expect(125, "which is smaller");
    bench.minvram("run --like l4 --cap 1GiB -- workload context").expect(2, "--cap");
    bench.minvram("run --like l4 --device cpu --model minilm-l6").expect(2, "whole card");
}
