//! Workloads that never exit.

use crate::bench::{Bench, CONTEXT, Row, is_alive, with_time_enough};
use std::fs;
use std::net::{TcpListener, TcpStream};

const READY: &str = "--ready-url http://127.0.0.1:{port}/";
const SERVER: &str = "workload context alloc:512 serve:{port}";
/// It leaves no job queued, so nothing is to be waited for after it.
const LOAD: &str = "--settle 0s --load 'workload get:{port}/alloc:1024,free'";

#[test]
fn a_server_is_judged_by_its_client_and_gets_both_figures() {
    for jobs in [1, 3] {
        let bench = Bench::new().with("http_proxy", "http://127.0.0.1:1");
        let answer = bench
            .minvram(&format!(
                "find --out out --repeats 1 --jobs {jobs} {READY} {LOAD} -- {SERVER}"
            ))
            .expect(0, "")
            .stdout;
        let summary = bench.summary();
        let figures =
            ["minimum", "startup", "held_at_exit"].map(|name| summary.mib(name) - CONTEXT);
        assert_eq!((figures, summary.text("warnings")), ([1536, 512, 512], ""));
        // A cap that is enough only to start is no pass.
        let at_startup =
            bench.trials().into_iter().find(|trial| trial.text("cap_mib") == "2060").unwrap();
        assert!(at_startup.text("outcome") == "too_small" && at_startup.number("ready_s") > 0.0);
        let rerun = answer.lines().find_map(|line| line.strip_prefix("Try it:  ")).unwrap();
        bench.shell(rerun).expect(0, "peak 2062 MiB");
        bench.shell(&rerun.replace("2262MiB", "2GiB")).expect(1, "its load exited with code 1");
    }
}

#[test]
fn with_no_load_getting_ready_is_the_job_and_the_server_is_stopped() {
    let bench = Bench::new();
    let summary = bench.find(&format!(
        "--repeats 1 --jobs 1 {READY} -- sh -c 'workload write-pid:pid context serve:{{port}} &'"
    ));
    assert_eq!([summary.mib("minimum"), summary.mib("startup")], [CONTEXT, CONTEXT]);
    assert!(!is_alive(bench.pid_in("pid")));
}

#[test]
fn a_client_that_ignores_errors_does_not_hide_them() {
    let load = "--settle 0s --load 'workload ?get:{port}/alloc:1024'";
    let line = format!("--repeats 1 {READY} {load} -- {SERVER}");
    assert_eq!(Bench::new().find(&line).mib("minimum"), CONTEXT + 1536);
    let partial = Bench::new().minvram(&format!("find --allow-partial {line}")).expect(0, "");
    assert!(partial.stdout.replace('\n', " ").contains("did nothing more for its load"));
}

#[test]
fn a_server_that_is_never_ready_or_dies_gives_no_answer() {
    let cases = [
        (format!("{READY} -- workload context"), "exited with code 0 before --ready-url answered"),
        (
            format!("{READY} --load 'workload ?get:{{port}}/exit:3 sleep:600000' -- {SERVER}"),
            "exited with code 3 under its load",
        ),
        (format!("{READY} --load 'sleep 600 &' -- {SERVER}"), "the load left a process running"),
        (
            format!(
                "{READY} --load 'workload ?get:{{port}}/exit:3' -- sh -c 'while kill -0 $$; do \
                 sleep 0.01; done && {SERVER} &'"
            ),
            "a daemon, which ended under its load",
        ),
        (format!("{READY} --load no-such-client -- {SERVER}"), "its load exited with code 127"),
    ];
    for (line, cause) in cases {
        Bench::new().refuses(&line, 125, cause);
    }
}

#[test]
fn a_server_that_answers_with_an_error_is_not_ready() {
    with_time_enough(|limit| {
        let bench = Bench::new();
        let line = format!("--timeout {limit} {READY}write-pid:asked,null-output:1 -- {SERVER}");
        bench.refuses(&line, 125, "gave no 2xx answer at --ready-url");
        bench.path("asked").exists().then_some(())
    });
}

