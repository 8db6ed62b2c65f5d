//! Workloads that the card has no room for, with host memory behind the rest.

use crate::bench::{Background, Bench, CARD, CONTEXT, eventually, is_alive};
use itertools::Itertools;
use std::process::Stdio;

pub const ITS_OWN_HOOKS: [&str; 7] = [
    "cuPointerGetAttribute",
    "cuPointerGetAttributes",
    "cuMemRetainAllocationHandle",
    "cuMemcpyDtoD_v2",
    "cuMemcpyDtoD_v2_ptds",
    "cuMemcpyDtoDAsync_v2",
    "cuMemcpyDtoDAsync_v2_ptsz",
];

/// A card of 2 GiB, so that little of the real host has to be available.
const SMALL: &str = "--max 2GiB --repeats 1";
const JOB: &str = "workload context alloc:800 alloc:800 alloc:800 launch";

/// What the fake driver had pinned after each change, in MiB.
fn pinned(bench: &Bench) -> Vec<u64> {
    let events = std::fs::read_to_string(bench.path("card/events")).unwrap_or_default();
    events.lines().filter_map(|line| line.strip_prefix("pinned ")?.parse().ok()).collect()
}

#[test]
fn each_kind_of_memory_has_the_minimum_that_it_has_on_a_large_card() {
    let uses = "check-pointer upload:1 download:1 copy-within:1 launch";
    let jobs = [
        format!("alloc:800 alloc:801 alloc:800 {uses} free free alloc:900 launch"),
        format!("pitch:800 pitch:800 pitch:800 {uses}"),
        format!("async:800 async:810 async:800 {uses} free free sync async:900 launch"),
        format!("new-pool async:800 async:800 async:800 {uses}"),
        format!("repeat:3,virtual:800,map:800 {uses} free free free virtual:100"),
        // A piece lives until its last handle and its mapping have gone. `stream` gives the length
        // that `free` unmaps.
        "stream:1 virtual:2000 map:2000 retain free free virtual:400 free free virtual:2000 launch"
            .into(),
        "keep-pool async:450 async:2000 free free sync async:2440 launch".into(),
        "keep-pool async:300 async:2000 free free sync async:2200 launch".into(),
        "alloc:1200 child:context,alloc:1200,launch launch".into(),
        "alloc:2400 launch reset context alloc:2400 launch".into(),
    ];
    for job in jobs {
        let job = format!("-- workload context {job}");
        let whole = Bench::new().find(&format!("--repeats 1 {job}"));
        let bench = Bench::new();
        let beyond = bench.find(&format!("{SMALL} {job}"));
        let columns = "minimum_mib context_mib implicit_mib allocations_mib warnings";
        assert_eq!(beyond.cells(columns), whole.cells(columns), "{job}");
        assert_eq!(whole.text("host_mib"), "");
        assert!(beyond.mib("host") >= beyond.mib("minimum") - 2048, "{job}");
        // The fake tells what each process has pinned by itself.
        assert!(pinned(&bench).contains(&beyond.mib("host")) || job.contains("child"), "{job}");
    }
}

#[test]
fn copies_to_and_from_such_memory_count_as_the_cards() {
    let bench = Bench::new();
    let within = ["_v2", "_v2_ptds", "Async_v2", "Async_v2_ptsz"]
        .map(|name| format!("call:cuMemAllocAsync,out,2M,0 call:cuMemcpyDtoD{name},pop,1,1,0"));
    let steps = format!("async:2400 upload:3 download:2 {} launch", within.join(" "));
    bench.find(&format!("{SMALL} -- workload context {steps}"));
    let control = &bench.trials()[1];
    assert_eq!(control.cells("uploaded_bytes downloaded_bytes"), "3145728 2097152");
}

#[test]
fn a_card_that_is_really_full_is_measured_and_planned_for() {
    let bench = Bench::new();
    let job = "workload context repeat:9,alloc:1000 launch";
    let found = bench.minvram(&format!("find --out out --repeats 1 -- {job}"));
    let found = found.expect(0, "with host memory behind the rest").stdout;
    assert_eq!(bench.summary().cells("minimum_mib headroom_mib jobs"), "9526  1");
    assert!(found.contains(&format!("{} MiB  more than this card has", 9526 - CARD)), "{found}");
    assert!(found.contains("T4, L4 and larger"), "{found}");
    let plan = bench.plan("out --gpus 8GiB,t4,h100");
    assert_eq!(plan.iter().map(|row| row.text("verdict")).join(" "), "does_not_fit fits fits");
    bench.minvram("report out --html page.html").expect(0, "");
}

