//! Tests the search on simulated programs that are shaped like real, measured ones.

use super::programs::Allocation::{self, *};
use super::programs::{Searched, SimulatedRun, drive, drive_with_floor, finish, run};
use super::{BLIND, DEFAULTS, ONCE};
use crate::search::*;

/// Runs a whole search on a steady program.
fn search(settings: Settings, jobs: usize, steps: &[Allocation]) -> Searched {
    drive(settings, jobs, |cap, _| run(steps, cap))
}

/// A program whose cache fills with ever larger buffers. It needs far less than its peak.
fn growing_buffers() -> Vec<Allocation> {
    [Keep(92)].into_iter().chain((1..=16).map(|part| Temporary(64 * part))).collect()
}

/// A program with failing windows: under some caps its cache starves a library that loads late.
const LATE_LIBRARY: [Allocation; 8] = [
    Keep(92),
    Temporary(256),
    Temporary(512),
    Temporary(768),
    Temporary(1024),
    Tensor(2),
    Keep(8),
    Keep(58),
];
/// A program that fails where its optional block is granted and leaves no room for the rest.
const OPTIONAL_CACHE: [Allocation; 2] = [Optional(3072), Keep(2048)];

#[test]
fn a_rigid_program_takes_the_two_ends_and_nothing_else() {
    let searched = search(ONCE, 1, &[Keep(764)]);
    assert_eq!(searched.rounds, [[1288], [1290]]);
    let answer = searched.answer.unwrap();
    assert_eq!((answer.recommended, answer.recommended_passes, answer.coverage(2)), (1490, 2, 1.0));
    assert_eq!(search(DEFAULTS, 14, &[Keep(764)]).rounds.len(), 1);
}

#[test]
fn a_caching_program_is_found_from_its_retry() {
    let searched = search(ONCE, 1, &growing_buffers());
    assert_eq!(searched.rounds[..3], [[9320], [1642], [1640]]);
    assert_eq!(searched.figures(), [1642, 1642]);
    assert!(searched.trials() <= 10, "{:?}", searched.rounds);
}

#[test]
fn in_parallel_the_controls_floor_saves_a_round() {
    let searched =
        drive_with_floor(DEFAULTS, 14, Some(1642), |cap, _| run(&growing_buffers(), cap));
    assert_eq!(
        (searched.figures(), searched.rounds.len()),
        ([1642, 1642], 2),
        "{:?}",
        searched.rounds
    );
}

#[test]
fn windows_are_found_by_default_however_many_jobs_there_are() {
    for (settings, jobs) in
        [ONCE, DEFAULTS].into_iter().flat_map(|settings| (1..=32).map(move |jobs| (settings, jobs)))
    {
        let [minimum, safe] = search(settings, jobs, &LATE_LIBRARY).figures();
        assert!([1642, 1710].contains(&minimum) && safe == 3246, "{jobs} jobs: {minimum}, {safe}");
        let answer = search(settings, jobs, &OPTIONAL_CACHE).answer.unwrap();
        assert_eq!([answer.minimum, answer.safe, answer.recommended], [2574, 5646, 5846]);
        assert_eq!(answer.windows, [Span { from: 3598, to: 5644 }]);
    }
}

#[test]
fn many_small_weights_are_not_climbed_one_by_one() {
    let weights = std::iter::repeat_n(Tensor(32), 500);
    let steps: Vec<_> =
        [Temporary(2000), Keep(2)].into_iter().chain(weights).chain([Temporary(900); 9]).collect();
    let searched = search(ONCE, 1, &steps);
    assert_eq!(searched.figures(), [17_428, 17_428]);
    assert!(searched.trials() <= 16, "{:?}", searched.rounds);
}

