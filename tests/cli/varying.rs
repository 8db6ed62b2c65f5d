//! Programs whose need varies from run to run, through each command and into the stored files.

use crate::bench::{Bench, CONTEXT};
use crate::loader::built;

/// A workload whose runs take these sizes in turn, again and again.
fn in_turn(sizes: [u64; 4]) -> String {
    let choices = sizes.map(|mib| format!("alloc:{mib}|")).concat().repeat(40);
    format!("-- workload context 'in-turn:{choices}alloc:1' launch")
}

#[test]
fn the_samples_are_printed_stored_drawn_and_planned_from() {
    let bench = Bench::new();
    let line = format!("find --out out {}", in_turn([100, 300, 200, 700]));
    let answer = bench.minvram(&line).expect(0, "").stdout.replace('\n', " ");
    let summary = bench.summary();
    let needs: Vec<u64> = summary.text("needs_mib").split(';').flat_map(str::parse).collect();
    assert!(needs.len() >= 19 && summary.number("trials") <= 30.0, "{answer}");
    assert_eq!([needs[0], summary.mib("minimum")], [CONTEXT + 100, CONTEXT + 700]);
    assert_eq!(summary.cells("need_source unsteady_mib warnings"), "peak 600 unsteady");
    let beyond_the_highest = (summary.mib("safe") - summary.mib("minimum")) as f64;
    assert!((1.0..2.0).contains(&(beyond_the_highest / summary.number("need_stddev_mib"))));
    assert_eq!(bench.outcomes_at(summary.mib("recommended")), ["pass"; 2]);
    assert!(answer.contains("99 runs in 100") && answer.contains("largest real input"), "{answer}");

    bench.minvram("report out --html page.html").expect(0, "");
    assert!(bench.read("page.html").contains(&format!("{} runs needed 626 to 1226", needs.len())));
    let planned = bench.minvram("plan out --gpus t4").expect(0, "").stdout;
    assert!(planned.contains(&summary.mib("recommended").to_string()), "{planned}");
}

#[test]
fn each_sample_of_a_pytorch_program_is_its_own_minimum_and_not_its_peak() {
    let bench = built("tensors");
    let script =
        "echo >> runs; exec ./program temporary:400 keep:$((500 + $(wc -l < runs) % 4 * 100))";
    let summary = bench.find(&format!("--jobs 1 -- sh -c '{script}'"));
    assert_eq!(summary.text("need_source"), "replay");
    assert_eq!([summary.mib("minimum"), summary.mib("peak")], [CONTEXT + 800, CONTEXT + 1200]);
}

#[test]
fn a_baseline_keeps_the_samples_and_a_check_sees_them_shift() {
    let bench = Bench::new();
    let check = |flags: &str, sizes, code| {
        bench.check(&format!("--name job --baseline b.toml {flags} {}", in_turn(sizes)), code)
    };
    check("--update", [100, 300, 200, 400], 0);
    assert!(bench.read("b.toml").contains("needs = [626, 626, "), "{}", bench.read("b.toml"));
    assert_eq!(check("", [100, 300, 200, 400], 0)["verdict"], "fits");
    let shifted = check("", [400, 500, 450, 480], 1);
    assert!(
        shifted["message"].as_str().unwrap().contains("Their mean has changed by +"),
        "{shifted}"
    );
    assert_eq!(check("--metric peak", [100, 300, 200, 400], 0)["verdict"], "fits");
    assert_eq!(check("--metric peak", [400, 500, 450, 480], 1)["verdict"], "over");
}

#[test]
fn a_later_run_that_outgrows_the_card_gets_host_memory_and_is_not_forgotten_by_a_resume() {
    let bench = Bench::new();
    bench.write(
        "job.sh",
        "echo >> runs
         case $(wc -l < runs) in
           2) exec workload context alloc:8000 launch;;
           6) kill $(cut -d' ' -f4 /proc/$PPID/stat); exit 0;;
         esac
         exec workload context alloc:7000 launch",
    );
    let line = "find --out out --resume --jobs 1 -- sh job.sh";
    bench.minvram(line).expect(143, "host memory behind the rest");
    bench.minvram(line).expect(0, "");
    let summary = bench.summary();
    assert!((8192..=CONTEXT + 8000).contains(&summary.mib("minimum")));
    assert_eq!(bench.outcomes_at(summary.mib("recommended")), ["pass"; 2]);
}

#[test]
fn a_workload_that_breaks_later_is_said_to_have_passed_before() {
    let job = "workload context alloc:100 launch 'in-turn:launch|launch|exit:1'";
    Bench::new()
        .minvram(&format!("find --out out --jobs 1 -- {job}"))
        .expect(125, "after 2 runs that passed");
}

#[test]
fn trials_that_were_stopped_count_towards_the_thirty_after_a_resume_too() {
    let bench = Bench::new();
    bench.write(
        "job.sh",
        "echo >> runs; runs=$(wc -l < runs)
         case $runs in 1[0-3]) kill $(cut -d' ' -f4 /proc/$PPID/stat); exit 0;; esac
         exec workload context alloc:$((100 + runs % 4 * 100)) launch",
    );
    let line = "find --out out --resume --jobs 1 -- sh job.sh";
    for code in [143, 143, 143, 143, 0] {
        bench.minvram(line).expect(code, "");
    }
    assert_eq!(bench.summary().cells("trials warnings"), "29 unsteady");
}

#[test]
fn a_stored_baseline_with_samples_and_a_part_still_gates() {
    let bench = Bench::new();
    bench.write("b.toml", include_str!("../fixtures/baseline-with-samples.toml"));
    let shifted = in_turn([400, 500, 450, 480]);
    assert_eq!(
        bench.check(&format!("--name job --baseline b.toml {shifted}"), 1)["verdict"],
        "over"
    );
    let peaks = bench.check(&format!("--name job --baseline b.toml --metric peak {shifted}"), 1);
    assert_eq!(peaks["trials"], 21);
    let long = "--for 250ms -- workload context alloc:100 repeat:99999999,upload:1,launch,sleep:2";
    assert_eq!(
        bench.check(&format!("--name long --baseline b.toml {long}"), 0)["baseline_mib"],
        626
    );
}
