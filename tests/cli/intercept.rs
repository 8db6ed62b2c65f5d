//! Every way to take memory is capped, and the answer is the one that a full card gives.

use crate::bench::{Bench, CONTEXT, FAKES};

/// Checks the minimum beside one context, under interception and under ballast.
#[track_caller]
fn needs(steps: &str, mib: u64) {
    let summary = Bench::new().find(&format!("--repeats 1 --verify -- workload {steps}"));
    assert_eq!(
        [summary.mib("minimum"), summary.mib("ballast_minimum")],
        [CONTEXT + mib; 2],
        "{steps}"
    );
    assert_eq!(summary.text("warnings"), "", "{steps}");
}

#[test]
fn a_context_alone() {
    needs("context", 0);
}

#[test]
fn a_spike_too_short_for_polling() {
    needs("context alloc:2048 free", 2048);
}

#[test]
fn blocks_cost_what_the_driver_rounds_them_to() {
    needs("context bytes:1048577 bytes:1048577 bytes:1048577", 6);
    needs("context bytes:1000 bytes:1000 bytes:1000", 2);
    needs("context pitch:100", 100);
}

#[test]
fn arrays() {
    needs("context array:100 array3d:60 free mipmap:80", 200);
}

#[test]
fn however_the_program_finds_the_driver() {
    for lookup in ["linked", "runtime"] {
        needs(&format!("lookup:{lookup} context alloc:100 async:10"), 132);
    }
}

#[test]
fn the_per_thread_stream_keeps_its_own_entry_point() {
    let bench = Bench::new();
    let summary =
        bench.find("--repeats 1 -- workload lookup:per-thread context async:300 free sync");
    assert_eq!(summary.mib("minimum"), CONTEXT + 320);
    assert!(bench.driver_saw("per-thread allocation"));
}

#[test]
fn pools_cost_what_they_reserve() {
    needs("context async:300 free async:300 free sync", 320);
    needs("context async:100 new-pool async:100", 256);
}

#[test]
fn an_idle_pool_gives_way_to_an_allocation_or_a_stack() {
    needs("context keep-pool async:512 free sync alloc:600", 600);
    needs("context keep-pool async:512 free sync launch:600", 600);
}

#[test]
fn no_allocation_waits_for_a_pending_free() {
    needs("context async:512 free alloc:600", 1112);
    needs("context async:512 free async:640", 1152);
    needs("context async:256 free async:256 free async:256 async:256 free free async:512", 1024);
}

#[test]
fn a_free_pending_on_another_stream_is_reused_when_the_cap_is_near() {
    needs("context stream:10 async:512 free stream:11 async:512", 512);
}

#[test]
fn a_managed_variable_is_charged_though_it_comes_before_the_context() {
    assert_eq!(
        Bench::new().find("--repeats 1 -- workload managed-variable:128 context").mib("minimum"),
        CONTEXT + 128
    );
}

#[test]
fn virtual_memory_lives_until_its_last_unmap() {
    needs("context virtual:200 map free alloc:100", 300);
    needs("context virtual:200 map free free alloc:100", 200);
    needs("context virtual-on-host:1000", 0);
}

#[test]
fn graphs_take_their_memory_at_launch() {
    needs("context capture node:300 graph trim-graphs alloc:100", 300);
}

#[test]
fn idle_graph_memory_gives_way_until_the_graph_runs_again() {
    needs("context capture node:300 graph alloc:400", 400);
    needs("context capture node:300 graph alloc:400 capture node:300 graph", 700);
}

#[test]
fn capping_never_breaks_a_capture() {
    let bench = Bench::new();
    let steps =
        "context keep-pool async:32 free sync capture node:2 async:1 ?async:4000 ?alloc:4000 graph";
    bench.minvram(&format!("run --cap 600MiB -- workload {steps}")).expect(0, "peak 560 MiB");
    let no_room_for_a_page =
        bench.minvram("run --cap 526MiB -- workload context capture bytes:9 graph say:captured");
    assert_eq!(no_room_for_a_page.expect(1, "to 528 MiB").stdout, "captured\n");
}

#[test]
fn a_kernels_stack_counts_even_if_the_process_skips_its_exit_handlers() {
    needs("context launch:1850 vanish", 1850);
    needs("context launch:400 unload alloc:100", 400);
}

