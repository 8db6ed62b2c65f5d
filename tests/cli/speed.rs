//! `--measure` and `--require`: the workload's own figures as part of the answer.

use crate::bench::{Bench, CONTEXT};

/// The same job at any size, at a speed of 10, 60 or 100. It prints the last one last.
const TUNED: &str = "-- workload context alloc:100 say:speed=10 if-free:400,alloc:400,say:speed=60 \
                     if-free:600,alloc:600,say:speed=100 launch";
const MEASURE: &str = "--repeats 1 --measure 'speed=speed=([0-9.]+)'";

#[test]
fn a_requirement_sets_the_minimum() {
    for (bound, mib) in [("speed>=5", 100), ("speed>=60", 500), ("speed>=0.9x", 1100)] {
        let bench = Bench::new();
        let summary = bench.find(&format!("{MEASURE} --require '{bound}' {TUNED}"));
        assert_eq!(summary.mib("minimum"), CONTEXT + mib, "{bound}");
        assert!(summary.text("conditions").contains(bound));
        assert!(bench.trials().iter().all(|trial| trial.text("copies") == "1"), "timed alone");
    }
}

#[test]
fn the_trade_off_is_printed_stored_and_drawn() {
    let bench = Bench::new();
    let printed = bench.minvram(&format!("find --out out {MEASURE} {TUNED}")).expect(0, "").stdout;
    let rows: Vec<Vec<_>> = printed.lines().map(|it| it.split_whitespace().collect()).collect();
    for row in [["826", "10"], ["1252", "60"], ["control", "100"]] {
        assert!(rows.iter().any(|line| line.starts_with(&row)), "{printed}");
    }
    assert_eq!(bench.summary().cells("figures control_figures"), "speed=10 speed=100");
    assert!(bench.trials().iter().any(|trial| trial.text("figures") == "speed=60"));
    bench.minvram("report out --html page.html").expect(0, "");
    assert!(bench.read("page.html").contains("with no cap, 100"));
}

#[test]
fn a_check_holds_the_figure_too() {
    let check = |bound, code| {
        Bench::new().check(&format!("--budget 1200MiB {MEASURE} --require {bound} {TUNED}"), code)
    };
    assert_eq!(check("speed>=50", 0)["verdict"], "fits");
    assert_eq!(check("speed>=0.9x", 1)["minimum_mib"], CONTEXT + 1100);
}

#[test]
fn a_figure_may_come_from_the_load_and_from_a_scenario() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        "[[workload]]\nname = 'server'\ncommand = ['workload', 'context', 'serve:{port}']\n\
         ready_url = 'http://127.0.0.1:{port}/'\nsettle = '10ms'\nrepeats = 1\n\
         load = 'workload get:{port}/alloc:64,launch say:p99=12.5ms'\n\
         measure = 'latency=p99=(.*)ms'\nrequire = ['latency<=25']\n",
    );
    assert_eq!(bench.find("s.toml").cells("minimum_mib figures"), "590 latency=12.5");
}

#[test]
fn what_cannot_be_measured_is_refused_before_the_search() {
    for (flags, code, cause, most_trials) in [
        ("--measure 'speed=speed=[0-9]+'", 2, "group", 0),
        ("--measure 'speed'", 2, "NAME=REGEX", 0),
        ("--measure 'speed=(['", 2, "speed", 0),
        ("--measure 'a=(1)' --measure 'a=(2)'", 2, "twice", 0),
        ("--measure 'speed==(.*)' --require 'sped>=1'", 2, "sped", 0),
        ("--measure 'speed==(.*)' --require 'speed=1'", 2, ">=", 0),
        ("--measure 'speed=rate=(.*)'", 125, "no line of the control's output matches", 1),
        ("--measure 'speed=(speed)'", 125, "which is no number", 1),
        ("--measure 'speed==(.*)' --require 'speed>=101'", 125, "no cap can meet --require", 2),
    ] {
        let bench = Bench::new();
        bench.refuses(&format!("{flags} {TUNED}"), code, cause);
        let trials = if bench.path("out/trials.csv").exists() { bench.trials().len() } else { 0 };
        assert_eq!(trials, most_trials, "{flags}");
    }
}

#[test]
fn a_check_of_the_peak_holds_the_figure_too() {
    for (flags, code) in [
        ("--measure 'speed==(.*)' --require 'speed>=100'", 0),
        ("--measure 'speed==(.*)' --require 'speed>=101'", 125),
        ("--measure 'speed=rate=(.*)'", 125),
    ] {
        Bench::new().check(&format!("--budget 4GiB --metric peak {flags} {TUNED}"), code);
    }
}
