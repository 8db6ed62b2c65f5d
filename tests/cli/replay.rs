//! Recording and replay: real PyTorch's recordings, and searches of `tests/programs/tensors.c`.

use crate::bench::{Background, Bench, CONTEXT, ROOT, Row, eventually};
use crate::loader::built;
use std::fs;

/// It passes from 1618 MiB, but not from 3086 to 3152, where its cache leaves a library no room.
const LATE_LIBRARY: &str =
    "./program temporary:256 temporary:512 temporary:768 temporary:1024 library:68";
const SEVERAL_WINDOWS: &str = "./program temporary:200 temporary:400 temporary:600 library:20 stream:1 temporary:300 library:40";
const ONCE: &str = "--jobs 1 --repeats 1";
const RECORDING: &str = "out/logs/trial-001.events.gz";

fn search(options: &str, command: &str) -> (Bench, Row) {
    let bench = built("tensors");
    let summary = bench.find(&format!("{options} -- {command}"));
    (bench, summary)
}

fn caps(bench: &Bench) -> Vec<u64> {
    bench.trials().iter().filter_map(|trial| trial.text("cap_mib").parse().ok()).collect()
}

/// What the last search printed, on one line, from a run that has nothing left to try.
fn answer(bench: &Bench, line: &str) -> String {
    let finished = bench.minvram(&format!("find --out out --resume {line}")).expect(0, "");
    Vec::from_iter(finished.stdout.split_whitespace()).join(" ")
}

/// What the recording `name` among the fixtures predicts.
fn replayed(name: &str) -> serde_json::Value {
    let format = if name.starts_with("ties-") { 2 } else { 1 };
    let line = format!(
        "internal-replay '{ROOT}/tests/fixtures/recordings-format-{format}/{name}.events.gz'"
    );
    serde_json::from_str(&Bench::new().minvram(&line).expect(0, "").stdout).unwrap()
}

/// Each was recorded on an H200 with PyTorch 2.11, or the version in its name. Real trials then
/// passed at the minimum and the safe cap, and failed 2 MiB under each. Only folders were renamed.
#[test]
fn real_recordings_predict_what_was_measured() {
    let measured = [
        ("mask_rcnn", 1792, 1846),
        ("mask_rcnn-expandable", 1742, 1742),
        ("gpt2_generate", 1660, 1664),
        ("late_library", 1642, 3246),
        ("compiled", 1140, 1140),
        ("graphs", 2802, 2802),
        ("graphs-expandable", 2742, 2742),
        ("streams", 1576, 1764),
        ("max_split", 1696, 1696),
        ("power2_divisions", 1788, 1788),
        ("empty_cache", 1762, 1762),
        ("ties-2.12", 1626, 1626),
        ("ties-2.12-expandable", 1646, 1646),
        ("ties-2.13", 1722, 1722),
        ("ties-2.13-expandable", 1666, 1666),
        ("ties-2.16", 1722, 1722),
        ("ties-2.16-expandable", 1666, 1666),
    ];
    for (name, minimum, safe) in measured {
        let predicted = replayed(name);
        let top =
            predicted["windows"].as_array().unwrap().last().map(|it| it["to"].as_u64().unwrap());
        assert_eq!(
            (&predicted["minimum"], top.map_or(minimum, |top| top + 1)),
            (&minimum.into(), safe),
            "{name}"
        );
    }
}

/// vLLM 0.26 with an 8B model, which really failed at 17696 MiB and passed at 17728. It limits the
/// splitting of blocks only while it loads, and its engine is a worker of multiprocessing.
#[test]
fn a_real_vllm_is_replayed_explained_and_planned_from() {
    let (bench, folder) = (Bench::new(), format!("'{ROOT}/tests/fixtures/results-on-vllm'"));
    let explained = bench.minvram(&format!("explain {folder}")).expect(0, "").stdout;
    let explained = Vec::from_iter(explained.split_whitespace()).join(" ");
    for part in [
        "17706 MiB at the tightest moment (predicted minimum)",
        "26 0% CUDA graphs",
        "1090 key/value cache throughout attn_utils.py:186 in _allocate_kv_cache",
    ] {
        assert!(explained.contains(part), "{explained}");
    }
    let plan = bench.minvram(&format!("plan {folder} --gpus l4")).expect(0, "").stdout;
    assert!(plan.lines().last().unwrap().contains("--kv-cache-memory-bytes 1142947840"));
}

