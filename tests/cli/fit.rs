//! `minvram fit`.

use crate::bench::{Background, Bench, CONTEXT, Finished, Row, eventually};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use std::process::Stdio;

const ONCE: &str = "--jobs 1 --repeats 1";
/// Under a cap of 4 GiB, less the margin and the context, there are 3370 MiB: enough for 88.
const LINEAR: &str = "sh -c 'workload context alloc:$((100 + 37 * {n})) launch'";

#[track_caller]
fn fit(bench: &Bench, line: &str, code: i32) -> (Row, Finished) {
    let finished = bench.minvram(&format!("fit --out out --cap 4GiB {line}")).expect(code, "");
    (bench.rows("out/fit.csv").remove(0), finished)
}

/// The outcomes of one value's runs under a cap, and of its controls.
fn outcomes(bench: &Bench, value: u64) -> [Vec<String>; 2] {
    let is_it = |trial: &&Row| trial.text("case").ends_with(&format!("[n={value}]"));
    let trials = bench.trials();
    [false, true].map(|is_a_control| {
        let kind =
            trials.iter().filter(is_it).filter(|it| it.text("cap_mib").is_empty() == is_a_control);
        kind.map(|trial| trial.text("outcome").to_owned()).collect()
    })
}

fn prose(finished: &Finished) -> String {
    finished.stdout.split_whitespace().join(" ")
}

#[test]
fn the_largest_value_really_passed_and_the_next_really_failed() {
    for jobs in [1, 4] {
        let bench = Bench::new();
        let (row, finished) =
            fit(&bench, &format!("--jobs {jobs} --param n=1..512 -- {LINEAR}"), 0);
        assert_eq!(
            row.cells("case parameter largest next limited_by peak_mib warnings"),
            "sh n 88 89 memory 3882 "
        );
        assert_eq!(outcomes(&bench, 88), [vec!["pass"; 3], vec!["pass"]]);
        assert_eq!(outcomes(&bench, 89), [vec!["too_small"; 3], vec![]]);
        assert_eq!(row.number("trials") as usize, bench.trials().len());
        let most_at_once = bench.trials().iter().map(|it| it.number("copies") as u32).max();
        assert_eq!(most_at_once, Some(jobs.min(2)));
        assert!(prose(&finished).starts_with("Largest n 88 passed 3 of 3"), "{}", finished.stdout);
        assert!(!(finished.stdout + &finished.stderr).contains("CUDA error"));
    }
}

#[test]
fn the_ends_of_the_range_are_named_as_such() {
    let (row, finished) = fit(&Bench::new(), &format!("--param n=1..60:8 -- {LINEAR}"), 0);
    assert_eq!(row.cells("largest next limited_by"), "57  range");
    assert!(prose(&finished).contains("a larger n may too"));

    let (row, finished) = fit(&Bench::new(), &format!("--json --param n=89..512 -- {LINEAR}"), 1);
    assert_eq!(row.cells("status largest next trials"), "does_not_fit  89 3");
    assert!(finished.stderr.contains("even n=89 does not fit: it ran out of memory"));
    let rows: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
    assert!(rows[0]["largest"].is_null() && rows[0]["parameter"] == "n");
}

/// Each leaves layers on the host above 60, and always exits 0.
#[test]
fn a_program_that_adapts_is_held_against_a_control_at_the_same_value() {
    let whole = "alloc:$((55 * {n})),upload:$((55 * {n}))";
    let programs = [
        format!("workload context alloc:70 if-free:$((55 * {{n}})),{whole} launch"),
        format!("workload context alloc:70 launch when-short:cpu repeat:1,{whole} launch"),
        // It goes by the card's total, which another process read.
        format!(
            "total=$(workload context sizes | grep -o \"total [0-9]*\" | head -1 | cut -c7-); \
             workload context alloc:70 repeat:$((55 * {{n}} + 596 <= total)),{whole} launch"
        ),
    ];
    for program in programs {
        let bench = Bench::new();
        let (row, finished) =
            fit(&bench, &format!("{ONCE} --param n=1..120 -- sh -c '{program}'"), 0);
        assert_eq!(row.cells("largest next limited_by warnings"), "60 61 whole_job ", "{program}");
        assert!(prose(&finished).contains("it exited 0, but"), "{}", finished.stdout);
        assert_eq!(
            finished.stdout.contains("--allow-partial"),
            !row.text("reason").contains("left")
        );
        assert!(row.number("trials") <= 25.0, "{}", finished.stderr);
    }
    let line = format!(
        "--allow-partial --param n=1..120 -- sh -c 'workload context alloc:70 if-free:$((55 * {{n}})),{whole} launch'"
    );
    assert_eq!(fit(&Bench::new(), &line, 0).0.text("largest"), "120");
}

