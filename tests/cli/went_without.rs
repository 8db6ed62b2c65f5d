//! Programs that are refused memory, and go on without it.

use crate::bench::{Bench, CONTEXT};
use crate::loader::built;
use crate::python::with_python_programs;

const ONCE: &str = "--jobs 1 --repeats 1";
/// Skips one batch of 2001 if there is no room for it.
const SKIPS: &str = "workload context repeat:1000,upload:1,launch,download:1 upload:1 \
                     'or:alloc:3000+launch+download:1+free|say:skipped' \
                     repeat:1000,upload:1,launch,download:1";

/// What one run of `command` under 1 GiB went without, in words.
fn lost_by(bench: &Bench, command: &str) -> Option<String> {
    let told = bench.minvram(&format!("run --cap 1GiB {command}")).expect(0, "").stderr;
    Some(told.split_once("went without ")?.1.split_once(". To find out")?.0.into())
}

#[test]
fn one_lost_batch_of_many_is_no_pass_and_is_named() {
    for flags in ["--repeats 2", ONCE, "--method ballast --repeats 1"] {
        let bench = Bench::new();
        let found = bench.minvram(&format!("find --out out {flags} -- {SKIPS}"));
        let found = found.expect(0, "degraded (went without 3000 MiB at workload, and downloaded");
        let summary = bench.summary();
        assert!(summary.mib("minimum").abs_diff(CONTEXT + 3000) <= 2, "{}", found.stdout);
        let under =
            bench.trials().into_iter().rfind(|it| it.text("outcome") == "degraded").unwrap();
        assert_eq!(under.cells("lost_mib lost_at exit_code"), "3000 workload 0");
        let said =
            format!("It still exits 0 at {} MiB, but it went without", summary.mib("partial"));
        assert!(found.stdout.contains(&said) && found.stdout.contains("--allow-partial"));
    }
    assert_eq!(
        Bench::new().find(&format!("{ONCE} --allow-partial -- {SKIPS}")).mib("minimum"),
        CONTEXT
    );
}

#[test]
fn streaming_starting_again_and_a_smaller_model_are_other_jobs() {
    for otherwise in ["upload:900", "upload:100", "repeat:1,alloc:50,upload:50"] {
        let steps = format!("alloc:100 upload:100 'or:alloc:500|{otherwise}' launch");
        let summary = Bench::new().find(&format!("--repeats 1 -- workload context {steps}"));
        assert_eq!(summary.cells("minimum_mib warnings"), "1126 ", "{otherwise}");
    }
}

#[test]
fn a_control_that_went_without_is_no_control() {
    let job = "--host-memory 0MiB -- workload context launch ?alloc:9000 launch";
    Bench::new().refuses(job, 125, "went without 9000 MiB");
    Bench::new().minvram(&format!("explain {job}")).expect(125, "went without 9000 MiB");
    Bench::new().check(&format!("--budget 1GiB {job}"), 1);
    assert_eq!(Bench::new().find(&format!("{ONCE} --allow-partial {job}")).mib("minimum"), CONTEXT);
    Bench::new().minvram(&format!("explain --allow-partial {job}")).expect(0, "");
}

#[test]
fn a_new_part_that_is_skipped_fails_a_baseline_whose_traffic_it_keeps() {
    let (bench, gate) = (Bench::new(), "--name job --baseline b.toml --repeats 1");
    let job = |more| format!("-- workload context cached:100 launch {more} repeat:19,launch");
    bench.check(&format!("{gate} --update {}", job("")), 0);
    assert_eq!(bench.check(&format!("{gate} {}", job("")), 0)["trials"], 1);
    let over = bench.check(&format!("{gate} {}", job("'or:alloc:4000+launch|say:skipped'")), 1);
    assert_eq!(over["minimum_mib"], CONTEXT + 4100);
    for harmless in ["?alloc:4000", "cached:100"] {
        bench.check(&format!("{gate} {}", job(harmless)), 0);
    }
}

