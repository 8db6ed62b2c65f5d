//! Programs that adapt to the card, as they behave on an H100.

use super::{answer, measured};
use crate::io::exit::Status;
use crate::io::size::Mib;
use crate::session::executor::scripted::{Scripted, ScriptedRun};
use crate::trial::Evidence;
use crate::trial::samples::{crashes, going_without, passes};
use crate::warnings::{Warning, WarningCode};
use itertools::Itertools;
use std::time::Duration;

const H100: Mib = 81_079;
const MB: u64 = 1_000_000;
const ALONE: &str = "--jobs 1 --repeats 1";

type Program = fn(ScriptedRun) -> Evidence;

fn on_an_h100(flags: &str) -> Scripted {
    Scripted::new(flags).with_card(H100)
}

/// A pass that read the free size, held `peak`, and copied so many bytes up and down.
fn reads(peak: Mib, up: u64, down: u64) -> Evidence {
    let mut evidence = passes(peak);
    (evidence.counts.read_free_size, evidence.counts.traffic) = (true, (up, down).into());
    evidence.usages[0].levels.first = 526;
    evidence
}

/// A run that reads the free size, and exits 1 with nothing refused.
fn gives_up() -> Evidence {
    Evidence { ending: crashes().ending, ..reads(526, 0, 0) }
}

/// Keeps 1 GiB free by shortening its context, and then by leaving layers on the CPU.
fn llama(run: ScriptedRun) -> Evidence {
    match run.room {
        ..1960 => run.needs(1960),
        room @ ..3946 => reads(room - 1024, (2078 - 122 * (3946 - room).div_ceil(124)) * MB, MB),
        room => reads((room - 1024).min(5900), 2078 * MB, MB),
    }
}

fn offload(run: ScriptedRun) -> Evidence {
    match run.room {
        2400..2600 | ..2030 => run.needs(run.room + 20),
        room @ ..2868 => reads(room - 200, (2208 + 800 * (2868 - room).div_ceil(128)) * MB, 64),
        _ => reads(2796, 2208 * MB, 64),
    }
}

fn skipped_test(run: ScriptedRun) -> Evidence {
    match run.room {
        ..1038 => reads(526, 0, 0),
        1038..4204 => reads(880, 0, 4),
        _ => reads(3952, 0, 8),
    }
}

fn pool_from_free(run: ScriptedRun) -> Evidence {
    match run.room {
        ..1920 => gives_up(),
        room => reads(782 + ((room - 782) * 9 / 10).min(16_384), 70 * MB, 3 * MB),
    }
}

fn wait_for_free(run: ScriptedRun) -> Evidence {
    if run.room < 3086 { gives_up() } else { reads(1644, 0, 1) }
}

fn reserve(run: ScriptedRun) -> Evidence {
    if matches!(run.room, ..1452 | 2574..3026) { gives_up() } else { reads(1320, 0, 1) }
}

fn codes(warnings: &[Warning]) -> Vec<WarningCode> {
    warnings.iter().map(Warning::code).collect()
}

#[test]
fn each_gets_the_whole_jobs_minimum_within_twenty_trials() {
    let programs: [(Program, Mib); 5] = [
        (llama, 3946),
        (offload, 2868),
        (skipped_test, 4204),
        (pool_from_free, 1920),
        (wait_for_free, 3086),
    ];
    for (program, minimum) in programs {
        for flags in ["--jobs 8", ALONE] {
            let case = on_an_h100(flags);
            let caps = measured(&case, program).unwrap().caps;
            assert_eq!([caps.minimum, caps.safe], [minimum; 2], "{flags}");
            assert!(flags != ALONE || case.caps().len() <= 20, "{:?}", case.caps());
        }
    }
}

#[test]
fn a_window_above_the_peak_is_found() {
    for flags in ["--jobs 8", ALONE] {
        let caps = measured(&on_an_h100(flags), reserve).unwrap().caps;
        assert_eq!([caps.minimum, caps.safe], [1452, 3026]);
    }
}

#[test]
fn the_failure_that_the_answer_rests_on_is_repeated_once_the_workload_is_known_to_work() {
    let case = on_an_h100(ALONE);
    answer(&case, wait_for_free);
    let caps = case.caps();
    let (first, second) = caps.iter().positions(|&cap| cap == Some(3084)).collect_tuple().unwrap();
    assert!(caps[first..second].iter().any(|cap| cap.is_none_or(|cap| cap >= 3086)));
}