#[test]
fn pinned_host_memory_costs_its_page_tables() {
    needs("context pinned:4096 free pinned:2048", 8);
}

#[test]
fn a_reset_gives_everything_back() {
    needs("context alloc:300 launch:100 reset context alloc:350", 400);
}

#[test]
fn each_context_is_charged_and_credited() {
    needs("context new-context free context alloc:500", CONTEXT);
}

#[test]
fn the_cap_covers_the_whole_tree() {
    needs("context alloc:100 child:context,alloc:200 child:context,alloc:50", CONTEXT + 300);
}

#[test]
fn threads_share_the_cap() {
    needs("context threads:alloc:10,async:8,alloc:10", 112);
}

#[test]
fn managed_memory_is_charged_in_full_until_it_is_freed() {
    for steps in [
        "managed:300 free managed:200",
        "managed:300 reset context managed:200",
        "managed:200 alloc:100",
    ] {
        assert_eq!(
            Bench::new().find(&format!("--repeats 1 -- workload context {steps}")).mib("minimum"),
            CONTEXT + 300
        );
    }
}

#[test]
fn the_program_sees_the_cap_as_its_card() {
    for lookup in ["dlsym", "linked", "runtime"] {
        let finished = Bench::new().minvram(&format!(
            "run --cap 1000MiB -- workload lookup:{lookup} context alloc:100 sizes"
        ));
        let expected =
            "cuda free 374 total 1000 device 1000\nnvml [1000, 374, 626] [1000, 0, 374, 626]\n";
        assert_eq!(finished.expect(0, "").stdout, expected, "{lookup}");
    }
}

#[test]
fn a_request_that_plainly_cannot_fit_never_reaches_the_driver() {
    let bench = Bench::new();
    let steps =
        "?alloc:9000 ?async:9000 ?virtual:9000 ?array:9000 ?mipmap:9000 ?pitch:18000 ?managed:9000";
    let finished = bench
        .minvram(&format!("run --cap 1GiB -- workload context {steps}"))
        .expect(0, "peak 526 MiB");
    assert_eq!(finished.stderr.matches("CUDA error 2\n").count(), 7);
    assert!(!bench.driver_saw("driver refused") && !bench.driver_saw("oversubscribed"));
}

#[test]
fn the_drivers_own_errors_come_through() {
    let finished = Bench::new()
        .minvram("run --cap 1GiB -- workload ?alloc:2 context ?null-output:2")
        .expect(0, "");
    assert!(
        finished.stderr.starts_with("?alloc:2: CUDA error 201\n?null-output:2: CUDA error 1\n")
    );
}

#[test]
fn a_library_that_the_user_preloads_still_wraps_the_capped_driver() {
    let bench = Bench::new();
    let mut command =
        bench.minvram_command("run --cap 600MiB -- workload lookup:linked context alloc:100");
    let output = command.env("LD_PRELOAD", FAKES.join("libwrapper.so")).output().unwrap();
    let finished = crate::bench::Finished::from(output).expect(1, "alloc:100: CUDA error 2");
    assert_eq!(finished.stdout, "wrapped 104857600\n");
}

#[test]
fn a_librarys_constructor_may_allocate_while_another_thread_does() {
    let line = "run --cap 1GiB --timeout 30s -- workload context sizes alloc-while-loading";
    Bench::new().minvram(line).expect(0, "peak 534 MiB");
}

#[test]
fn a_great_many_small_blocks_are_still_counted_page_by_page() {
    let many = "context bytes:524288 repeat:1001,bytes:512,free";
    needs(&format!("{many} repeat:12,bytes:524288 repeat:12,free"), 8);
    needs(&format!("{many} reset context alloc:4 bytes:512 bytes:512 vanish"), 6);
}

#[test]
fn a_pool_that_grows_back_is_counted_with_what_was_taken_meanwhile() {
    needs("context repeat:3,async:64,async:64,free,free,sync", 128);
    needs("context async:64 async:64 free free sync alloc:100 async:64 async:64 vanish", 228);
    needs("context async:64 async:64 free free sync launch:100 async:64 async:64 vanish", 228);
}
