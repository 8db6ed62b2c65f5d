//! `minvram explain` on a run that dies of memory.

use crate::bench::{Bench, ROOT};
use crate::explain::{cells, rows};
use crate::python::with_python_programs;
use std::fs;

const SMALL_CARD: &str = "--max 1GiB --host-memory 0MiB";

#[test]
fn the_refused_request_is_named_with_who_held_the_rest_and_again_from_the_folder() {
    let bench = with_python_programs();
    let program = "import gpu\ngpu.tensors('keep:100')\ngpu.tensors('temporary:256')\n\
                   gpu.tensors('keep:200')\ngpu.tensors('keep:600')\n";
    bench.write("job.py", program);
    let line = format!("explain {SMALL_CARD} --out out -- python3 job.py");
    let screen = bench.minvram(&line).expect(125, "It needs at least 1024 MiB").stdout;
    assert!(
        screen.contains("out of memory with 826 MiB held, when it asked for 600 MiB more"),
        "{screen}"
    );
    assert!(screen.contains("The refused request was at job.py:5 in <module>"), "{screen}");
    assert!(bench.read("out/explain.html").contains("job.py:5"));
    assert_eq!(bench.column("minimum_mib"), [""]);

    assert_eq!(bench.minvram("explain out").expect(0, "").stdout, screen);
    let rows = rows(&bench, "out");
    assert_eq!(cells(&rows, "mib role line"), ["526 cuda", "200 other 4", "100 other 2"]);
    assert_eq!(
        cells(&rows[..1], "basis refused_mib refused_at"),
        ["refusal 600 job.py:5 in <module>"]
    );
}

#[test]
fn what_is_freed_after_the_refusal_still_counts_and_the_first_refusal_is_named_too() {
    let bench = with_python_programs();
    let program = "import gpu\ngpu.tensors('optional:900')\nblock = gpu.allocate(300)\n\
                   try: gpu.allocate(400)\nfinally: gpu.free(block)\n";
    bench.write("job.py", program);
    let line = format!("explain {SMALL_CARD} -- python3 job.py");
    let screen = bench.minvram(&line).expect(125, "at least").stdout.replace('\n', " ");
    assert!(screen.contains("with 826 MiB held, when it asked for 400 MiB more"), "{screen}");
    assert!(
        screen.contains("ran out of memory when it asked for 900 MiB more at job.py:2"),
        "{screen}"
    );
}

#[test]
fn the_gpu_that_refused_is_the_one_that_is_explained() {
    let bench = Bench::new().with("FAKE_GPU_COUNT", "2");
    let steps = "context alloc:400 context:1 alloc:100 alloc:700";
    bench.minvram(&format!("explain {SMALL_CARD} --out out -- workload {steps}")).expect(125, "");
    assert_eq!(cells(&rows(&bench, "out"), "gpu_index mib"), ["1 526", "1 100"]);
}

#[test]
fn a_run_that_exits_0_after_going_without_is_a_failure_in_its_folder_too() {
    let bench = with_python_programs();
    bench.write("job.py", "import gpu\ngpu.tensors('optional:900', 'generate:0')");
    bench.minvram(&format!("find {SMALL_CARD} --out out -- python3 job.py")).expect(125, "");
    assert_eq!(cells(&rows(&bench, "out"), "basis refused_mib"), ["refusal 900"]);
}

#[test]
fn the_recording_of_a_failure_is_never_taken_for_that_of_a_pass() {
    let bench = Bench::new();
    let failure = format!("{ROOT}/tests/fixtures/training/out_of_memory/logs/trial-001.failed.gz");
    bench.minvram(&format!("internal-replay '{failure}'")).expect(125, "ran out of memory");
    bench.minvram("explain --out out -- workload context alloc:2").expect(0, "");
    fs::copy(failure, bench.path("out/logs/trial-001.events.gz")).unwrap();
    bench.minvram("explain out").expect(2, "it is of a run that ran out of memory");
}

#[test]
fn a_real_failure_in_a_backward_pass_is_at_the_users_line() {
    let line = format!("explain --like 1GiB '{ROOT}/tests/fixtures/training/out_of_memory'");
    insta::assert_snapshot!(Bench::new().minvram(&line).expect(0, "").stdout);
}

#[test]
fn a_real_pass_with_host_memory_says_what_was_refused_first() {
    let line = format!("explain '{ROOT}/tests/fixtures/training/beyond_the_card'");
    let screen = Bench::new().minvram(&line).expect(0, "").stdout.replace('\n', " ");
    assert!(screen.contains("3260 MiB at the tightest moment"), "{screen}");
    assert!(screen.contains("when it asked for 132 MiB more at gan.py:8"), "{screen}");
}