/// At the top of the range, a control has no room either, and does the same lesser job.
#[test]
fn a_fallback_that_the_control_shares_is_not_taken_for_a_pass() {
    let whole = "alloc:$((55 * {n})),upload:$((55 * {n}))";
    let tried = whole.replace(',', "+");
    for (steps, jobs) in [
        (format!("if-free:$((55 * {{n}})),{whole}"), 1),
        (format!("if-free:$((55 * {{n}})),{whole}"), 4),
        (format!("\"or:{tried}|alloc:500\""), 1),
    ] {
        let program = format!("sh -c 'workload context alloc:70 {steps} launch'");
        let line = format!("--jobs {jobs} --repeats 1 --param n=1..512 -- {program}");
        assert_eq!(fit(&Bench::new(), &line, 0).0.cells("largest limited_by"), "60 whole_job");
    }
    // Even the lowest value is too large for the card.
    let line =
        |steps| format!("{ONCE} --param n=200..512 -- sh -c 'workload context {steps} launch'");
    let (row, _) = fit(&Bench::new(), &line(format!("if-free:$((55 * {{n}})),{whole}")), 0);
    assert_eq!(row.text("warnings"), "no_control");
    let (row, _) = fit(&Bench::new(), &line(format!("\"or:{tried}|alloc:{{n}}\"")), 1);
    assert_eq!(row.cells("status largest"), "does_not_fit ");
}

#[test]
fn a_value_at_which_the_program_went_without_does_not_fit() {
    // It falls back to a smaller batch, and copies the same.
    let program = "sh -c 'workload context \"or:alloc:$((37 * {n}))|alloc:10\" launch download:1'";
    let (row, finished) = fit(&Bench::new(), &format!("{ONCE} --param n=1..512 -- {program}"), 0);
    assert_eq!(row.cells("largest limited_by warnings"), "91 whole_job ");
    assert_eq!(row.text("reason"), "exited 0, but went without 3404 MiB at workload");
    assert!(row.number("trials") <= 6.0, "{}", finished.stderr);

    let spare = "sh -c 'workload context alloc:$((37 * {n})) launch ?alloc:3000'";
    let line = format!("{ONCE} --allow-partial --param n=1..512 -- {spare}");
    assert_eq!(fit(&Bench::new(), &line, 0).0.cells("largest limited_by"), "91 memory");
}

#[test]
fn a_case_with_no_trial_has_its_json_and_leaves_the_folder_free() {
    let line = "fit --out out --cap 4GiB --json --param n=1..8";
    let no_gpu = Bench::new().with("CUDA_VISIBLE_DEVICES", "");
    for (bench, rest) in [(Bench::new(), "-- missing"), (no_gpu, "--shard 1/1 -- workload")] {
        let finished = bench.minvram(&format!("{line} {rest} {{n}}"));
        assert!(finished.stdout.contains("\"parameter\""), "{}", finished.stderr);
        assert!(!bench.path("out").exists());
    }
}

#[test]
fn with_no_room_for_a_control_it_says_what_was_not_checked() {
    let bench = Bench::new();
    let program = "sh -c 'workload context alloc:70 if-free:$((55 * {n})),alloc:$((55 * {n})),upload:9 launch'";
    let line = format!("fit --out out --cap 8000MiB --param n=1..512 -- {program}");
    let finished = bench.minvram(&line).expect(0, "");
    assert_eq!(bench.rows("out/fit.csv")[0].text("warnings"), "no_control");
    assert!(prose(&finished).contains("Warning: even with no cap, the largest value may not"));

    let rigid = Bench::new();
    rigid.minvram(&format!("fit --out out --cap 8GiB --param n=1..512 -- {LINEAR}")).expect(0, "");
    assert_eq!(rigid.rows("out/fit.csv")[0].cells("largest warnings"), "199 ");
}