#[test]
fn an_assumed_failure_that_does_not_repeat_is_dropped() {
    let case = on_an_h100(ALONE);
    answer(&case, wait_for_free);
    for unlucky in case.caps().into_iter().flatten().filter(|&cap| cap >= 3086) {
        let script = |run: ScriptedRun| match run.cap == Some(unlucky) && run.earlier == 0 {
            true => gives_up(),
            false => wait_for_free(run),
        };
        let measurement = measured(&on_an_h100(ALONE), script).unwrap();
        assert_eq!([measurement.caps.minimum, measurement.caps.safe], [3086; 2], "{unlucky}");
        assert!(
            measurement.warnings().contains(&Warning::Flaky { trials: 1, at_value: None }),
            "{unlucky}"
        );
    }
}

#[test]
fn allow_partial_takes_any_traffic_and_says_so() {
    let (minimum, warnings) = answer(&on_an_h100("--allow-partial"), llama);
    assert_eq!(minimum, 1960);
    assert!(codes(&warnings).contains(&WarningCode::OtherTraffic));
}

#[test]
fn traffic_that_varies_by_itself_does_not_raise_the_answer() {
    for (flags, seed) in ["--jobs 8", ALONE].into_iter().cartesian_product(0..40) {
        let random = std::cell::RefCell::new(fastrand::Rng::with_seed(seed));
        let sampled = |mut run: Evidence| {
            run.counts.traffic.down = random.borrow_mut().u64(500..1500);
            run
        };
        let caps = |program: Program| {
            let caps = measured(&on_an_h100(flags), |run| sampled(program(run))).unwrap().caps;
            [caps.minimum, caps.safe]
        };
        assert_eq!([caps(pool_from_free), caps(llama)], [[1920; 2], [3946; 2]], "{flags} {seed}");
    }
}

#[test]
fn noise_costs_no_controls_where_a_trial_only_drops_its_cache() {
    for seed in 0..20 {
        let (case, random) =
            (on_an_h100(ALONE), std::cell::RefCell::new(fastrand::Rng::with_seed(seed)));
        let script = |run: ScriptedRun| {
            let mut evidence = run.needs(run.room.clamp(1200, 1500));
            evidence.counts.cap_refusals += u64::from(run.room < 1500);
            evidence.counts.traffic.down = random.borrow_mut().u64(500..1500);
            evidence
        };
        assert_eq!(answer(&case, script).0, 1200);
        assert_eq!(case.caps().into_iter().counts()[&None], 1, "{seed}");
    }
}

#[test]
fn noise_never_hides_a_dropped_batch_and_how_low_that_goes_is_seen() {
    for (flags, seed) in ["--jobs 8", ALONE].into_iter().cartesian_product(0..20) {
        let (case, random) =
            (on_an_h100(flags), std::cell::RefCell::new(fastrand::Rng::with_seed(seed)));
        let script = |run: ScriptedRun| {
            let mut evidence = match run.room {
                1476..4148 => going_without(passes(1476)),
                _ => run.needs(4148),
            };
            evidence.counts.traffic.down = 4 * random.borrow_mut().u64(900..1100);
            evidence
        };
        let measurement = measured(&case, script).unwrap();
        assert_eq!([measurement.caps.minimum, measurement.caps.safe], [4148; 2], "{flags} {seed}");
        assert!(measurement.seen_below[0].0 <= 1476 + 4148 / 4, "{:?}", case.caps());
        assert!(case.caps().into_iter().counts()[&None] <= 3);
    }
}

#[test]
fn a_trial_that_held_as_much_as_its_control_is_not_blamed_for_its_traffic() {
    let script = |run: ScriptedRun| match run.cap {
        None => reads(1154, 8053 * MB, 0),
        Some(1154..) => reads(1154, 6979 * MB, 0),
        Some(_) => run.needs(1154),
    };
    assert_eq!(answer(&on_an_h100(""), script).0, 1154);
}

#[test]
fn traffic_that_follows_the_cap_to_the_top_gets_no_answer_or_a_warning() {
    let batches =
        |mib: Mib| move |run: ScriptedRun| reads(run.room / mib * mib / 2, run.room / mib * MB, 0);
    assert_eq!(measured(&on_an_h100(ALONE), batches(100)).err(), Some(Status::NoOneJob));
    let (minimum, warnings) = answer(&on_an_h100(ALONE), batches(12_000));
    assert_eq!(minimum, 72_000);
    assert!(codes(&warnings).contains(&WarningCode::FollowsTheCap));
    assert!(!codes(&answer(&on_an_h100(ALONE), llama).1).contains(&WarningCode::FollowsTheCap));
}

