//! Programs whose work varies, and which do with far less than they take, on scripted trials.

use super::measured;
use crate::io::size::Mib;
use crate::search::{Answer, Prediction};
use crate::session::executor::scripted::{Scripted, ScriptedRun};
use crate::trial::samples::{crashes, hangs, passes};
use crate::trial::{Ending, Evidence};
use crate::warnings::WarningCode;
use fastrand::Rng;
use itertools::iproduct;
use std::cell::RefCell;

const FLAGS: [&str; 3] = ["--jobs 1", "--jobs 10", "--jobs 4 --repeats 1"];

/// `evidence` of a PyTorch program whose tensors differ in each run. A replay gives its peak.
fn recorded(mut evidence: Evidence, run: ScriptedRun, random: &mut Rng) -> Evidence {
    evidence.counts.distinct_tensor_bytes = random.u64(1..);
    evidence.usages[0].levels.first = 526;
    let minimum = evidence.usages[0].peak;
    let prediction = Prediction { minimum, windows: vec![], known_to: Mib::MAX, doubt: None };
    Evidence { predicted: run.cap.is_none().then_some(prediction), ..evidence }
}

/// ResNet-50 in cuDNN's benchmark mode, with an H100's figures. It needs 906 MiB, and tries the
/// largest workspace that is free, up to a peak of `top`. It may then overrun, by loading a kernel.
fn benchmarking(run: ScriptedRun, top: Mib, overruns: bool) -> Evidence {
    let peak = [top, 2950, 2896, 2882, 932, 906].into_iter().find(|&peak| peak <= run.room);
    let mut evidence = run.needs(peak.unwrap_or(906));
    evidence.counts.read_free_size = true;
    if overruns {
        let levels = &mut evidence.usages[0].levels;
        levels.highest_allowed = run.room;
        (levels.lowest_denied, levels.last_denied) = (Some(run.room + 2), Some(run.room + 2));
        evidence.counts.overruns = 1;
    }
    evidence
}

#[test]
fn a_program_that_tunes_itself_gets_its_minimum_whatever_its_first_runs_show() {
    for name in iproduct!(FLAGS, [true, false], [0, 20], [0, 3]) {
        let (flags, has_replays, spread, alike) = name;
        let case = Scripted::new(flags).with_card(81_079);
        let script = |run| {
            // So many runs at the start happen to be `alike`.
            let mut random = Rng::with_seed(case.runs().len().max(alike) as u64);
            let top = 2962 + 2 * random.u64(0..=spread);
            let evidence = recorded(benchmarking(run, top, false), run, &mut random);
            Evidence { predicted: evidence.predicted.filter(|_| has_replays), ..evidence }
        };
        let Answer { minimum, recommended, variation, .. } =
            measured(&case, script).unwrap().answer;
        assert_eq!((minimum, recommended, variation), (906, 1106, None), "{name:?}");
    }
}

#[test]
fn overruns_far_above_the_need_are_a_window_even_if_they_come_by_chance() {
    let (mut windows, mut unsafe_answers) = (0, 0);
    let bands = [2100..2600, 2600..2962, 2956..2962];
    for name in iproduct!(FLAGS, bands, [50, 100], [0, 3], 0..3) {
        let (flags, band, percent, alike, seed) = name.clone();
        let case = Scripted::new(flags).with_card(81_079);
        let luck = RefCell::new(Rng::with_seed(seed));
        let script = |run: ScriptedRun| {
            let overruns = band.contains(&run.room) && luck.borrow_mut().u8(..100) < percent;
            let mut random = Rng::with_seed(case.runs().len().max(alike) as u64);
            recorded(benchmarking(run, 2962, overruns), run, &mut random)
        };
        let measurement = measured(&case, script).unwrap();
        let answer = &measurement.answer;
        assert_eq!(answer.minimum, 906, "{name:?}");
        let is_warned =
            measurement.warnings().iter().any(|it| it.code() == WarningCode::FailingWindow);
        let safe = if is_warned { band.start + 1..=2962 } else { 906..=906 };
        assert!(safe.contains(&answer.safe), "{name:?}: {answer:?}");
        windows += usize::from(is_warned);
        unsafe_answers += usize::from(band.contains(&answer.recommended));
    }
    assert!(windows >= 40 && unsafe_answers == 0, "{windows} {unsafe_answers}");
}

