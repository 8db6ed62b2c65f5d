//! Tests the search with a prediction that is right, and with one that is wrong.

use super::programs::Allocation::{self, *};
use super::programs::{Searched, SimulatedRun, drive, drive_expecting, finish, run};
use super::properties::{any_program, any_settings, check_answer, jobs, replayable};
use super::{DEFAULTS, ONCE};
use crate::io::size::Mib;
use crate::search::*;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

/// It passes from 1550, but not from 3088 to 3155, where its cache leaves a library no room.
const LATE_LIBRARY: [Allocation; 7] =
    [Temporary(256), Temporary(512), Temporary(768), Temporary(1024), Tensor(2), Keep(60), Keep(8)];

/// What a perfect replay would predict.
fn truth(steps: &[Allocation]) -> Prediction {
    let by_outcome = (0..10_000).chunk_by(|&cap| run(steps, cap).passed);
    let failing = by_outcome.into_iter().filter(|(passed, _)| !passed);
    let mut failing = failing.filter_map(|(_, caps)| caps.minmax().into_option());
    let minimum = failing.next().unwrap().1 + 1;
    let windows = failing.map(|(from, to)| Span { from, to }).collect();
    Prediction { minimum, windows, known_to: Mib::MAX, doubt: None }
}

fn search(
    settings: Settings,
    jobs: usize,
    steps: &[Allocation],
    expected: &Prediction,
) -> Searched {
    drive_expecting(settings, jobs, None, Some(expected), |cap, _| run(steps, cap))
}

fn any_prediction() -> impl Strategy<Value = Prediction> {
    let edges = prop::collection::btree_set(1..4000u64, 1..6);
    (edges, prop::option::of(1..4000u64), any::<bool>()).prop_map(|(edges, doubt, is_whole)| {
        let (minimum, top) = (*edges.first().unwrap(), *edges.last().unwrap());
        let windows =
            edges.into_iter().skip(1).tuples().map(|(from, to)| Span { from, to: to - 1 });
        let known_to = if is_whole { Mib::MAX } else { top };
        let doubt = doubt.filter(|&cap| cap < minimum).map(|to| Span { from: to * 3 / 4, to });
        Prediction { minimum, windows: windows.collect(), known_to, doubt }
    })
}

#[test]
fn a_right_prediction_runs_the_bracket_and_the_top_of_a_window_that_ends_at_the_peak() {
    let searched = search(ONCE, 1, &LATE_LIBRARY, &truth(&LATE_LIBRARY));
    assert_eq!(searched.rounds.concat(), [1550, 1548, 3154]);
    assert_eq!(searched.figures(), [1550, 3156]);
    let predicted = searched.answer.unwrap().predicted.unwrap();
    assert!(predicted.has_held && predicted.was_trusted);
}

#[test]
fn a_prediction_that_was_cut_short_leaves_the_caps_above_it_to_the_probes() {
    let short = Prediction { windows: vec![], known_to: 1550, ..truth(&LATE_LIBRARY) };
    let searched = search(ONCE, 1, &LATE_LIBRARY, &short);
    assert_eq!(searched.figures(), [1550, 3156]);
}

#[test]
fn a_cache_that_the_program_does_without_is_found_by_the_doubt() {
    let steps = [Optional(3072), Keep(2048)];
    let rigid = truth(&[Keep(3072), Keep(2048)]);
    assert_eq!(search(ONCE, 1, &steps, &rigid).figures(), [5646, 5646]);
    let searched = search(
        ONCE,
        1,
        &steps,
        &Prediction { doubt: Some(Span { from: 2574, to: 3597 }), ..rigid },
    );
    assert_eq!(searched.figures(), [2574, 5646]);
    assert!(!searched.answer.unwrap().predicted.unwrap().has_held);
}

#[test]
fn the_bottom_of_a_doubted_band_is_tried_as_soon_as_its_top_has_passed() {
    let steps = [Workspace(3000), Workspace(3100), Keep(400)];
    let doubt = Some(Span { from: 926, to: 3525 });
    let expected = Prediction { minimum: 3626, windows: vec![], known_to: Mib::MAX, doubt };
    // As cuDNN's do, its passes after a refusal cover only their own caps.
    let searched = drive_expecting(ONCE, 1, None, Some(&expected), |cap, _| {
        let run = run(&steps, cap);
        let bounds = CapBounds { span: Span::at(cap), ..run.bounds };
        SimulatedRun { passed: run.passed && cap != 3624, bounds, ..run }
    });
    assert_eq!(searched.rounds.concat()[..5], [3624, 3626, 3524, 926, 924]);
}

