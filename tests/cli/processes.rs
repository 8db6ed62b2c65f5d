//! Trials are stopped whole, and leave nothing behind.

use crate::bench::{Background, Bench, eventually, is_alive};
use rustix::process::{Pid, Signal, getpgid, kill_process};
use std::process::Stdio;

#[test]
fn a_detached_child_that_ignores_sigterm_is_ended_and_nothing_else() {
    let bench = Bench::new();
    let mut neighbour = bench.neighbour("context");
    let script = "trap '' TERM; setsid workload context write-pid:pid sleep:600000 & until [ -e \
                  pid ]; do sleep 0.01; done";
    bench.minvram(&format!("run --cap 1GiB -- sh -c \"{script}\"")).expect(0, "peak 526 MiB");
    assert!(!is_alive(bench.pid_in("pid")) && neighbour.0.try_wait().unwrap().is_none());
}

#[test]
fn a_workload_that_waits_for_the_terminal_is_an_error_and_no_hang() {
    Bench::new().refuses("-- sh -c 'kill -TTIN $$'", 125, "wants the terminal");
}

#[test]
fn the_next_trial_waits_until_the_memory_is_back() {
    // Two copies do not fit the card, so a trial that started early would be refused.
    let bench = Bench::new().with("FAKE_GPU_LINGER_LOOKS", "30");
    assert_eq!(
        bench.find("--repeats 2 --step 2GiB -- workload context alloc:5000").mib("minimum"),
        6144
    );
    assert!(!bench.driver_saw("driver refused"));
}

#[test]
fn a_hang_is_stopped_and_recorded_as_a_timeout() {
    let bench = Bench::new();
    bench.refuses("--timeout 300ms -- workload context sleep:600000", 125, "timed out");
    assert_eq!(bench.trials()[0].text("outcome"), "timeout");
}

#[test]
fn a_signal_stops_the_workload_and_keeps_the_finished_trials() {
    for (signal, code) in
        [(Signal::INT, Some(130)), (Signal::TERM, Some(143)), (Signal::KILL, None)]
    {
        let bench = Bench::new();
        let mut command = bench.minvram_command(
            "find --out out --jobs 1 -- workload context 'in-turn:exit:0|write-pid:pid' \
             sleep:600000",
        );
        let mut minvram = Background(command.stderr(Stdio::null()).spawn().unwrap());
        let workload = bench.pid_in("pid");
        let leader = Pid::from_raw(workload as i32);
        assert_eq!(getpgid(leader).ok(), leader, "the workload leads its own process group");

        kill_process(Pid::from_child(&minvram.0), signal).unwrap();
        assert_eq!(minvram.0.wait().unwrap().code(), code);
        eventually(|| !is_alive(workload));
        let outcomes: Vec<_> =
            bench.trials().iter().map(|trial| trial.text("outcome").to_owned()).collect();
        assert_eq!(outcomes, if code.is_some() { &["pass", "stopped"][..] } else { &["pass"] });
        assert!(!bench.path("out/summary.csv").exists());
    }
}

#[test]
fn a_closed_output_pipe_is_no_crash() {
    let bench = Bench::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = bench.minvram_command("find --out out --repeats 1 -- workload context");
    assert!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
}

#[test]
fn a_keeper_that_is_killed_takes_its_workload_along_and_is_named() {
    let bench = Bench::new();
    let script = "setsid workload context write-pid:pid sleep:600000 & \
                  until [ -e pid ]; do sleep 0.01; done; kill -9 $PPID; sleep 600";
    bench.refuses(&format!("-- sh -c '{script}'"), 125, "killed the keeper");
    eventually(|| !is_alive(bench.pid_in("pid")));
}

#[test]
fn no_scratch_folder_outlives_a_sigkill_even_between_two_keepers() {
    let bench = Bench::new();
    // The first copy's script has ended, and its workload has not begun, when the second's runs.
    let script = "mkdir first || workload write-pid:pid sleep:600000";
    let line = format!("run --cap 2GiB --copies 2 --prepare '{script}' -- workload context");
    let mut minvram = Background(bench.minvram_command(&line).spawn().unwrap());
    bench.pid_in("pid");
    let left = || bench.shell("ls -d minvram-*").stdout.lines().count();
    assert_eq!(left(), 3);
    minvram.0.kill().unwrap();
    eventually(|| left() == 0);
}

#[test]
fn finds_that_start_together_do_not_remove_each_others_folder() {
    let round = "for i in 1 2 3 4 5 6; do minvram find -- no-such-command 2>&1 & done; wait";
    let output = Bench::new().shell(&format!("for r in $(seq 10); do {round}; done")).stdout;
    assert_eq!(output.matches("cannot start").count(), 60, "{output}");
}

#[test]
fn a_limit_on_the_size_of_files_is_an_error_that_leaves_no_cut_file() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context");
    let finished = bench.shell("ulimit -f 2; minvram report out --html page.html");
    finished.expect(125, "cannot write page.html: File too large");
    assert!(!bench.path("page.html").exists());
    bench.shell("ulimit -f 2; minvram find -- workload context").expect(125, "File too large");
    // The workload's own limit is its own affair.
    let line =
        "run --cap 1GiB -- sh -c 'ulimit -f 2; workload context && head -c 9999 /dev/zero >f'";
    bench.minvram(line).expect(1, "exited with code 153");
}