#[test]
fn replayed_samples_do_not_stand_if_the_program_can_do_without_a_workspace() {
    for (flags, seed) in iproduct!(FLAGS, 0..4) {
        let (case, random) = (Scripted::new(flags), RefCell::new(Rng::with_seed(seed)));
        let script = |run: ScriptedRun| {
            let random = &mut *random.borrow_mut();
            let need = 3700 + 2 * random.u64(0..=12);
            let mut evidence = run.needs(if run.cap.is_none() { need + 3074 } else { need });
            if evidence.has_succeeded() && run.cap.is_some() {
                evidence.counts.cap_refusals = 1;
                evidence.usages[0].levels.lowest_denied = Some((need + 3074).max(run.room + 1));
            }
            recorded(evidence, run, random)
        };
        let answer = measured(&case, script).unwrap().answer;
        assert!((3712..=3760).contains(&answer.minimum), "{flags} {seed}: {answer:?}");
        assert!((3724..4000).contains(&answer.recommended), "{flags} {seed}: {answer:?}");
    }
}

#[test]
fn a_crash_with_no_cause_well_under_the_samples_is_not_run_for_ever() {
    let (case, random) = (Scripted::new("--jobs 1"), RefCell::new(Rng::with_seed(1)));
    let script = |run: ScriptedRun| {
        assert!(case.runs().len() <= 30);
        let random = &mut *random.borrow_mut();
        let need = 2 * random.u64(1000..1100);
        recorded(if run.room < need { crashes() } else { passes(need) }, run, random)
    };
    assert!(measured(&case, script).unwrap().answer.rests_on_replayed_samples());
    assert_eq!(case.caps().into_iter().flatten().filter(|&cap| cap < 2000).count(), 1);
}

#[test]
fn a_look_well_under_the_samples_that_is_too_slow_is_run_only_once() {
    let case = Scripted::new("--jobs 1 --max-slowdown 1.5");
    let random = RefCell::new(Rng::with_seed(1));
    let script = |run: ScriptedRun| {
        assert!(case.runs().len() <= 40);
        let random = &mut *random.borrow_mut();
        let need = 2 * random.u64(1000..1100);
        let ending = if run.room < need { Ending::TooSlow } else { Ending::Exited(0) };
        recorded(Evidence { ending, ..passes(need.min(run.room)) }, run, random)
    };
    assert!((2100..2200).contains(&measured(&case, script).unwrap().caps.minimum));
}

#[test]
fn samples_that_hang_under_a_window_are_not_overlooked() {
    let (case, random) = (Scripted::new("--jobs 1"), RefCell::new(Rng::with_seed(1)));
    let script = |run: ScriptedRun| {
        assert!(case.runs().len() <= 200);
        let mut evidence = match run.room {
            2574..2600 if run.earlier >= 5 => hangs(),
            ..3598 => run.needs(2574),
            _ => run.needs(5646),
        };
        evidence.counts.read_free_size = true;
        recorded(evidence, run, &mut random.borrow_mut())
    };
    assert!(measured(&case, script).unwrap().caps.minimum > 2574);
}

#[test]
fn a_window_that_always_fails_is_not_taken_for_a_need() {
    for (flags, seed) in iproduct!(FLAGS, 0..4) {
        let (case, random) = (Scripted::new(flags), RefCell::new(Rng::with_seed(seed)));
        // It fills an optional cache if it sees room, and then has too little for the rest.
        let script = |run: ScriptedRun| {
            let mut evidence = run.needs(if run.room < 3598 { 2574 } else { 5646 });
            evidence.counts.read_free_size = true;
            recorded(evidence, run, &mut random.borrow_mut())
        };
        let answer = measured(&case, script).unwrap().answer;
        assert_eq!([answer.minimum, answer.safe], [2574, 5646], "{flags} {seed}");
        assert_eq!(answer.windows.len(), 1, "{flags} {seed}");
    }
}