#[test]
fn what_a_neighbour_holds_is_made_up_for() {
    let bench = Bench::new();
    let _neighbour = bench.neighbour("context alloc:5600");
    let found = bench.minvram(&format!("find --out out --repeats 1 -- {JOB}")).expect(0, "");
    assert_eq!(bench.summary().mib("minimum"), CONTEXT + 2400);
    assert!(found.stdout.contains("more than was free on this card"), "{}", found.stdout);
}

#[test]
fn what_cannot_move_gets_more_room_until_it_fits() {
    let job = "workload context repeat:20,alloc:200 launch:1500";
    let bench = Bench::new();
    bench
        .minvram(&format!("find --out out --max 3GiB --repeats 1 -- {job}"))
        .expect(0, "2048 MiB now stay free");
    assert_eq!(bench.summary().mib("minimum"), CONTEXT + 4000 + 1500);
    Bench::new().refuses(
        &format!("{SMALL} -- workload context array:2000"),
        125,
        "must stay on it",
    );
}

#[test]
fn no_more_is_pinned_than_the_bound() {
    let job = "workload context repeat:30,alloc:100 launch";
    for (bound, least) in [(0, 2048), (1000, 2048)] {
        let bench = Bench::new();
        let line = format!("{SMALL} --host-memory {bound}MiB -- {job}");
        let refused = bench.refuses(&line, 125, "--host-memory").stderr;
        let (_, rest) = refused.split_once("needs at least ").unwrap();
        let said: u64 = rest.split(' ').next().unwrap().parse().unwrap();
        assert!((least..=CONTEXT + 3000).contains(&said), "{refused}");
        assert_eq!(pinned(&bench).into_iter().max().unwrap_or(0), bound);
        assert_eq!(bench.summary().text("status"), "does_not_fit");
    }
    let enough = Bench::new().find(&format!("{SMALL} --host-memory 1500MiB -- {job}"));
    assert_eq!(enough.mib("minimum"), CONTEXT + 3000);
}

#[test]
fn a_request_that_no_host_could_serve_is_not_tried() {
    let bench = Bench::new();
    bench.refuses("-- workload context alloc:1000000", 125, "at least 1000000 MiB");
    assert_eq!((bench.trials().len(), pinned(&bench)), (1, vec![]));
}

#[test]
fn an_older_driver_serves_plain_blocks_and_says_what_it_cannot() {
    let older = || Bench::new().with("FAKE_GPU_LACKS_HOST_MEMORY", "1");
    assert_eq!(older().find(&format!("{SMALL} -- {JOB} free free")).mib("minimum"), CONTEXT + 2400);
    for step in ["virtual:2400", "async:2400"] {
        older().refuses(&format!("{SMALL} -- workload context {step}"), 125, "CUDA error 801");
    }
    let forbidding = Bench::new().with("FAKE_GPU_LACKS_HOST_MEMORY", "2");
    forbidding.refuses(&format!("{SMALL} -- {JOB}"), 125, "at least 2048 MiB");
}

#[test]
fn a_program_that_takes_whatever_it_sees_is_not_fed_for_ever() {
    let bench = Bench::new();
    bench.refuses(
        &format!("{SMALL} -- workload context share:100"),
        125,
        "a share of whatever it sees",
    );
    assert_eq!(bench.trials().len(), 2);
}

#[test]
fn a_failure_of_its_own_is_not_blamed_on_memory() {
    let bench = Bench::new();
    bench.refuses(&format!("{SMALL} -- {JOB} exit:7"), 125, "failed in another way");
    assert_eq!(bench.summary().text("status"), "workload_failed");
}

#[test]
fn no_figure_of_speed_rests_on_such_a_run() {
    let (measure, job) = ("--measure 'ms=took ([0-9]+)'", format!("{JOB} 'say:took 5'"));
    let summary = Bench::new().find(&format!("{SMALL} {measure} -- {job}"));
    assert_eq!(summary.cells("figures control_figures slowdown"), "  ");
    for bound in ["--require 'ms<=9'", "--max-slowdown 2"] {
        Bench::new().refuses(
            &format!("{SMALL} {measure} {bound} -- {job}"),
            125,
            "could not be judged",
        );
    }
}