#[test]
fn a_budget_is_green_only_beside_a_control() {
    // It goes by the card's total, and the part that it does run sets its peak.
    let bench = Bench::new();
    bench.write(
        "w.sh",
        "workload context sizes | grep -q 'total [6-9][0-9][0-9][0-9]' && more='alloc:50 launch download:1'\n\
         workload context alloc:100 launch free $more",
    );
    assert_eq!(bench.check("--budget 1GiB --repeats 1 -- sh w.sh", 1)["minimum_mib"], 6000);

    // A neighbour makes the control drop its cache, which changes nothing of its job.
    let _neighbour = bench.neighbour("context alloc:6000");
    bench.check("--budget 1GiB -- workload context repeat:4,cached:400 launch", 0);
    let greedy = "workload context if-free:1000,alloc:3000 launch";
    bench.check(&format!("--host-memory 0MiB --budget 1GiB -- {greedy}"), 125);
}

#[test]
fn a_refusal_is_made_good_only_by_a_prompt_retry_of_its_size() {
    let lost = |steps: &str| lost_by(&Bench::new(), &format!("-- workload context {steps}"));
    assert_eq!(lost("cached:300 cached:300"), None);
    assert_eq!(lost("alloc:300 ?alloc:300 ?alloc:300 free alloc:300"), None);
    assert_eq!(lost("async:300 ?async:300 free sync async:300"), None);
    // More than the list has room for.
    assert_eq!(lost("repeat:33000,cached:300"), None);
    let once = Some("300 MiB at workload".into());
    for between in ["launch", "upload:1", "download:1", "alloc:2 free"] {
        let steps = format!("alloc:300 ?alloc:300 free {between} alloc:300");
        assert_eq!(lost(&steps), once, "{between}");
    }
    assert_eq!(lost("alloc:300 ?async:300 alloc:100"), once);
    assert_eq!(lost("alloc:300 ?virtual:300 vanish"), once);
    assert_eq!(
        lost("threads:context,?alloc:600").unwrap(),
        "600 MiB at workload and 3 later requests"
    );
}

#[test]
fn a_skipped_batch_is_not_made_good_by_the_next_of_its_size() {
    let bench = with_python_programs();
    bench.write("skips.py", include_str!("../programs/skips.py"));
    assert_eq!(
        bench.find(&format!("{ONCE} -- python3 -S skips.py")).mib("minimum"),
        CONTEXT + 1500
    );
}

#[test]
fn a_baseline_does_not_vouch_for_one_step_less_with_less_memory() {
    let (bench, gate) = (Bench::new(), "--name job --baseline b.toml --repeats 1");
    let job = |mib| {
        format!(
            "-- workload context repeat:2000,launch,download:1 \
             if-free:{mib},alloc:{mib},launch,download:1"
        )
    };
    bench.check(&format!("{gate} --update {}", job(1000)), 0);
    assert_eq!(bench.check(&format!("{gate} {}", job(3000)), 1)["minimum_mib"], CONTEXT + 3000);
}

#[test]
fn pytorchs_giving_up_names_the_line_under_any_method() {
    let bench = with_python_programs();
    bench.write("job.py", "import gpu\ndef stage():\n    gpu.tensors('optional:2000')\nstage()\n");
    for method in ["intercept", "fraction", "ballast"] {
        let lost = lost_by(&bench, &format!("--method {method} -- python3 job.py"));
        assert_eq!(lost.unwrap(), "2000 MiB at job.py:3 in stage", "{method}");
    }
}

#[test]
fn a_timed_run_that_is_slower_with_no_workspace_has_done_no_other_job() {
    let bench = built("tensors");
    bench.write(
        "w.sh",
        "./program plan:2000 | grep -q 'of 0 events' && steps=10 || steps=20\n\
         workload context repeat:$steps,launch,download:1",
    );
    assert_eq!(bench.find(&format!("{ONCE} -- sh w.sh")).mib("minimum"), CONTEXT);
    assert!(bench.trials().iter().all(|trial| trial.text("outcome") != "degraded"));
}

#[test]
fn a_workspace_that_a_convolution_can_spare_is_no_loss() {
    let bench = built("tensors");
    assert_eq!(lost_by(&bench, "-- ./program temporary:300 temporary:400 plan:2000"), None);
    assert!(lost_by(&bench, "-- ./program plan:2000 optional:900").unwrap().starts_with("900 MiB"));
}