#[test]
fn a_search_runs_only_the_predicted_brackets_and_stores_the_prediction_apart() {
    let (bench, summary) = search(ONCE, LATE_LIBRARY);
    assert_eq!(caps(&bench), [1618, 1616, 3152]);
    let cells = ["minimum_mib", "safe_mib", "prediction", "predicted_mib", "predicted_windows"];
    assert_eq!(cells.map(|it| summary.text(it)), ["1618", "3154", "agreed", "1618", "3086..3152"]);
    let said = answer(&bench, &format!("{ONCE} -- {LATE_LIBRARY}"));
    assert!(said.starts_with("Ask for 3354 MiB 3154, which is above every failure"), "{said}");

    bench.minvram("report out --html page.html").expect(0, "");
    for band in ["fail from 0", "pass from 1618", "fail from 3086", "pass from 3153"] {
        assert!(bench.read("page.html").contains(&format!("predicted to {band} MiB")), "{band}");
    }
}

#[test]
fn a_window_that_no_trial_met_is_stored_as_predicted_until_thorough_runs_it() {
    let command = SEVERAL_WINDOWS;
    let (bench, summary) = search(ONCE, command);
    let predicted = summary.text("predicted_windows");
    let (lower, highest) = predicted.rsplit_once(';').unwrap();
    assert!(
        !summary.text("windows").contains(lower)
            && highest.ends_with(&summary.text("windows")[4..])
    );

    let before = caps(&bench).len();
    answer(&bench, &format!("{ONCE} --thorough -- {command}"));
    assert!(caps(&bench).len() - before <= 2 * predicted.split(';').count());
    assert_eq!(bench.summary().text("windows"), predicted);
}

#[test]
fn a_budget_in_a_lower_window_is_not_recorded_as_one_that_fits() {
    let command = SEVERAL_WINDOWS;
    let (bench, summary) = search(ONCE, command);
    let budget = summary.text("predicted_windows").split_once("..").unwrap().0;
    bench.check(&format!("{ONCE} --update --baseline b.toml --budget {budget}MiB -- {command}"), 1);
}

#[test]
fn a_cache_that_the_program_does_without_contradicts_the_prediction() {
    let (_, summary) = search(ONCE, "./program optional:3072 keep:2048");
    assert_eq!(["minimum", "safe", "predicted"].map(|it| summary.mib(it)), [2574, 5646, 5646]);
    assert_eq!(summary.text("prediction"), "contradicted");
}

#[test]
fn a_real_workspace_that_cudnn_did_without_is_doubted() {
    // It passed from 1476 MiB, under the predicted minimum.
    let predicted = replayed("models_in_turn");
    assert_eq!([&predicted["minimum"], &predicted["doubt"]["from"]], [1554, 1476]);
}

#[test]
fn processes_streams_and_an_emptied_cache_are_recorded() {
    let command = "./program worker:100 temporary:300 stream:1 temporary:300 empty:0 library:200";
    let (_, summary) = search(ONCE, command);
    assert_eq!(["minimum", "safe", "predicted"].map(|it| summary.mib(it)), [2 * CONTEXT + 400; 3]);
    assert_eq!([summary.text("prediction"), summary.text("predicted_windows")], ["agreed", ""]);
}

#[test]
fn pytorchs_own_functions_are_still_called_whether_or_not_a_trial_records() {
    let (bench, _) = search(ONCE, "./program temporary:20 keep:40");
    for trial in ["001", "002"] {
        let log = bench.read(&format!("out/logs/trial-{trial}.log"));
        assert_eq!(log, "the profiler heard of 3 events, and 2 sizes were rounded\n");
    }
}

#[test]
fn fraction_and_ballast_start_from_the_prediction() {
    let (bench, summary) = search(&format!("{ONCE} --method fraction"), LATE_LIBRARY);
    assert_eq!(caps(&bench), [1, 1, 1024, 1022, 1022, 1224]);
    assert_eq!([summary.text("search"), summary.text("prediction")], ["guided", "agreed"]);
    let (bench, _) = search(&format!("{ONCE} --method ballast"), LATE_LIBRARY);
    assert_eq!(caps(&bench), [1618, 1616, 3152, 3154, 3354]);
    let (bench, summary) = search(&format!("{ONCE} --verify"), LATE_LIBRARY);
    assert_eq!((&caps(&bench)[3..], summary.mib("ballast_minimum")), (&[1618, 1616][..], 1618));
}