#[test]
fn a_kill_leaves_no_process_with_pinned_memory_and_the_run_goes_on() {
    let bench = Bench::new();
    let line = format!("find --out out --resume {SMALL} -- {JOB} write-pid:pid await:go");
    let minvram = Background(bench.minvram_command(&line).stderr(Stdio::null()).spawn().unwrap());
    let pid = bench.pid_in("pid");
    assert_eq!(pinned(&bench).last(), Some(&2400));
    drop(minvram);
    eventually(|| !is_alive(pid));
    bench.write("go", "");
    bench.minvram(&line).expect(0, "");
    assert_eq!(bench.summary().mib("minimum"), CONTEXT + 2400);

    // A finished run has all its trials, and is offered what they were.
    let trials = bench.trials().len();
    bench.minvram(&line).expect(0, "");
    assert_eq!((bench.trials().len(), bench.summary().mib("minimum")), (trials, CONTEXT + 2400));
}

#[test]
fn check_is_red_with_the_real_figure() {
    for metric in ["minimum", "peak"] {
        let over =
            Bench::new().check(&format!("--budget 1GiB --metric {metric} {SMALL} -- {JOB}"), 1);
        assert_eq!(over[format!("{metric}_mib")], CONTEXT + 2400);
    }
    assert_eq!(
        Bench::new().check(&format!("--budget 4GiB {SMALL} -- {JOB}"), 0)["verdict"],
        "fits"
    );
}

#[test]
fn fit_works_for_a_card_that_is_larger_than_this_one() {
    let bench = Bench::new();
    let job = "--param n=1..64 -- workload context repeat:{n},alloc:500 launch";
    bench.minvram(&format!("fit --out out --cap 9GiB --repeats 1 {job}")).expect(0, "host memory");
    let row = bench.rows("out/fit.csv").remove(0);
    assert_eq!(row.cells("largest next warnings"), "16 17 ");
    assert!(row.mib("host") > 0);
    Bench::new()
        .minvram(&format!("fit --cap 9GiB --host-memory 0MiB {job}"))
        .expect(2, "cannot stand in");
}

#[test]
fn what_cannot_move_is_still_held_to_max() {
    for steps in ["array:3000", "managed:3000", "repeat:2000,bytes:1048576"] {
        let bench = Bench::new();
        bench.refuses(
            &format!("{SMALL} -- workload context {steps} launch"),
            125,
            "must stay on it",
        );
        let peaks = bench.trials().iter().map(|trial| trial.mib("peak")).collect_vec();
        assert!(peaks.len() > 1 && peaks.iter().all(|&peak| peak <= 2048), "{steps}: {peaks:?}");
    }
}

#[test]
fn a_refusal_that_a_program_worked_on_after_is_no_bound_on_its_need() {
    for steps in ["or:alloc:900000|alloc:100 launch", "?alloc:900000 alloc:100 launch exit:3"] {
        let refused = Bench::new().minvram(&format!("find --like t4 -- workload context {steps}"));
        let refused = refused.expect(125, "Host memory cannot stand in");
        let said = refused.stdout + &refused.stderr;
        assert!(!said.contains("at least 9") && !said.contains("must go"), "{said}");
    }
}

#[test]
fn a_program_of_fixed_sizes_that_reads_the_cards_is_not_taken_for_greedy() {
    let job = "workload context sizes alloc:2000 alloc:3800 launch";
    assert_eq!(Bench::new().find(&format!("{SMALL} -- {job}")).mib("minimum"), CONTEXT + 5800);
}

#[test]
fn a_resume_without_host_memory_is_refused_and_spoils_nothing() {
    let (bench, line) = (Bench::new(), format!("--resume {SMALL}"));
    bench.find(&format!("{line} -- {JOB}"));
    bench
        .minvram(&format!("find --out out {line} --host-memory 0MiB -- {JOB}"))
        .expect(2, "--host-memory");
    assert_eq!(bench.find(&format!("{line} -- {JOB}")).mib("minimum"), CONTEXT + 2400);
}

#[test]
fn a_baseline_that_is_larger_than_the_card_is_checked_in_one_trial() {
    let (bench, line) = (Bench::new(), format!("--baseline b.toml {SMALL}"));
    bench.check(&format!("{line} --update -- {JOB}"), 0);
    assert_eq!(bench.check(&format!("{line} -- {JOB}"), 0)["trials"], 1);
    assert_eq!(bench.check(&format!("{line} -- {JOB} alloc:100"), 1)["growth_mib"], 100);
}

#[test]
fn check_is_red_where_the_least_need_is_known_to_be_over() {
    let line = |budget| {
        format!("--budget {budget} --host-memory 1GiB {SMALL} -- workload context alloc:5000")
    };
    assert_eq!(Bench::new().check(&line("4GiB"), 1)["verdict"], "over");
    assert_eq!(Bench::new().check(&line("6GiB"), 125)["verdict"], "not_measured");
}
