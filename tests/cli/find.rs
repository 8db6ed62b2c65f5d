//! The answer, and the results folder.

use crate::bench::{Bench, CARD, CONTEXT};
use std::fs;

#[test]
fn the_summary_holds_the_answer_and_where_the_memory_goes() {
    let summary =
        Bench::new().find("--name model -- workload context alloc:100 launch:50 alloc:224 free");
    let figures = [
        ("minimum", 900),
        ("safe", 900),
        ("recommended", 1100),
        ("headroom", CARD - 900),
        ("gpu_total", CARD),
        ("peak", 900),
        ("context", CONTEXT),
        ("implicit", 50),
        ("allocations", 324),
        ("held_at_exit", 676),
        ("unsteady", 0),
    ];
    for (name, mib) in figures {
        assert_eq!(summary.mib(name), mib, "{name}");
    }
    let texts = [
        ("format", "1"),
        ("case", "model"),
        ("status", "ok"),
        ("method", "intercept"),
        ("device", "cuda"),
        ("gpu_index", "0"),
        ("gpu_name", "Fake GPU"),
        ("driver_version", "580.0.fake"),
        ("libraries", "libcuda.so.1"),
        ("minimum_fraction", "0.109864"),
        ("framework_fraction", ""),
        ("ballast_minimum_mib", ""),
        ("repeats", "3"),
        ("warnings", ""),
    ];
    for (column, text) in texts {
        assert_eq!(summary.text(column), text, "{column}");
    }
}

#[test]
fn every_trial_has_a_row_a_log_a_timeline_and_a_line_of_progress() {
    let bench = Bench::new();
    let finished =
        bench.minvram("find --out out -- workload say:hello context alloc:374 free").expect(0, "");
    let trials = bench.trials();
    assert_eq!(trials.len() as f64, bench.summary().number("trials"));
    assert_eq!(
        finished.stderr.lines().filter(|line| line.starts_with("trial ")).count(),
        trials.len()
    );
    assert_eq!(trials.iter().filter(|trial| trial.text("cap_mib").is_empty()).count(), 3);
    assert_eq!(bench.outcomes_at(900), ["pass"; 3]);
    assert_eq!(bench.outcomes_at(898), ["too_small"; 3]);
    for trial in &trials {
        assert!(
            fs::read_to_string(bench.path("out").join(trial.text("log")))
                .unwrap()
                .starts_with("hello\n")
        );
        let timeline = bench.rows(&format!("out/{}", trial.text("timeline")));
        assert_eq!(timeline.iter().map(|sample| sample.mib("high")).max(), Some(trial.mib("peak")));
    }
    let refused = trials.iter().find(|trial| trial.text("cap_mib") == "898").unwrap();
    assert_eq!([refused.text("exit_code"), refused.text("refusals")], ["1", "1"]);
}

#[test]
fn the_answer_leads_with_what_to_ask_for_and_whether_it_fits_and_has_a_peak_only_above_that() {
    let bench = Bench::new();
    let starts = |line: &str| {
        let answer = bench.minvram(&format!("find --repeats 1 {line}")).expect(0, "").stdout;
        answer.lines().map(|line| line.chars().take(20).collect::<String>()).collect::<Vec<_>>()
    };
    let cached = starts("--out out -- workload context cached:256 cached:512 cached:1024");
    let figures = ["Ask for     1750 MiB", "Fits     an idle Fak", "Minimum     1550 MiB"];
    assert_eq!(cached[..5], [&figures[..], &["Peak        2318 MiB", ""]].concat());
    assert_eq!(cached.len(), 7);
    let plain = starts("--like l4 -- workload context alloc:1024");
    assert_eq!(plain[..4], [figures[0], "It fits L4 with 2076", figures[2], ""]);
    assert_eq!(plain.len(), 6);
    let full = starts("-- workload context alloc:7600");
    assert_eq!(full[..2], ["Ask for     8326 MiB", "Fits     an idle Fak"]);
    assert_eq!(starts("--like 1GiB -- workload context alloc:1024")[1], "To fit a cap of 1024");
    assert_eq!(bench.summary().text("warnings"), "");
}

#[test]
fn variance_is_taken_over_the_controls() {
    let summary =
        Bench::new().find("--jobs 1 -- workload context 'in-turn:alloc:64|alloc:84|alloc:74'");
    assert_eq!(summary.mib("peak"), 610);
    let columns = [
        "peak_mean_mib",
        "peak_stddev_mib",
        "peak_ci_low_mib",
        "peak_ci_high_mib",
        "context_stddev_mib",
    ];
    assert_eq!(columns.map(|column| summary.number(column)), [600.0, 10.0, 575.16, 624.84, 0.0]);
}

#[test]
fn one_repeat_leaves_the_variance_unknown() {
    let summary = Bench::new().find("--repeats 1 -- workload context");
    assert_eq!(
        ["peak_stddev_mib", "peak_ci_low_mib", "unsteady_mib"].map(|column| summary.text(column)),
        [""; 3]
    );
}