#[test]
fn a_failure_that_is_not_about_memory_is_named() {
    // The second gets over a refusal before it fails.
    for steps in ["alloc:{n}", "cached:3000 cached:3000 launch"] {
        let program = format!(
            "sh -c 'workload context {steps} || exit; [ {{n}} -le 200 ] || {{ echo Traceback; \
             echo IndexError: position {{n}}; echo A tip; exit 4; }}'"
        );
        let (row, finished) =
            fit(&Bench::new(), &format!("--repeats 1 --param n=1..512 -- {program}"), 0);
        assert_eq!(row.cells("largest next limited_by"), "200 201 not_memory");
        let text = prose(&finished);
        assert!(text.contains("not memory") && text.contains("IndexError: position 201"), "{text}");
        assert!(!text.contains("Traceback"));
    }
}

#[test]
fn a_broken_program_has_no_answer() {
    for (program, cause) in [
        ("sh -c 'echo no such model {n}; exit 2'", "with n=1, the workload fails with no cap"),
        ("echo {n}", "no CUDA context"),
        ("sh -c 'mkdir once && workload context alloc:{n}'", "the workload fails with no cap"),
    ] {
        let (row, finished) = fit(&Bench::new(), &format!("--param n=1..64 -- {program}"), 125);
        assert!(finished.stderr.contains(cause), "{}", finished.stderr);
        assert_eq!((row.text("largest"), &*finished.stdout), ("", ""));
    }
    let bench = Bench::new();
    bench.minvram("fit --out out --cap 4GiB --param n=1..4 -- missing {n}").expect(125, "no such");
    assert!(!bench.path("out").exists());
}

#[test]
fn a_smaller_value_that_failed_is_mentioned() {
    let bench = Bench::new();
    let program = "sh -c 'workload context alloc:$(({n} == 2 ? 9000 : 100))'";
    let line = format!("fit --out out --cap 1GiB --jobs 4 --param n=1..4 -- {program}");
    let (finished, row) = (bench.minvram(&line).expect(0, ""), bench.rows("out/fit.csv").remove(0));
    assert_eq!(row.cells("largest smaller_failures warnings"), "4 2 smaller_failed");
    assert!(prose(&finished).contains("It failed with n=2."));
}

#[test]
fn a_requirement_limits_the_value_too() {
    let program = "sh -c 'workload context alloc:{n} say:took=$((8 + 3 * {n}))ms'";
    let line = |bound| {
        format!(
            "{ONCE} --measure 'ms=took=(\\d+)' --require '{bound}' --param n=1..512 -- {program}"
        )
    };
    let (row, _) = fit(&Bench::new(), &line("ms<=50"), 0);
    assert_eq!(row.cells("largest limited_by figures"), "14 requirement ms=50");
    assert_eq!(row.text("reason"), "missed ms<=50 with 53");
    assert!(row.number("trials") <= 7.0);
    let (row, finished) = fit(&Bench::new(), &line("ms<=5"), 1);
    assert_eq!(row.cells("largest limited_by"), " requirement");
    assert!(finished.stderr.contains("even n=1 misses what is required"));
    assert!(prose(&finished).contains("No larger n was tried"));

    let slower = "sh -c 'workload context say:ms=20 if-free:$((37 * {n})),say:ms=10'";
    let line = format!(
        "{ONCE} --measure 'ms=ms=(\\d+)' --require 'ms<=1.5x' --param n=1..200 -- {slower}"
    );
    assert_eq!(fit(&Bench::new(), &line, 0).0.cells("largest limited_by"), "91 requirement");

    let line =
        format!("--measure 'ms=nothing(\\d+)' --require 'ms<=5' --param n=1..9 -- {program}");
    assert!(fit(&Bench::new(), &line, 125).1.stderr.contains("no line of the control's output"));
}

