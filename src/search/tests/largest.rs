//! The search for the largest value, on simulated programs.

use crate::scenario::ValueRange;
use crate::search::largest::{Edge, Largest, LevelLimit, SPARE_TRIALS, Sighting, bisection_trials};
use fastrand::Rng;
use itertools::Itertools;

const ROOM: f64 = 22_318.0;
const MEMORY: [LevelLimit; 1] = [LevelLimit { level: ROOM + 1.0, precision: 2.0 }];

/// Searches to the end. Returns the edge, every sighting, and the number of rounds.
fn search(
    range: ValueRange,
    jobs: usize,
    mut run: impl FnMut(u64) -> (bool, Option<f64>),
) -> (Edge, Vec<Sighting>, u32) {
    let mut seen: Vec<Sighting> = Vec::new();
    for rounds in 0.. {
        let search = Largest { range, limits: &MEMORY, seen: &seen };
        let round = search.next(jobs);
        if round.is_empty() {
            return (search.edge(), seen, rounds);
        }
        assert!(round.len() <= jobs);
        for value in round {
            assert!((range.low..=range.high).contains(&value));
            assert_eq!((value - range.low) % range.step, 0);
            assert!(seen.iter().all(|it| it.value != value), "{value} was tried twice");
            let (passed, level) = run(value);
            seen.push(Sighting { value, passed, levels: vec![level] });
        }
        seen.sort_by_key(|it| it.value);
    }
    unreachable!()
}

fn any_range(random: &mut Rng) -> ValueRange {
    let (low, step) = (random.u64(0..1000), [1, 1, 8, 512][random.usize(..4)]);
    let most = 1 << random.u32(0..22);
    ValueRange { low, high: low + step * random.u64(..most), step }
}

/// A program that holds `base`, and takes the rest in `parts` until it is refused.
fn allocates(base: f64, rest: f64, parts: u32) -> (bool, Option<f64>) {
    let pages = |mib: f64| 2.0 * (mib / 2.0).ceil();
    let mut levels = (1..=parts).map(|part| pages(base) + pages(rest * part as f64 / parts as f64));
    let level = levels.clone().find(|&level| level > ROOM).or(levels.next_back());
    (level <= Some(ROOM), level)
}

#[test]
fn no_levels_however_misleading_cost_more_than_bisection_and_the_spare_trials() {
    for seed in 0..20_000 {
        let mut random = Rng::with_seed(seed);
        let (range, jobs) = (any_range(&mut random), [1, 1, 4][random.usize(..3)]);
        let (first_failure, kind) =
            (range.low + range.step * random.u64(..=range.count()), seed % 5);
        let (edge, _, rounds) = search(range, jobs, |value| {
            let passed = value < first_failure;
            let level = match kind {
                0 => None,
                1 => Some(random.f64() * 2.0 * ROOM),
                2 => Some(if passed { 600.0 } else { 1e9 }),
                3 => Some(if passed { ROOM } else { ROOM + 2.0 }),
                _ => Some(600.0 + (value as f64).sqrt()),
            };
            (passed, level)
        });
        let pass = (first_failure > range.low).then(|| first_failure - range.step);
        let failure = Some(first_failure).filter(|&value| value <= range.high);
        assert_eq!(edge, Edge { pass, failure }, "seed {seed}");
        assert!(rounds <= bisection_trials(range) + SPARE_TRIALS, "seed {seed}: {rounds}");
    }
}

#[test]
fn where_values_pass_at_random_the_answer_is_the_highest_pass_and_the_next_one_failed() {
    for seed in 0..5_000 {
        let mut random = Rng::with_seed(seed);
        let (range, jobs) = (any_range(&mut random), random.usize(1..9));
        let (Edge { pass, failure }, seen, _) =
            search(range, jobs, |_| (random.bool(), Some(random.f64() * 2.0 * ROOM)));
        assert_eq!(pass, seen.iter().filter(|it| it.passed).map(|it| it.value).max());
        let next = pass.map_or(range.low, |value| value + range.step);
        assert_eq!(failure, Some(next).filter(|&value| value <= range.high), "seed {seed}");
    }
}

/// With the control at the answer, that makes six trials.
#[test]
fn linear_and_quadratic_growth_take_a_median_of_five_values() {
    for (squared, parts) in [0.0, 0.5, 1.0].into_iter().cartesian_product([1, 3, 20]) {
        let trials = (0..501).map(|seed| {
            let mut random = Rng::with_seed(seed);
            let high = [64, 100, 256, 512, 1000, 1024, 2048][random.usize(..7)];
            let edge = match random.bool() {
                true => 4.0 * (high as f64 / 4.0).powf(random.f64()),
                false => 2.0 + (high - 2) as f64 * random.f64(),
            };
            let base = 600.0 + 15_000.0 * random.f64();
            let run = |value: u64| {
                let share = value as f64 / edge;
                let growth = (1.0 - squared) * share + squared * share * share;
                allocates(base, (ROOM - base) * growth, parts)
            };
            search(ValueRange { low: 1, high, step: 1 }, 1, run).2
        });
        let median = trials.sorted().nth(250).unwrap();
        assert!(median <= 5, "{squared} squared, in {parts} parts: {median}");
    }
}

#[test]
fn a_range_that_fits_whole_is_not_bisected() {
    let range = ValueRange { low: 1, high: 4096, step: 1 };
    let (edge, _, trials) = search(range, 1, |value| allocates(600.0, value as f64 / 4.0, 1));
    assert_eq!((edge, trials <= 4), (Edge { pass: Some(4096), failure: None }, true));
}