#[test]
fn step_and_margin_are_honoured() {
    let summary = Bench::new()
        .find("--repeats 1 --step 64MiB --margin '0.5 GiB' -- workload context alloc:100");
    assert_eq!([summary.mib("minimum"), summary.mib("recommended")], [640, 1152]);
}

#[test]
fn a_program_that_takes_a_share_of_the_card_is_searched_down_and_flagged() {
    let summary = Bench::new().find("--repeats 1 -- workload context share:50");
    assert!(summary.mib("minimum") <= 2 * CONTEXT + 2 && summary.mib("peak") == CONTEXT + CARD / 2);
    assert_eq!(summary.text("warnings"), "adapted");
}

#[test]
fn falling_back_to_the_cpu_is_no_pass() {
    let bench = Bench::new();
    let summary =
        bench.find("--repeats 1 -- workload when-short:cpu context launch:0 alloc:1024 launch:0");
    assert_eq!(summary.mib("minimum"), CONTEXT + 1024);
    assert_eq!(bench.outcomes_at(CONTEXT + 1022), ["degraded"]);
}

#[test]
fn dying_of_a_signal_after_a_refusal_is_too_small() {
    let bench = Bench::new();
    assert_eq!(
        bench.find("--repeats 1 -- workload when-short:abort context alloc:100").mib("minimum"),
        626
    );
    assert!(
        bench
            .trials()
            .iter()
            .any(|trial| [trial.text("outcome"), trial.text("exit_code")] == ["too_small", "134"])
    );
}

#[test]
fn a_failure_with_no_refusal_counts_once_it_repeats() {
    let bench = Bench::new();
    // It wants more free memory than it ever takes, so even the control's peak fails.
    assert_eq!(
        bench.find("--repeats 1 --jobs 1 -- workload context need-free:700").mib("minimum"),
        CONTEXT + 700
    );
    let trials = bench.trials();
    let rows: Vec<_> =
        trials.iter().map(|trial| [trial.text("cap_mib"), trial.text("outcome")]).collect();
    let repeated = rows.iter().filter(|[_, outcome]| *outcome == "too_small");
    let repeated: Vec<_> = repeated.map(|[cap, _]| *cap).collect();
    assert_eq!(repeated, ["1224"], "only the failure that the answer rests on is repeated");
}

#[test]
fn max_caps_the_control_and_every_trial() {
    let bench = Bench::new();
    let summary = bench.find("--repeats 1 --max 1100MiB -- workload context cached:300 cached:500");
    assert_eq!(
        (summary.mib("minimum"), summary.text("warnings")),
        (1026, "peak_capped;recommended_untried")
    );
    assert!(bench.trials().iter().all(|trial| trial.mib("peak") <= 1100));
}

#[test]
fn a_neighbours_memory_is_not_counted() {
    let bench = Bench::new();
    let _neighbour = bench.neighbour("context alloc:3000");
    assert_eq!(bench.find("--repeats 1 -- workload context alloc:100").mib("minimum"), 626);
}

#[test]
fn the_gpu_is_the_one_that_was_used_or_chosen() {
    let two = || Bench::new().with("FAKE_GPU_COUNT", "2");
    for (bench, line) in [
        (two(), "-- workload context:1"),
        (two(), "--gpu 1 --verify -- workload context"),
        (two().with("CUDA_VISIBLE_DEVICES", "1"), "-- workload context"),
    ] {
        let summary = bench.find(&format!("--repeats 1 {line}"));
        assert_eq!((summary.text("gpu_index"), summary.mib("minimum")), ("1", CONTEXT), "{line}");
    }
}

#[test]
fn json_has_the_summarys_columns() {
    let finished =
        Bench::new().minvram("find --json --repeats 1 -- workload context").expect(0, "");
    let rows: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(rows[0]["minimum_mib"], CONTEXT);
    assert!(rows[0]["peak_stddev_mib"].is_null());
}

#[test]
fn a_name_stays_text_and_inside_the_results_folder() {
    let bench = Bench::new();
    bench.minvram("find --repeats 1 --name '=1+1/../../x' -- workload context").expect(0, "");
    let folders: Vec<_> = fs::read_dir(bench.path("results"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    let [folder] = &folders[..] else { panic!("{folders:?}") };
    for file in ["summary.csv", "trials.csv"] {
        assert_eq!(
            bench.rows(&format!("results/{}/{file}", folder.display()))[0].text("case"),
            "'=1+1/../../x"
        );
    }
}

#[test]
fn a_long_log_keeps_its_start_and_its_end() {
    let bench = Bench::new();
    bench.find(
        "--repeats 1 -- sh -c 'workload context || exit; seq 2000000; echo last > /dev/stderr'",
    );
    let log = fs::read_to_string(bench.path("out/logs/trial-001.log")).unwrap();
    assert!(log.starts_with("1\n2\n") && log.ends_with("\n2000000\nlast\n"));
    let notice = format!("\n[minvram left out {} bytes here]\n", 14_888_901 - (1 << 20));
    assert!(log.contains(&notice) && log.len() == (1 << 20) + notice.len());
}