#[test]
fn a_near_miss_is_stepped_away_from_and_not_bisected_from_the_peak() {
    // Like a real cache, this one leaves each run's span too narrow to say anything of other caps.
    let program = |cap, _| {
        let span = if cap < 9000 { Span::at(cap) } else { Span { from: 9000, to: Mib::MAX } };
        let bounds = CapBounds { span, floor: None, ..run(&[], cap).bounds };
        SimulatedRun { passed: cap >= 3000, peak: cap.min(9000), bounds }
    };
    let blind = drive(ONCE, 1, program).trials();
    for minimum in [2976, 2988, 2998, 3002, 3012, 3024] {
        let expected = Prediction { minimum, windows: vec![], known_to: Mib::MAX, doubt: None };
        let searched = drive_expecting(ONCE, 1, None, Some(&expected), program);
        assert_eq!(searched.figures(), [3000, 3000]);
        assert!(searched.trials() <= 9 && blind >= 18, "{blind}, {:?}", searched.rounds);
    }
}

#[test]
fn a_pass_between_a_failed_prediction_and_the_next_bracket_is_found() {
    // LoRA fine-tuning fails at its predicted minimum, and again just above its true one.
    let program = |cap, _| {
        let span = if cap < 6836 { Span::at(cap) } else { Span { from: 6836, to: Mib::MAX } };
        let passed = cap >= 6594 && cap != 6598;
        let floor = Some(6600).filter(|_| !passed);
        let bounds = CapBounds { span, floor, ..run(&[], cap).bounds };
        SimulatedRun { passed, peak: cap.min(6836), bounds }
    };
    let expected = Prediction { minimum: 6582, windows: vec![], known_to: Mib::MAX, doubt: None };
    let searched = drive_expecting(ONCE, 1, None, Some(&expected), program);
    assert_eq!(searched.figures(), [6594, 6600], "{:?}", searched.rounds);
    assert!(searched.trials() <= 10, "{:?}", searched.rounds);
}

#[test]
fn the_replay_of_a_capped_pass_gives_the_next_guess_and_the_window_to_try() {
    let mut search = Search::new(ONCE, Start::Peak(0));
    let wrong = Prediction { minimum: 3400, windows: vec![], known_to: Mib::MAX, doubt: None };
    let program = |cap, _| {
        let run = run(&LATE_LIBRARY, cap);
        let span = if cap < 3400 { Span::at(cap) } else { Span { from: 3400, to: Mib::MAX } };
        SimulatedRun { bounds: CapBounds { span, floor: None, ..run.bounds }, ..run }
    };
    let bounds = Some(program(DEFAULTS.limit, true).bounds);
    search.expect(&wrong);
    search.observe_control(Control { peak: 3400, first_level: 526, bounds, ..Control::default() });
    assert!(search.wants_a_replay_at(3398) && !search.wants_a_replay_at(3400));
    let (attempt, bounds) = (Reason::Predicted.at(3398), Some(program(3398, true).bounds));
    search.observe(Observation { attempt, passed: true, was_alone: true, peak: 3156, bounds });
    search.correct(3398, &truth(&LATE_LIBRARY));
    assert_eq!(finish(search, 1, program).rounds.concat()[..3], [1550, 1548, 3154]);
}

#[test]
fn a_program_that_reads_the_free_size_keeps_its_probes_above_the_peak() {
    let steps = [ShareOfFree(0), Keep(1000)];
    let searched = search(ONCE, 1, &steps, &truth(&steps));
    assert!(searched.rounds.concat().contains(&(2 * 1526)), "{:?}", searched.rounds);
    assert!(!searched.answer.unwrap().predicted.unwrap().was_trusted);
}

