//! Neighbours, containers, and machines that are locked down.

use crate::bench::{Bench, CONTEXT, FAKES};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

/// A stranger takes 6,676 MiB of the fake card.
const TAKE: &str = "touch card/stranger";
const FREE: &str = "rm -f card/stranger";

#[test]
fn a_neighbour_that_comes_and_goes_never_gives_a_wrong_number() {
    let mut answers = 0;
    for seed in 0..5 {
        let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(seed));
        let turns: String =
            (0..300).map(|_| if random.u8(0..8) == 0 { 'x' } else { '.' }).collect();
        bench.write(
            "run.sh",
            format!(
                "echo >> runs; if [ $(echo {turns} | cut -c $(wc -l < runs)) = x ]; then {TAKE}; \
                 else {FREE}; fi
             exec workload context need-free:1200 ?alloc:1500 alloc:500"
            ),
        );
        let finished = bench
            .minvram("find --out out --jobs 1 --repeats 1 --thorough --step 200MiB -- sh run.sh");
        let figures = ["minimum_mib", "safe_mib"].map(|name| bench.column(name).remove(0));
        match finished.code {
            Some(0) => assert_eq!(figures, ["1800", "2600"], "seed {seed}"),
            code => {
                assert_eq!((code, figures), (Some(125), [""; 2].map(String::from)), "seed {seed}")
            }
        }
        answers += u32::from(finished.code == Some(0));
    }
    assert!(answers >= 2);
}

#[test]
fn a_control_that_a_neighbour_squeezed_is_no_basis_unless_max_says_so() {
    let crowded = || {
        let bench = Bench::new();
        (bench.neighbour("context alloc:4000"), bench)
    };
    let command = "workload context ?alloc:4000 alloc:500";
    crowded().1.refuses(
        &format!("-- {command}"),
        125,
        "while other processes held part of the card",
    );
    let caching = "--repeats 1 --max 3GiB -- workload context cached:2000 cached:2000";
    assert_eq!(crowded().1.find(caching).mib("minimum"), CONTEXT + 2000);
}

#[test]
fn without_figures_for_processes_the_cards_usage_is_used() {
    for (variable, value) in [
        ("FAKE_GPU_PID_OFFSET", "5000000"),
        ("FAKE_GPU_NO_FIGURES", "1"),
        ("FAKE_GPU_NO_FIGURES", "2"),
    ] {
        let bench = Bench::new().with(variable, value);
        let _display = bench.neighbour("context");
        let summary =
            bench.find("--jobs 4 --repeats 1 -- workload context launch:50 cached:300 cached:500");
        // One page is charged on top of the card's own figure.
        assert_eq!(
            ["minimum", "context", "implicit"].map(|name| summary.mib(name)),
            [CONTEXT + 552, CONTEXT + 2, 50]
        );
        assert_eq!([summary.text("jobs"), summary.text("warnings")], ["1", "whole_card"]);
        bench.minvram("run --cap 1GiB -- workload context").expect(0, "the whole card's usage");
    }
}

#[test]
fn by_the_cards_usage_a_tree_is_added_up_and_a_change_by_others_is_noticed() {
    let hidden = || Bench::new().with("FAKE_GPU_PID_OFFSET", "5000000");
    let summary =
        hidden().find("--repeats 1 -- workload context alloc:100 child:context,alloc:200");
    assert_eq!((summary.mib("minimum"), summary.text("context_mib")), (2 * CONTEXT + 302, ""));
    hidden().refuses(
        &format!("-- sh -c \"workload context; {TAKE}\""),
        125,
        "something else has changed that",
    );
}

#[test]
fn a_script_that_forks_and_execs_works_beside_the_users_own_preload() {
    let bench = Bench::new().with("LD_PRELOAD", FAKES.join("libwrapper.so").to_str().unwrap());
    bench.write(
        "my app.sh",
        "#!/bin/sh\n(workload context alloc:50) & wait $! && exec workload context \
         threads:alloc:100",
    );
    fs::set_permissions(bench.path("my app.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(bench.find("--repeats 1 -- './my app.sh'").mib("minimum"), CONTEXT + 400);
}

/// Nothing is put in the temporary folder to be run, so `noexec` on it cannot matter.
#[test]
fn a_user_who_is_not_root_needs_no_temporary_folder_that_works() {
    const NOBODY: u32 = 65534;
    let bench = Bench::new();
    let bench = bench.with("TMPDIR", "/proc/none").with("LD_LIBRARY_PATH", ".");
    for name in ["libcuda.so.1", "libnvidia-ml.so.1", "workload"] {
        fs::copy(FAKES.join(name), bench.path(name)).unwrap();
    }
    // A fork in another test's thread could keep a file that this process wrote open, and so busy.
    bench
        .shell("cp \"$(command -v minvram)\" copy; cp workload app; chmod -R a+rwX .")
        .expect(0, "");
    let mut command = bench.command(
        "./copy",
        "find --out out --repeats 1 -- sh -c 'echo $LD_PRELOAD; ./app context alloc:100'",
    );
    if rustix::process::getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    crate::bench::Finished::from(command.output().unwrap()).expect(0, "");
    assert_eq!(bench.summary().mib("minimum"), CONTEXT + 100);
    assert!(
        fs::read_to_string(bench.path("out/logs/trial-001.log")).unwrap().starts_with("/proc/")
    );
}

#[test]
fn results_hold_known_settings_and_no_other_variable() {
    let bench = Bench::new().with("API_TOKEN", "s3cr3t").with("CUDA_MODULE_LOADING", "LAZY");
    assert_eq!(
        bench.find("--repeats 1 -- workload context").text("environment"),
        "CUDA_MODULE_LOADING=LAZY"
    );
    bench.shell("grep -r -e s3cr3t -e API_TOKEN out").expect(1, "");
}

#[test]
fn by_the_cards_usage_memory_that_is_not_the_librarys_to_see_gives_no_answer() {
    let scripts = [
        // A neighbour that is there at the start and at the end, but not in between.
        format!(
            "{TAKE}; workload context write-pid:made await:freed alloc:100 & until [ -e made ]; do \
             sleep 0.01; done; {FREE}; touch freed; wait; {TAKE}"
        ),
        "env -u LD_PRELOAD workload context alloc:3000 watched; workload context".into(),
    ];
    for script in scripts {
        let bench = Bench::new().with("FAKE_GPU_NO_FIGURES", "2");
        bench.shell(if script.starts_with(TAKE) { TAKE } else { FREE }).expect(0, "");
        bench.refuses(&format!("-- sh -c \"{script}\""), 125, "something else has changed that");
    }
}
