//! Each bad input names its cause, has its exit code, and never gives a minimum.

use crate::bench::Bench;
use std::fs;

#[test]
fn no_gpu() {
    let bench = Bench::new().with("CUDA_VISIBLE_DEVICES", "");
    bench.refuses("-- workload context", 125, "no GPU");
    assert!(!bench.path("out").exists());
}

#[test]
fn no_driver() {
    // With the fake off the library path, a real driver is hidden by having no device to show.
    let bench = Bench::new().with("LD_LIBRARY_PATH", "").with("CUDA_VISIBLE_DEVICES", "");
    let stderr = bench.refuses("-- workload context", 125, "could not measure").stderr;
    assert!(stderr.contains("libcuda.so.1 was not found") || stderr.contains("no GPU"), "{stderr}");
}

#[test]
fn no_such_gpu() {
    Bench::new().refuses(
        "--gpu 3 -- workload context",
        2,
        "--gpu 3 is none of the visible GPUs: 0 (Fake GPU",
    );
}

#[test]
fn a_command_that_cannot_start_leaves_the_folder_free() {
    let bench = Bench::new();
    fs::write(bench.path("infer.py"), "").unwrap();
    bench.refuses("-- no-such-program", 125, "\"no-such-program\": no such command");
    bench.refuses("-- 'python3 infer.py'", 125, "separate words");
    bench.refuses("-- infer.py", 125, "write ./infer.py");
    bench.refuses("-- ./infer.py", 125, "Permission denied");
    bench.refuses("-- ''", 2, "the command is empty");
    assert!(!bench.path("out").exists());
}

#[test]
fn a_broken_workload_is_run_once_and_its_output_shown() {
    let bench = Bench::new();
    bench
        .refuses("-- workload context 'say:KeyError: weights' exit:7", 125, "| KeyError: weights")
        .expect(125, "code 7");
    assert_eq!((bench.trials().len(), bench.summary().text("status")), (1, "workload_failed"));
}

#[test]
fn a_workload_that_breaks_during_the_search() {
    Bench::new().refuses(
        "--repeats 1 -- workload context 'in-turn:sync|exit:9'",
        125,
        "fails with no cap",
    );
}

#[test]
fn a_workload_too_large_for_the_card_or_for_max() {
    Bench::new().refuses(
        "--host-memory 0MiB -- workload context alloc:9000",
        125,
        "does not fit this card",
    );
    Bench::new().refuses(
        "--host-memory 0MiB --max 1GiB -- workload context alloc:1000",
        125,
        "does not fit under --max 1024MiB",
    );
}

#[test]
fn a_control_that_was_refused_and_left_the_gpu() {
    let steps = "workload when-short:cpu context alloc:9000 launch:0";
    Bench::new().refuses(&format!("--host-memory 0MiB -- {steps}"), 125, "does not fit this card");
    Bench::new().refuses(
        &format!("--host-memory 0MiB --max 1GiB -- {steps}"),
        125,
        "does not fit under --max",
    );
}

#[test]
fn no_use_of_the_gpu_names_both_causes() {
    let bench = Bench::new();
    bench
        .refuses("-- true", 125, "never used the GPU")
        .expect(125, "could not enter")
        .expect(125, "--method ballast");
    assert_eq!(bench.summary().text("status"), "no_gpu_use");
}

#[test]
fn one_process_that_escapes_the_library_voids_the_trial() {
    let bench = Bench::new();
    let script =
        "workload context alloc:10; env -u LD_PRELOAD workload context alloc:500 sleep:600000";
    bench
        .refuses(&format!("-- sh -c '{script}'"), 125, "(workload) holds GPU memory")
        .expect(125, "--method ballast");
    assert_eq!(bench.trials()[0].text("outcome"), "error");
}

#[test]
fn a_container_client_gets_the_command_to_run_instead() {
    for (command, advice) in [
        ("docker run --gpus all image", "docker run --gpus all -v"),
        ("sudo podman run image", "podman run --device"),
        ("kubectl exec pod -- python3 infer.py", "kubectl exec POD -- /tmp/minvram find"),
    ] {
        Bench::new()
            .refuses(&format!("-- {command}"), 2, "outside minvram's process tree")
            .expect(2, advice);
    }
}

#[test]
fn bad_options() {
    let bench = Bench::new();
    bench.minvram("run --cap 512 -- workload context").expect(2, "no unit: write 512MiB");
    bench.refuses("workload context", 2, "put -- before the command");
    bench.refuses("--step 0MiB -- workload context", 2, "at least 1MiB");
    bench.refuses("--repeats 0 -- workload context", 2, "--repeats");
    bench.refuses("--timeout 5 -- workload context", 2, "90s");
    bench.refuses("--method ballast --verify -- workload context", 2, "--verify");
}

#[test]
fn a_folder_that_holds_results_is_left_as_it_is() {
    for file in ["summary.csv", "trials.csv"] {
        let bench = Bench::new();
        fs::create_dir(bench.path("old")).unwrap();
        fs::write(bench.path("old").join(file), "precious").unwrap();
        bench.minvram("find --out old -- workload context").expect(2, "old already holds results");
        assert_eq!(fs::read_to_string(bench.path("old").join(file)).unwrap(), "precious");
        assert_eq!(fs::read_dir(bench.path("old")).unwrap().count(), 1);
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_any_trial() {
    let bench = Bench::new();
    fs::write(bench.path("file"), "").unwrap();
    for out in ["file", "file/inside", "/proc/results"] {
        bench
            .minvram(&format!("find --out {out} -- workload write-pid:ran"))
            .expect(2, &format!("cannot write results to {out}"));
    }
    assert!(!bench.path("ran").exists());
}