#[test]
fn blind_bisects_repeats_both_ends_and_runs_the_recommended_cap() {
    let Searched { search, answer, rounds, .. } = search(BLIND, 1, &growing_buffers());
    assert_eq!(rounds[..3], [[9322], [4660], [2330]]);
    assert_eq!(answer.map(|answer| [answer.minimum, answer.recommended]), Some([1642, 1842]));
    let tallies =
        [1640, 1642, 1842].map(|cap| search.tally(cap)).map(|tally| [tally.passes, tally.failures]);
    assert_eq!(tallies, [[0, 3], [3, 0], [1, 0]]);
}

#[test]
fn a_failing_peak_is_doubled_up_to_the_limit() {
    let start = Search::new(Settings { limit: 3001, ..BLIND }, Start::Peak(600));
    let searched = finish(start, 1, |cap, _| run(&[Keep(9000)], cap));
    assert_eq!((searched.answer, searched.rounds.concat()), (None, vec![600, 1200, 2400, 3001]));
}

#[test]
fn a_right_guess_takes_two_trials() {
    let start = Search::new(Settings { repeats: 1, margin: 0, ..BLIND }, Start::Guess(900));
    assert_eq!(finish(start, 1, |cap, _| run(&[Keep(374)], cap)).rounds, [[900], [898]]);
}

#[test]
fn spans_prove_nothing_for_a_program_that_acts_on_the_cards_size() {
    for share in [ShareOfFree(75), ShareOfTotal(50)] {
        let steps = [share, Keep(300)];
        let Searched { search, answer, .. } = search(DEFAULTS, 1, &steps);
        let answer = answer.unwrap();
        assert!(run(&steps, answer.minimum).passed && !run(&steps, answer.minimum - 2).passed);
        assert!(
            !answer.is_exact && answer.coverage(2) < 0.01 && answer.variation.is_none(),
            "{answer:?}"
        );
        assert_eq!(search.tally(answer.recommended).passes, 1);
    }
}

#[test]
fn thorough_tries_even_caps_where_spans_prove_nothing() {
    let program = |cap, _| {
        let run = run(&[ShareOfFree(90), Keep(100)], cap);
        SimulatedRun { passed: run.passed && !(30_000..31_400).contains(&cap), ..run }
    };
    assert_eq!(drive(ONCE, 1, program).answer.unwrap().windows, []);
    let searched = drive(Settings { is_thorough: true, ..ONCE }, 1, program);
    assert_eq!(searched.figures()[1], 31_400);
    assert!(searched.trials() < 120);
}

#[test]
fn a_program_that_needs_more_on_a_quiet_card_gets_that_figure() {
    let program = |cap, is_alone| {
        run(&[ShareOfFree(0), Workspace(2000), Keep(if is_alone { 380 } else { 374 })], cap)
    };
    assert_eq!(drive(DEFAULTS, 16, program).figures()[0], 906);
}

#[test]
fn a_trial_stops_mattering_once_another_covers_its_cap() {
    let mut search = Search::new(DEFAULTS, Start::Peak(5646));
    let mut observe = |cap| {
        let SimulatedRun { passed, peak, bounds } = run(&OPTIONAL_CACHE, cap);
        let attempt = Reason::Spare.at(cap);
        search.observe(Observation {
            attempt,
            passed,
            was_alone: false,
            peak,
            bounds: Some(bounds),
        });
        [2572, 2574, 3000, 6000].map(search.matters())
    };
    assert_eq!(observe(5646), [true, true, true, false]);
    assert_eq!(observe(3500), [true, true, false, false]);
}

#[test]
fn a_cap_that_has_passed_is_an_upper_bound_until_a_higher_one_fails() {
    let mut search = Search::new(DEFAULTS, Start::Peak(5646));
    let mut observe = |cap| {
        let SimulatedRun { passed, peak, bounds } = run(&OPTIONAL_CACHE, cap);
        let attempt = Reason::Spare.at(cap);
        search.observe(Observation {
            attempt,
            passed,
            was_alone: true,
            peak,
            bounds: Some(bounds),
        });
        search.upper_bound()
    };
    let bounds = [2000, 3000, 4000, 6000].map(&mut observe);
    assert_eq!(bounds, [None, Some(3000), None, Some(6000)]);
}
