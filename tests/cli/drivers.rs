//! Drivers and machines that differ from the usual one.

use crate::bench::{Bench, FAKES};

#[test]
fn a_driver_whose_newer_list_of_processes_has_another_layout() {
    let bench = Bench::new().with("FAKE_GPU_DRIVER_535", "1");
    let summary = bench.find("--repeats 1 -- workload context child:context,alloc:200");
    assert_eq!(summary.cells("minimum_mib warnings"), "1252 ");
}

#[test]
fn a_gpu_that_shares_the_hosts_memory_is_refused_before_any_trial() {
    let bench = Bench::new().with("FAKE_GPU_SHARES_MEMORY", "1");
    bench.refuses("-- workload write-pid:ran context", 125, "shares the host's memory");
    assert!(!bench.path("ran").exists());
}

#[test]
fn the_toolkits_stub_is_not_taken_for_the_driver() {
    let bench = Bench::new();
    bench.write("stubs/stub.c", "int cuInit(void) { return 34; }");
    bench
        .shell("cc -shared -Wl,-soname,libcuda.so.1 -o stubs/libcuda.so stubs/stub.c")
        .expect(0, "");
    let bench = bench.with("LD_LIBRARY_PATH", format!("stubs:{}", FAKES.display()));
    assert_eq!(bench.find("--repeats 1 -- workload context").mib("minimum"), 526);

    Bench::new().with("FAKE_GPU_INIT_ERROR", "34").refuses("-- workload", 125, "toolkit's stub");
}

#[test]
fn a_chosen_gpu_reaches_the_workload_as_nvmls_index() {
    let bench = Bench::new().with("FAKE_GPU_COUNT", "3").with("FAKE_GPU_FASTEST_LAST", "1");
    let script = "test $CUDA_VISIBLE_DEVICES = 2 && workload context";
    let summary = bench.find(&format!("--gpu 2 --repeats 1 -- sh -c '{script}'"));
    assert_eq!(summary.cells("gpu_index minimum_mib"), "2 526");
}

#[test]
fn a_fraction_does_not_hide_a_setting_that_the_program_makes_itself() {
    let line = "--method fraction --repeats 1 --step 256MiB -- sh -c 'FAKE_LIMIT_MIB=$((\
                ${CUPY_GPU_MEMORY_LIMIT:-9000000000} >> 20)) \
                PYTORCH_ALLOC_CONF=expandable_segments:True workload context limited:200'";
    Bench::new().refuses(line, 125, "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    let bench = Bench::new().with("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True");
    assert_eq!(bench.find(line).mib("minimum"), 726);
}

#[test]
fn a_pytorch_with_no_such_limit_is_named_at_its_first_failure() {
    let bench = Bench::new();
    bench.write(
        "old.sh",
        r#"test -z "$PYTORCH_CUDA_ALLOC_CONF" && exec workload context
           echo "RuntimeError: Unrecognized CachingAllocator option: per_process_memory_fraction"
           exit 1"#,
    );
    bench.refuses("--method fraction -- sh old.sh", 125, "needs PyTorch 2.10");
    assert_eq!(bench.trials().len(), 2);
}