#[test]
fn a_range_in_the_load_gives_a_servers_most_requests() {
    let line = "--repeats 1 --settle 0s --ready-url http://127.0.0.1:{port}/ --param n=1..64 \
                --load 'workload repeat:{n},get:{port}/alloc:300' -- workload context serve:{port}";
    assert_eq!(fit(&Bench::new(), line, 0).0.cells("largest next"), "11 12");
}

#[test]
fn ballast_confirms_both_ends() {
    let bench = Bench::new();
    let (row, _) = fit(&bench, &format!("{ONCE} --verify --param n=1..512 -- {LINEAR}"), 0);
    assert_eq!(row.cells("largest ballast warnings"), "88 agrees ");
    let under_ballast = bench.trials().into_iter().filter(|it| it.text("method") == "ballast");
    let under_ballast = under_ballast.map(|it| it.cells("case outcome")).collect_vec();
    assert_eq!(under_ballast, ["sh[n=88] pass", "sh[n=89] too_small"]);

    let differs = "sh -c 'echo >> runs{n}; workload context alloc:$((37 * {n} + 90 * ($(wc -l < runs{n}) == 3)))'";
    let (row, _) = fit(&Bench::new(), &format!("{ONCE} --verify --param n=1..512 -- {differs}"), 0);
    assert_eq!(row.cells("ballast warnings"), "differs ballast_disagrees");
}

#[test]
fn a_list_for_another_parameter_gives_the_frontier() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        "[[workload]]\nname = '=llm'\nparams = { length = '16..4096:16', batch = [1, 2, 8, 300] }\n\
         command = ['sh', '-c', 'workload context alloc:$(({batch} * {length}))']\n\
         [[workload]]\nname = 'other'\ncommand = ['workload', 'context']",
    );
    let (_, finished) = fit(&bench, "--repeats 1 s.toml", 1);
    assert!(finished.stderr.contains("left out, as they use no range: other"));
    let rows = bench.rows("out/fit.csv").iter().map(|row| row.cells("case largest")).collect_vec();
    assert_eq!(
        rows,
        ["'=llm[batch=1] 3360", "'=llm[batch=2] 1680", "'=llm[batch=8] 416", "'=llm[batch=300] "]
    );
    let bars = finished.stdout.lines().map(|line| line.matches('█').count()).filter(|&it| it > 0);
    assert_eq!(bars.collect_vec(), [24, 12, 3]);
    let page = bench.read("out/report.html");
    assert!(
        page.contains("The largest length for each batch") && page.contains("batch 8: length 416")
    );
    assert_eq!(bench.trials()[0].text("case"), "'=llm[batch=1,length=16]");
}

#[test]
fn an_interrupted_run_goes_on_without_running_a_trial_again() {
    let bench = Bench::new();
    let program = "sh -c 'echo {n} >> runs; [ $(wc -l < runs) != 4 ] || sleep 600; workload context alloc:$((100 + 37 * {n}))'";
    let line =
        |cap| format!("fit --out out --resume --jobs 1 --cap {cap} --param n=1..512 -- {program}");
    let runs = || std::fs::read_to_string(bench.path("runs")).unwrap_or_default().lines().count();
    let mut first =
        Background(bench.minvram_command(&line("4GiB")).stderr(Stdio::null()).spawn().unwrap());
    eventually(|| runs() == 4);
    kill_process(Pid::from_child(&first.0), Signal::INT).unwrap();
    assert_eq!(first.0.wait().unwrap().code(), Some(130));

    bench.minvram(&line("3GiB")).expect(2, "another --cap");
    bench.minvram(&line("4GiB")).expect(0, "going on from 4 earlier trials");
    let (finished, all) = (runs(), bench.rows("out/fit.csv").remove(0));
    assert_eq!((all.text("largest"), all.number("trials") as usize), ("88", finished));
    assert_eq!(outcomes(&bench, 1)[0].len(), 1);
    bench.minvram(&line("4GiB")).expect(0, "");
    assert_eq!(runs(), finished);
    // Trials under the old cap say nothing of the new one.
    bench.minvram(&line("4GiB --margin 1200MiB")).expect(0, "");
    assert_eq!(
        bench.rows("out/fit.csv")[0].number("largest") as u64,
        (4096 - 1200 - CONTEXT - 100) / 37
    );
}

