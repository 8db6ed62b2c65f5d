use crate::bench::{Bench, CONTEXT, Finished};
use std::process::Stdio;

#[test]
fn the_driver_itself_refuses() {
    let bench = Bench::new();
    let summary =
        bench.find("--method ballast --repeats 1 -- workload context cached:200 cached:400");
    assert_eq!(
        (summary.text("method"), summary.mib("minimum"), summary.mib("context")),
        ("ballast", 926, CONTEXT)
    );
    assert!(bench.driver_saw("driver refused"));
}

#[test]
fn verify_records_both_methods() {
    let bench = Bench::new();
    let summary = bench.find("--verify --repeats 1 -- workload context alloc:100");
    assert_eq!(
        (summary.text("method"), summary.mib("ballast_minimum"), summary.text("warnings")),
        ("intercept", 626, "")
    );
    let trials = bench.trials();
    let under_ballast = trials.iter().filter(|trial| trial.text("method") == "ballast");
    let rows: Vec<_> =
        under_ballast.map(|trial| [trial.text("cap_mib"), trial.text("outcome")]).collect();
    assert_eq!(rows, [["626", "pass"], ["624", "too_small"]]);
}

#[test]
fn it_measures_a_program_that_the_library_cannot_enter() {
    let command = "env -u LD_PRELOAD workload context alloc:100 watched";
    let summary =
        Bench::new().find(&format!("--method ballast --repeats 1 --step 128MiB -- {command}"));
    assert_eq!(
        (summary.mib("minimum"), summary.text("warnings"), summary.text("context_mib")),
        (640, "unobserved", "")
    );
}

#[test]
fn it_refuses_a_card_that_others_use() {
    for option in ["--method ballast", "--verify"] {
        let bench = Bench::new();
        let neighbour = bench.neighbour("context");
        bench.refuses(
            &format!("{option} -- workload context"),
            125,
            &format!("process {} holds 518 MiB", neighbour.0.id()),
        );
    }
}

#[test]
fn it_refuses_a_card_whose_user_nvml_does_not_list() {
    let bench = Bench::new();
    let _neighbour = bench.neighbour("context virtual:500 reset");
    bench.refuses("--method ballast -- workload context", 125, "500 MiB are in use");
}

#[test]
fn a_neighbour_that_arrives_voids_the_trial() {
    let bench = Bench::new();
    let mut command = bench.minvram_command(
        "run --method ballast --cap 2GiB -- workload context write-pid:pid sleep:600000",
    );
    let minvram = command.stderr(Stdio::piped()).spawn().unwrap();
    bench.pid_in("pid");
    let _neighbour = bench.neighbour("context");
    Finished::from(minvram.wait_with_output().unwrap()).expect(125, "to itself");
}

#[test]
fn managed_memory_never_meets_ballast() {
    for line in [
        "find --method ballast -- workload context managed:1000",
        "find --verify -- workload context managed:1000",
        "find --verify -- workload managed-variable:1000 context",
        "run --method ballast --cap 600MiB -- workload context ?managed:1000",
    ] {
        let bench = Bench::new();
        assert_eq!(bench.minvram(line).expect(125, "uses managed memory").stdout, "");
        assert!(!bench.driver_saw("oversubscribed"), "{line}");
    }
}

#[test]
fn a_cap_that_it_cannot_leave_free_is_an_error() {
    Bench::new()
        .minvram("run --method ballast --cap 8GiB -- workload context")
        .expect(2, "at most 7666 MiB");
}

#[test]
fn two_runs_cannot_ballast_one_card() {
    let bench = Bench::new();
    // Ballast holds nothing during a control, so the card looks idle.
    let mut first = bench.minvram_command(
        "find --method ballast --out first -- workload write-pid:pid sleep:600000",
    );
    let _first = crate::bench::Background(first.spawn().unwrap());
    bench.pid_in("pid");
    bench.refuses("--method ballast -- workload context", 125, "another minvram has ballast on it");
}

#[test]
fn its_own_ballast_is_no_neighbour_to_a_control_under_max() {
    let line =
        "--method ballast --max 1100MiB --repeats 1 -- workload context cached:300 cached:500";
    assert_eq!(Bench::new().find(line).mib("minimum"), 1026);
}