#[test]
fn no_replay_and_a_blind_search_record_nothing() {
    for option in ["--no-replay", "--search blind"] {
        let (bench, summary) = search(&format!("{ONCE} {option}"), "./program keep:100");
        assert_eq!((summary.mib("minimum"), summary.text("prediction")), (CONTEXT + 100, ""));
        assert!(!bench.path(RECORDING).exists());
    }
}

#[test]
fn a_recording_that_is_cut_changed_or_gone_gives_no_prediction_and_the_same_answer() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 4] = [
        |bytes| Some(bytes[..bytes.len() - 3].into()),
        |bytes| Some(bytes[..bytes.len() / 2].into()),
        |mut bytes| {
            // One bit could turn a reference to earlier zeroes into another such.
            bytes.iter_mut().rev().skip(20).take(4).for_each(|byte| *byte = !*byte);
            Some(bytes)
        },
        |_| None,
    ];
    for damage in damages {
        let (bench, _) = search(ONCE, LATE_LIBRARY);
        match damage(fs::read(bench.path(RECORDING)).unwrap()) {
            Some(bytes) => bench.write(RECORDING, bytes),
            None => fs::remove_file(bench.path(RECORDING)).unwrap(),
        }
        answer(&bench, &format!("{ONCE} -- {LATE_LIBRARY}"));
        let cells = ["prediction", "predicted_mib", "minimum_mib", "safe_mib"];
        assert_eq!(cells.map(|it| bench.column(it).remove(0)), ["damaged", "", "1618", "3154"]);
    }
}

#[test]
fn an_allocator_that_is_not_the_models_gives_no_prediction() {
    // PyTorch would have cut the second tensor from the first one's block.
    let (_, summary) = search(ONCE, "./program temporary:400 keep:100");
    assert_eq!(
        (summary.text("prediction"), summary.mib("minimum")),
        ("not_reproduced", CONTEXT + 400)
    );
}

#[test]
fn past_the_bound_there_is_no_file_and_the_row_says_so() {
    let (bench, summary) = search(ONCE, "./program churn:6000000");
    assert_eq!(
        (summary.text("prediction"), summary.mib("minimum")),
        ("too_many_events", CONTEXT + 20)
    );
    assert!(!bench.path(RECORDING).exists());
}

#[test]
fn a_limit_on_file_size_leaves_the_search_without_a_recording() {
    let bench = built("tensors");
    bench
        .shell(&format!("ulimit -f 20000; minvram find --out out {ONCE} -- {LATE_LIBRARY}"))
        .expect(0, "");
    assert_eq!((bench.summary().mib("minimum"), bench.summary().text("prediction")), (1618, ""));
}

#[test]
fn a_users_own_stand_in_may_forward_to_the_librarys() {
    let bench = built("tensors");
    let source = r#"#include <dlfcn.h>
        #define NAME "_ZN3c1016CachingAllocator26AcceleratorAllocatorConfig24roundup_power2_divisionsEm"
        long divisions(long bytes) __asm__(NAME);
        long divisions(long bytes) { return ((long (*)(long))dlsym(RTLD_NEXT, NAME))(bytes); }"#;
    bench.write("own.c", source);
    let script = format!(
        "cc -D_GNU_SOURCE -shared -fPIC -o own.so own.c -ldl && \
         LD_PRELOAD=./own.so minvram find --out out {ONCE} -- ./program keep:100"
    );
    bench.shell(&script).expect(0, "");
    assert_eq!(bench.summary().text("prediction"), "agreed");
}

#[test]
fn a_long_search_says_what_it_will_cost_after_the_control() {
    let bench = built("tensors");
    let line = "find --jobs 1 --repeats 100 -- sh -c 'sleep 0.3; ./program keep:100'";
    let mut command = bench.minvram_command(line);
    let _search =
        Background(command.stderr(fs::File::create(bench.path("said")).unwrap()).spawn().unwrap());
    eventually(|| bench.read("said").contains("trial 2:"));
    // 99 more controls, and 100 runs of each end.
    let said = bench.read("said");
    assert!(
        said.split("trial 2:").next().unwrap().contains("expect about 299 trials and "),
        "{said}"
    );
}

#[test]
fn tensors_that_grow_within_segments_of_one_size_are_no_leak() {
    for (growth, warnings) in [(0, "rising"), (100, "")] {
        let (_, summary) = search(ONCE, &format!("./program generate:{growth}"));
        assert_eq!(summary.text("warnings"), warnings);
    }
}
