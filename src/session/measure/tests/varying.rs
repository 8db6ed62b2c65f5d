//! Programs whose need varies, on scripted trials.

use super::measured;
use crate::io::size::Mib;
use crate::search::{NeedSource, Prediction};
use crate::session::executor::scripted::{Scripted, ScriptedRun};
use crate::trial::Evidence;
use crate::trial::samples::{crashes, passes};
use crate::warnings::{BallastFinding, WarningCode};
use std::cell::RefCell;

/// A PyTorch program that needs `mib` this time, takes a cache besides, and whose largest tensor has
/// this `size`.
fn replayed(run: ScriptedRun, mib: Mib, size: u64) -> Evidence {
    let mut evidence = run.needs(if run.cap.is_none() { mib + 2000 } else { mib });
    evidence.counts.distinct_tensor_bytes = size;
    let prediction = Prediction { minimum: mib, windows: vec![], known_to: Mib::MAX, doubt: None };
    Evidence { predicted: run.cap.is_none().then_some(prediction), ..evidence }
}

#[test]
fn any_order_of_runs_gives_a_cap_above_them_all_that_was_run_within_thirty_trials() {
    for (seed, flags) in (0..30).zip(["--jobs 1", "--jobs 8", "--repeats 1"].into_iter().cycle()) {
        let (case, random) = (Scripted::new(flags), RefCell::new(fastrand::Rng::with_seed(seed)));
        let seen = RefCell::new(0);
        let script = |run: ScriptedRun| {
            let mib = 2 * random.borrow_mut().u64(1000..1500);
            let evidence = replayed(run, mib, mib);
            seen.replace_with(|&mut seen| if run.cap.is_none() { mib.max(seen) } else { seen });
            evidence
        };
        let measurement = measured(&case, script).unwrap();
        let (answer, caps) = (&measurement.answer, case.caps());
        assert!(answer.rests_on_replayed_samples(), "{seed}");
        assert!((seen.take()..3000).contains(&answer.minimum), "{seed}: {answer:?}");
        assert!(answer.safe > 3000 && caps.len() <= 30, "{seed}: {caps:?}");
        assert_eq!(caps.last(), Some(&Some(answer.recommended)));
        let codes = Vec::from_iter(measurement.warnings().iter().map(|it| it.code()));
        assert_eq!(codes, [WarningCode::Unsteady], "{seed}");
    }
}

#[test]
fn tensors_that_differ_show_a_varying_need_that_the_first_peaks_hide() {
    let case = Scripted::new("--jobs 1");
    let script = |run: ScriptedRun| {
        let is_long = run.cap.is_none() && run.earlier == 9;
        replayed(run, if is_long { 3760 } else { 1642 }, 1 + run.earlier as u64)
    };
    assert_eq!(measured(&case, script).unwrap().caps.minimum, 3760);
}

#[test]
fn a_first_run_that_tunes_itself_is_no_variation() {
    let case = Scripted::new("--jobs 1");
    let script = |run: ScriptedRun| replayed(run, 1000, 1 + u64::from(case.runs().len() == 1));
    assert_eq!(measured(&case, script).unwrap().answer.variation, None);
    assert!(case.runs().len() <= 10);
}

#[test]
fn peaks_are_sampled_alone_and_a_crowded_run_is_covered_without_widening_the_spread() {
    let case = Scripted::new("--jobs 8");
    let script = |run: ScriptedRun| run.needs(if run.copies > 1 { 5000 } else { 3000 });
    let measurement = measured(&case, script).unwrap();
    let needs = measurement.answer.variation.unwrap().needs;
    assert_eq!([needs.highest(), measurement.caps.safe], [3000, 5000]);
}

/// A program that takes 626 MiB, and stops unless it sees that it has `room`.
fn wanting(room: Mib, run: ScriptedRun) -> Evidence {
    let mut evidence = match run.room {
        ..626 => run.needs(626),
        has if has < room => crashes(),
        _ => passes(626),
    };
    evidence.counts.read_free_size = true;
    evidence
}

#[test]
fn room_that_a_program_wants_and_does_not_take_is_sampled_under_caps() {
    let mut shortfalls = Vec::new();
    for (seed, flags) in (0..40).zip(["--jobs 1", "--jobs 4"].into_iter().cycle()) {
        let (case, random) = (Scripted::new(flags), RefCell::new(fastrand::Rng::with_seed(seed)));
        let script = |run| wanting(random.borrow_mut().u64(726..=3626), run);
        let answer = measured(&case, script).unwrap().answer;
        assert!(answer.recommended < 3626 * 3 / 2, "{seed}: {answer:?}");
        assert!(answer.variation.is_none_or(|it| it.source == NeedSource::Cap), "{seed}");
        shortfalls.push((3626u64.saturating_sub(answer.recommended), case.runs().len()));
    }
    // Each MiB that a cap is short fails 1 run in 2900.
    let failed = shortfalls.iter().map(|it| it.0).sum::<u64>() as f64 / 2900.0 / 40.0;
    assert!(failed < 0.01, "{failed} {shortfalls:?}");
}

#[test]
fn a_fixed_room_above_peaks_that_vary_is_not_taken_for_a_wide_spread() {
    let case = Scripted::new("--jobs 1");
    let script = |run: ScriptedRun| {
        let mut evidence = wanting(3000, run);
        evidence.counts.distinct_bytes = 1 + run.earlier as u64;
        evidence
    };
    let caps = measured(&case, script).unwrap().caps;
    assert!((3000..=3000 + 3000 / 8).contains(&caps.safe), "{}", caps.safe);
}

#[test]
fn verify_runs_only_the_cap_to_ask_for_under_ballast() {
    let case = Scripted::new("--jobs 1 --verify");
    let measurement =
        measured(&case, |run| run.needs(1000 + 100 * (run.earlier as u64 % 3))).unwrap();
    assert_eq!(
        measurement.verification,
        Some(BallastFinding::PassesAt(measurement.caps.recommended))
    );
    assert_eq!(case.runs().iter().filter(|run| run.method != case.case.options.method).count(), 1);
}

#[test]
fn a_resumed_search_takes_no_sample_twice() {
    let case = Scripted::new("--jobs 1");
    let script = |run: ScriptedRun| run.needs(1000 + 100 * (run.earlier as u64 % 3));
    let first = measured(&case, script).unwrap().answer;
    assert_eq!((measured(&case, script).unwrap().answer, case.caps()), (first, vec![]));
}
