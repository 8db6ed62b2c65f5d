//! Trials that run at the same time.

use crate::bench::{Background, Bench, CONTEXT, Row, eventually, is_alive};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::process::Stdio;

fn logs(bench: &Bench) -> Vec<String> {
    let finished = bench.trials().into_iter().filter(|trial| trial.text("outcome") != "stopped");
    finished
        .map(|trial| fs::read_to_string(bench.path("out").join(trial.text("log"))).unwrap())
        .collect()
}

fn is_alone(trial: &Row) -> bool {
    trial.text("copies") == "1"
}

#[test]
fn copies_really_overlap_and_their_number_is_said_beforehand() {
    let bench = Bench::new();
    // After the first control, no copy goes on until four have started.
    bench.write(
        "meet.sh",
        "echo >> started; until [ $(wc -l < started) = 1 -o $(wc -l < started) -gt 4 ]; do sleep \
         0.01; done; exec \"$@\"",
    );
    let stderr = bench
        .minvram("find --out out --jobs 4 -- sh meet.sh workload context alloc:100")
        .expect(0, "")
        .stderr;
    assert!(
        stderr.lines().nth(1).unwrap().starts_with("running up to 4 copies at once"),
        "{stderr}"
    );
    assert_eq!(
        ["minimum_mib", "jobs", "warnings"].map(|column| bench.summary().text(column).to_owned()),
        ["626", "4", ""]
    );
    let numbers =
        bench.trials().iter().map(|trial| trial.number("trial") as usize).sorted().collect_vec();
    assert_eq!(numbers, (1..=numbers.len()).collect_vec());
}

#[test]
fn copies_never_take_more_than_the_card_has() {
    let bench = Bench::new();
    bench
        .minvram("find --out out --jobs 8 -- workload context alloc:2000 watched")
        .expect(0, "free GPU memory");
    assert_eq!(bench.summary().mib("minimum"), CONTEXT + 2000);
    assert!(bench.summary().number("jobs") == 3.0 && !bench.driver_saw("driver refused"));
}

#[test]
fn a_neighbour_keeps_half_of_what_is_free() {
    let bench = Bench::new();
    let _neighbour = bench.neighbour("context alloc:2000");
    assert_eq!(bench.find("--jobs 8 -- workload context alloc:700").text("jobs"), "2");
}

#[test]
fn max_holds_for_all_copies_together() {
    assert_eq!(
        Bench::new().find("--jobs 8 --max 1500MiB -- workload context alloc:100").text("jobs"),
        "2"
    );
}

#[test]
fn a_trial_that_the_driver_refused_is_run_again_and_not_counted() {
    let bench = Bench::new();
    // In the first trial under the peak, a stranger fills the card for a moment. That run then
    // does without its cache, and passes under a cap at which it would fail.
    bench.write(
        "crowd.sh",
        "if [ -e control ] && mkdir once; then touch card/stranger; fi; touch control
         workload context ?alloc:1500 alloc:500; code=$?; rm -f card/stranger; exit $code",
    );
    let summary = bench.find("--jobs 1 --repeats 1 -- sh crowd.sh");
    assert_eq!(bench.outcomes_at(2524)[..2], ["error", "too_small"]);
    assert_eq!(["minimum", "safe"].map(|name| summary.mib(name)), [1026, 2526]);
}

#[test]
fn a_card_that_stays_full_gives_no_answer() {
    let bench = Bench::new();
    bench.write("crowd.sh", "[ -e control ] && touch card/stranger; touch control; exec \"$@\"");
    bench.refuses(
        "--jobs 3 --repeats 1 -- sh crowd.sh workload context alloc:1500",
        125,
        "the driver itself refused",
    );
    assert_eq!(bench.summary().text("status"), "card_busy");
}

#[test]
fn a_trial_whose_answer_no_longer_matters_is_stopped() {
    let bench = Bench::new();
    // The run at the peak would never end. The pass one step lower makes it pointless.
    let script = "workload context ?alloc:800 2> {dir}/refused || exit
        if [ -e control -a ! -s {dir}/refused ]; then sleep 600; fi; touch control";
    let summary = bench
        .find(&format!("--jobs 2 --repeats 1 --allow-partial --timeout 30s -- sh -c '{script}'"));
    assert_eq!(
        (summary.mib("minimum"), bench.outcomes_at(1326)),
        (526, vec!["stopped".to_owned()])
    );
}