#[test]
fn a_fixed_url_runs_alone_and_must_not_answer_beforehand() {
    let port =
        (30_000..32_000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap();
    let line = format!(
        "--jobs 4 --repeats 1 --ready-url http://127.0.0.1:{port}/ -- workload write-pid:ran \
         context serve:{port}"
    );
    assert_eq!(Bench::new().find(&line).text("jobs"), "1");

    let bench = Bench::new();
    let _other = bench.neighbour(&format!("write-pid:neighbour serve:{port}"));
    crate::bench::eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    bench.refuses(&line, 125, "before the workload has started");
    assert!(!fs::exists(bench.path("ran")).unwrap());
}

#[test]
fn a_scenario_fills_the_load_with_its_parameters() {
    let bench = Bench::new();
    let scenario = |size: &str| {
        format!(
            "[[workload]]\ncommand = ['workload', 'context', 'serve:{{port}}']\nready_url = 'http://127.0.0.1:{{port}}/'
             load = 'workload get:{{port}}/alloc:{{size}}'\nparams = {{ size = {size} }}"
        )
    };
    bench.write("s.toml", scenario("[100, 200]"));
    bench.find("--repeats 1 --settle 0s s.toml");
    assert_eq!(bench.column("minimum_mib"), ["626", "726"]);
    bench.write("s.toml", scenario("'1; touch owned'"));
    bench.minvram("find s.toml").expect(2, "a shell would read");
}

#[test]
fn bad_server_options_are_refused() {
    let cases = [
        ("--load true -- workload", "needs --ready-url"),
        ("--ready-url localhost:80 -- workload", "write it like"),
        ("--ready-url http://127.0.0.1:1/ --model resnet18", "takes no --ready-url"),
    ];
    for (line, cause) in cases {
        Bench::new().refuses(line, 2, cause);
    }
}

#[test]
fn a_start_with_a_rejected_line_is_no_start() {
    let server = "workload context ?alloc:2000 alloc:10 launch:0 serve:{port}";
    let summary =
        Bench::new().find(&format!("--repeats 1 --reject 'CUDA error' {READY} {LOAD} -- {server}"));
    assert_eq!(summary.mib("startup"), CONTEXT + 2010);
}

#[test]
fn a_job_that_is_queued_behind_a_200_counts() {
    // The server exits after its job, which ends the wait.
    let load = "--settle 10m --load 'workload get:{port}/later:context+alloc:1024+launch'";
    let bench = Bench::new();
    let summary = bench.find(&format!("--repeats 1 {READY} {load} -- {SERVER}"));
    assert_eq!([summary.mib("minimum"), summary.mib("startup")], [CONTEXT + 1536, CONTEXT + 512]);
    let lost = |trial: &Row| {
        trial.text("reason") == "left the GPU before its work was done" && trial.mib("lost") == 1024
    };
    assert!(bench.trials().iter().any(lost));
    bench.check(&format!("--budget 1500MiB --repeats 1 {READY} {load} -- {SERVER}"), 1);
}

#[test]
fn a_load_that_causes_no_gpu_work_gives_no_answer() {
    let line = format!("{READY} --settle 50ms --load 'workload get:{{port}}/' -- {SERVER}");
    Bench::new().refuses(&line, 125, "the load caused no GPU work");
    Bench::new().minvram(&format!("check --budget 2GiB {line}")).expect(125, "no GPU work");
}

#[test]
fn a_server_that_never_goes_quiet_gives_no_answer() {
    let load = "--settle 10m --load 'workload get:{port}/later:context+launch-for-ever'";
    with_time_enough(|limit| {
        let line = format!("--timeout {limit} {READY} {load} -- {SERVER}");
        let told = Bench::new().refuses(&line, 125, "--timeout").stderr;
        told.contains("--settle").then_some(())
    });
}