#[test]
fn a_method_that_sees_no_allocations_runs_only_the_bracket_and_the_cap_to_ask_for() {
    let (steps, blind) = ([Keep(1000)], Settings { is_guided: false, ..ONCE });
    assert_eq!(search(blind, 1, &steps, &truth(&steps)).rounds.concat(), [1526, 1524, 1726]);
}

proptest! {
    #![proptest_config(crate::io::seeded::seeded())]

    #[test]
    fn a_right_prediction_gives_the_true_answer_in_five_trials_or_one_round(
        steps in replayable(), step in 1..70u64,
    ) {
        let expected = truth(&steps);
        let caps = || (1..=10_000 / step).map(|cap| cap * step);
        let minimum = caps().find(|&cap| run(&steps, cap).passed).unwrap();
        let safe = caps().rev().find(|&cap| !run(&steps, cap).passed).unwrap() + step;
        let in_turn = search(Settings { step, margin: 3 * step, ..ONCE }, 1, &steps, &expected);
        prop_assert_eq!(in_turn.figures(), [minimum, safe]);
        prop_assert!(in_turn.trials() <= 3 + 2 * usize::from(minimum != safe));
        let together = search(Settings { step, margin: 3 * step, ..DEFAULTS }, 16, &steps, &expected);
        prop_assert_eq!((together.figures(), together.rounds.len()), ([minimum, safe], 1));
    }

    #[test]
    fn thorough_runs_at_most_one_trial_for_each_edge_and_shows_every_window(
        steps in replayable(), jobs in jobs(),
    ) {
        let (settings, expected) = (Settings { step: 1, is_thorough: true, ..ONCE }, truth(&steps));
        let searched = search(settings, jobs, &steps, &expected);
        prop_assert!(searched.trials() <= 4 + 2 * expected.windows.len());
        let seen = searched.answer.unwrap().windows;
        let starts = |windows: &[Span]| windows.iter().map(|window| window.from).collect_vec();
        prop_assert_eq!(starts(&seen), starts(&expected.windows));
    }

    #[test]
    fn whatever_is_predicted_the_answer_was_really_run(
        steps in any_program(), expected in any_prediction(), settings in any_settings(),
        jobs in jobs(),
    ) {
        check_answer(settings, &search(settings, jobs, &steps, &expected))?;
    }

    #[test]
    fn a_flaky_program_with_a_right_prediction_gets_an_answer_that_was_really_run(
        steps in replayable(), settings in any_settings(), jobs in jobs(), seed: u64,
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let searched = drive_expecting(settings, jobs, None, Some(&truth(&steps)), |cap, _| {
            let run = run(&[&steps[..], &[Tensor(random.u64(0..4))]].concat(), cap);
            SimulatedRun { passed: run.passed && random.u8(0..100) >= 5, ..run }
        });
        check_answer(settings, &searched)?;
    }
}

/// Any other first trial can lead a search another way, so a few cost more.
#[test]
fn a_wrong_minimum_seldom_costs_over_two_trials_more_than_no_prediction() {
    let mut runner = TestRunner::deterministic();
    let cases = (any_program(), 1..6000u64);
    let costs_more = (0..1000).filter(|_| {
        let (steps, minimum) = cases.new_tree(&mut runner).unwrap().current();
        let wrong = Prediction { minimum, windows: vec![], known_to: Mib::MAX, doubt: None };
        search(ONCE, 1, &steps, &wrong).trials()
            > drive(ONCE, 1, |cap, _| run(&steps, cap)).trials() + 2
    });
    let count = costs_more.count();
    assert!(count <= 20, "{count} of 1000");
}

#[test]
fn a_search_whose_prediction_is_wrong_seldom_takes_twice_the_trials_that_it_said_at_first() {
    let mut runner = TestRunner::deterministic();
    let cases = (any_program(), 600..6000u64);
    let takes_more = (0..300).filter(|_| {
        let (steps, minimum) = cases.new_tree(&mut runner).unwrap().current();
        let wrong = Prediction { minimum, windows: vec![], known_to: Mib::MAX, doubt: None };
        let searched = search(ONCE, 1, &steps, &wrong);
        searched.trials() > 2 * searched.forecasts[0]
    });
    let count = takes_more.count();
    assert!(count <= 30, "{count} of 300");
}