#[test]
fn each_trial_has_its_own_folder_and_port() {
    let bench = Bench::new();
    let script = "echo {dir} {port} $MINVRAM_DIR $MINVRAM_PORT $(stat -c %a {dir}) {{port}}; \
                  mkdir {dir}/mine && exec \"$@\"";
    let line = format!(
        "find --out out --jobs 3 -- sh -c '{script}' sh workload listen:{{port}} context watched"
    );
    let answer = bench.minvram(&line).expect(0, "up to 3 copies").stdout;
    assert!(
        answer.contains("$(stat -c %a {dir}) {{port}};") && answer.contains("listen:{port}"),
        "{answer}"
    );
    assert_eq!(bench.summary().text("warnings"), "");
    let logs = logs(&bench);
    for log in &logs {
        let words = log.split_whitespace().collect_vec();
        assert_eq!([words[2], words[3], words[4], words[5]], [words[0], words[1], "700", "{port}"]);
        assert!(!fs::exists(words[0]).unwrap(), "{log}");
    }
    assert!(logs.iter().map(|log| log.split(' ').next()).all_unique());
}

#[test]
fn a_scenario_fills_them_too_unless_a_parameter_has_the_name() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        "jobs = 2\nsearch = 'blind'\nthorough = false\n[[workload]]\nparams = { dir = '{port}' \
         }\nenv = { AT = ':{port}' }
         command = ['sh', '-c', 'echo $AT $MINVRAM_PORT $1; workload context', 'sh', '{dir}']",
    );
    bench.find("--repeats 1 --step 256MiB s.toml");
    let log = logs(&bench).remove(0);
    let words = log.split_whitespace().collect_vec();
    assert_eq!([words[0], words[2]], [&format!(":{}", words[1]), "{port}"]);
}

#[test]
fn a_server_on_a_port_of_its_own_choice_runs_alone() {
    let is_free = |&port: &u16| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
    let port = (20_000..30_000).find(is_free).unwrap();
    let line = format!("find --out out --jobs 4 --repeats 1 -- workload listen:{port} context");
    // Ports are only sampled, and less often on a busy host. So each try stays for longer.
    let mut looks = 0;
    eventually(|| {
        looks += 3;
        let bench = Bench::new();
        let stderr = bench.minvram(&format!("{line} repeat:{looks},watched")).stderr;
        let was_seen = stderr.contains(&format!("one copy at a time, limited by its port {port}"));
        assert!(!was_seen || bench.trials().iter().all(is_alone));
        was_seen
    });
}

#[test]
fn copies_that_collide_are_noticed_and_the_search_goes_on_alone() {
    for loser in ["exit 1", "exit 0", "workload context ?alloc:9000 alloc:2 exit:1; exit"] {
        let bench = Bench::new();
        // All three copies of the first round lose. With a winner, what is noticed would depend on
        // who won.
        bench.write(
            "lock.sh",
            format!(
                "echo >> runs; case $(wc -l < runs) in 2|3|4)
                 until [ $(wc -l < runs) -ge 4 ]; do sleep 0.01; done; {loser};; esac; \"$@\""
            ),
        );
        let summary = bench.find("--jobs 3 --repeats 2 -- sh lock.sh workload context alloc:100");
        assert_eq!(["minimum", "safe"].map(|name| summary.mib(name)), [626, 626], "{loser}");
        assert_eq!(summary.text("warnings"), "collided", "{loser}");
    }
}

#[test]
fn a_program_that_reads_the_free_size_has_its_controls_and_ends_run_alone() {
    let bench = Bench::new();
    assert_eq!(bench.find("--jobs 4 -- workload context need-free:1 alloc:100").text("jobs"), "4");
    let alone = bench
        .trials()
        .into_iter()
        .filter(is_alone)
        .map(|trial| trial.text("cap_mib").to_owned())
        .counts();
    assert_eq!([alone[""], alone["624"], alone["626"]], [3, 1, 1]);
}

#[test]
fn a_signal_ends_every_copy() {
    for signal in [Signal::INT, Signal::KILL] {
        let bench = Bench::new();
        bench.write(
            "wait.sh",
            "workload context; if [ -e control ]; then echo $$ >> pids; exec sleep 600; fi; touch \
             control",
        );
        let mut command = bench.minvram_command("find --out out --jobs 3 -- sh wait.sh");
        let mut minvram = Background(command.stderr(Stdio::null()).spawn().unwrap());
        let pids = || fs::read_to_string(bench.path("pids")).unwrap_or_default();
        eventually(|| pids().lines().count() == 3);
        kill_process(Pid::from_child(&minvram.0), signal).unwrap();
        minvram.0.wait().unwrap();
        eventually(|| !pids().lines().any(|pid| is_alive(pid.parse().unwrap())));
        assert_eq!(bench.trials().len(), if signal == Signal::INT { 4 } else { 1 });
    }
}

#[test]
fn a_bad_number_of_jobs_is_refused() {
    for jobs in ["0", "65", "many"] {
        Bench::new().refuses(
            &format!("--jobs {jobs} -- workload context"),
            2,
            "auto, or a whole number from 1 to 64",
        );
    }
}

#[test]
fn failures_with_no_refusal_under_the_minimum_are_not_tried_over_and_over() {
    let summary = Bench::new().find(
        "--jobs 4 --thorough --step 16MiB -- workload context need-free:400 cached:500 cached:500",
    );
    assert!(summary.mib("minimum") == 1040 && summary.number("trials") < 100.0);
}