#[test]
fn a_first_run_that_needs_more_is_asked_for_and_is_no_unsteadiness() {
    for flags in [ALONE, "--jobs 1 --repeats 2", "--jobs 8"] {
        let case = on_an_h100(flags);
        let script = |run: ScriptedRun| run.needs(if case.runs().len() == 1 { 2668 } else { 1120 });
        let measurement = measured(&case, script).unwrap();
        let caps = measurement.caps;
        assert_eq!([caps.minimum, caps.safe, caps.recommended], [1120, 2668, 2868], "{flags}");
        assert_eq!(measurement.warnings(), [Warning::FirstRun { first: 2668, later: 1120 }]);
    }
}

#[test]
fn a_first_run_that_launches_and_copies_more_is_not_held_against_later_ones() {
    for flags in [ALONE, "--jobs 8"] {
        let case = on_an_h100(flags);
        let script = |run: ScriptedRun| {
            let mut evidence = run.needs(run.room.clamp(1000, 1050));
            let times = if case.runs().len() == 1 { 5 } else { 1 };
            evidence.counts.launches *= times;
            evidence.counts.traffic.up = 100 * MB * times;
            evidence.counts.cap_refusals += u64::from(run.room < 1050);
            evidence
        };
        assert_eq!(answer(&case, script), (1000, vec![]), "{flags}");
    }
}

#[test]
fn a_slower_cap_to_ask_for_is_timed_twice_before_that_is_said() {
    for (slow_runs, expected) in [(usize::MAX, Some(3.0)), (1, None)] {
        let case = on_an_h100(ALONE);
        let script = |run: ScriptedRun| {
            let is_slow = run.room < 3000 && run.earlier < slow_runs;
            Evidence {
                wall: Duration::from_secs(if is_slow { 30 } else { 10 }),
                ..pool_from_free(run)
            }
        };
        assert_eq!(measured(&case, script).unwrap().speed.slowdown, expected);
        assert_eq!(case.caps().into_iter().counts()[&Some(2120)], 2);
    }
}

#[test]
fn a_cap_that_a_program_never_meets_is_not_blamed_for_a_slow_run() {
    for flags in [ALONE, "--jobs 1 --repeats 3"] {
        let case = on_an_h100(&format!("{flags} --margin 0MiB"));
        let script = |run: ScriptedRun| Evidence {
            wall: Duration::from_secs(if run.cap.is_some() { 30 } else { 10 }),
            ..run.needs(1000)
        };
        assert_eq!(answer(&case, script), (1000, vec![]));
    }
}

#[test]
fn a_requirement_moves_the_minimum_and_one_miss_does_not_count() {
    for bound in ["speed>=75", "speed>=0.75x"] {
        let case = on_an_h100(&format!("--repeats 1 --measure speed=(.*) --require {bound}"));
        let script = |run: ScriptedRun| {
            let mut evidence = pool_from_free(run);
            let is_unlucky = run.cap >= Some(3000) && run.earlier == 0;
            let speed = if is_unlucky { 1 } else { run.room.min(4000) / 40 };
            evidence.figures.0.insert("speed".into(), speed.to_string());
            evidence
        };
        let measurement = measured(&case, script).unwrap();
        assert_eq!([measurement.caps.minimum, measurement.caps.safe], [3000; 2]);
        assert_eq!(measurement.speed.figures_at(Some(3200))["speed"], 80.0);
        assert!(case.runs().iter().all(|run| run.copies == 1));
    }
}

#[test]
fn a_resumed_search_of_one_runs_only_the_trials_that_are_missing() {
    let whole = on_an_h100(ALONE);
    answer(&whole, llama);
    for done in 1..whole.caps().len() {
        let case = on_an_h100(ALONE);
        let void = Some(Status::CardBusy.because("a neighbour came"));
        let until_void = |run: ScriptedRun| match case.runs().len() > done {
            true => Evidence { problem: void.clone(), ..crashes() },
            false => llama(run),
        };
        assert_eq!(measured(&case, until_void).err(), Some(Status::CardBusy));
        assert_eq!(answer(&case, llama).0, 3946);
        assert_eq!(case.caps(), whole.caps()[done..]);
    }
}

#[test]
fn controls_that_agree_by_chance_do_not_raise_the_answer() {
    // With these seeds, the first few controls agree.
    for (flags, seed) in [("--jobs 8", 38), (ALONE, 171), (ALONE, 177), (ALONE, 180), (ALONE, 188)]
    {
        let random = std::cell::RefCell::new(fastrand::Rng::with_seed(seed));
        let script = |run: ScriptedRun| {
            let mut evidence = pool_from_free(run);
            evidence.counts.traffic.down *= if random.borrow_mut().u8(0..4) == 0 { 2 } else { 1 };
            evidence
        };
        let caps = measured(&on_an_h100(flags), script).unwrap().caps;
        assert_eq!([caps.minimum, caps.safe], [1920; 2], "{flags} {seed}");
    }
}