#[test]
fn a_mistake_is_refused_before_any_trial() {
    let causes = [
        ("--cap 4GiB --param n=9..1", "reversed: write 1..9"),
        ("--cap 4GiB --param n=..", "a number is missing"),
        ("--cap 4GiB --param n=1..", "a number is missing"),
        ("--cap 4GiB --param n=a..b", "\"a\" is no whole number"),
        ("--cap 4GiB --param n=-4..4", "\"-4\" is no whole number"),
        ("--cap 4GiB --param n=0.5..4", "\"0.5\" is no whole number"),
        ("--cap 4GiB --param n=1..99999999999999999999", "no whole number from 0 to"),
        ("--cap 4GiB --param n=1..9:0", "at least 1"),
        ("--cap 4GiB --param n=1..4,8", "part of a list"),
        ("--cap 4GiB --param n=1,8", "fit needs a range"),
        ("--cap 4GiB --param n=1 --param m=1..4", "nothing uses the parameter m"),
        ("--cap 4GiB --param n=1..4 --param m=1..4 --prepare 'echo {m}'", "both ranges"),
        ("--param n=1..4", "--cap"),
        ("--host-memory 0MiB --like l4 --param n=1..4", "above the 8192 MiB of this Fake GPU"),
        ("--host-memory 0MiB --cap 8193MiB --param n=1..4", "use --cap 8192MiB"),
        ("--cap 200MiB --param n=1..4", "leaves nothing"),
        ("--host-memory 0MiB --cap 4GiB --max 2GiB --param n=1..4", "--max"),
        ("--cap 4GiB --method fraction --param n=1..4", "whole process"),
        ("--cap 4GiB --step 4MiB --param n=1..4", "LOW..HIGH:STEP"),
    ];
    let bench = Bench::new();
    for (flags, cause) in causes {
        bench.minvram(&format!("fit --out out {flags} -- touch ran{{n}}")).expect(2, cause);
        assert!(!bench.path("out").exists() && !bench.path("ran1").exists(), "{flags}");
    }
}

#[test]
fn dots_in_another_parameter_are_text() {
    let line = format!("{ONCE} --param n=1..512 --param p=wait... -- {LINEAR} {{p}}");
    assert_eq!(fit(&Bench::new(), &line, 0).0.cells("case largest"), "sh[p=wait...] 88");
}

#[test]
fn find_takes_a_range_as_text_and_points_to_fit() {
    let bench = Bench::new();
    let line = "find --out out --repeats 1 --param n=1..64 -- workload context say:got{n}";
    bench.minvram(line).expect(0, "use minvram fit --cap SIZE --param n=1..64");
    assert_eq!(bench.read("out/logs/trial-001.log"), "got1..64\n");
    let path = bench.minvram("find --list --param n=../a -- workload {n}").expect(0, "");
    assert_eq!(path.stderr, "");
}

#[test]
#[cfg(feature = "models")]
fn a_built_in_model_is_fitted_as_a_command_is() {
    use crate::checkpoints::{decoder, with};
    let (bench, model) = (Bench::new(), "--device cpu --model tiny --param iterations=1");
    bench.write_config("tiny", &with(decoder("bert"), "max_position_embeddings", 512));
    let line = format!(
        "fit --out out {ONCE} --cap 18MiB --margin 0MiB {model} --param sequence_length=16..512:16"
    );
    bench.minvram(&line).expect(0, "");
    let row = bench.rows("out/fit.csv").remove(0);
    for (value, code) in [(row.text("largest"), 0), (row.text("next"), 1)] {
        let line = format!("run --cap 18MiB {model} --param sequence_length={value}");
        bench.minvram(&line).expect(code, "");
    }
    let line = format!("fit {ONCE} --cap 1GiB {model} --param sequence_length=508..520");
    let stdout = bench.minvram(&line).expect(0, "").stdout;
    assert!(stdout.contains("not memory: sequence_length=513"), "{stdout}");
    bench
        .minvram(&format!("fit --cap 210MiB {model} --param batch=1..4"))
        .expect(1, "weights alone");
}
