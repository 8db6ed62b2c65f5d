//! Tests the search on programs whose need varies, with seeded distributions of that need.

use super::DEFAULTS;
use super::programs::Allocation::*;
use super::programs::{CONTEXT, drive, run};
use crate::io::size::Mib;
use crate::search::*;
use fastrand::Rng;
use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, Exp, LogNormal, Normal};

/// How many searches each distribution gets, and how many fresh runs each answer is held against.
const SEARCHES: usize = 200;
const FRESH_RUNS: usize = 20_000;

/// Draws one run's need in MiB.
type Draw = fn(&mut Rng) -> f64;

const DISTRIBUTIONS: [(&str, Draw); 10] = [
    ("normal", |random| 4000.0 + 300.0 * normal(random)),
    ("even", |random| 2000.0 + 3000.0 * random.f64()),
    ("sampled length", |random| (1700.0 + exponential(random, 640.0)).min(3760.0)),
    ("longest of 16", |random| {
        2000.0 + (0..16).map(|_| exponential(random, 200.0)).fold(0.0, f64::max)
    }),
    ("exponential", |random| 2000.0 + exponential(random, 500.0)),
    ("log-normal", |random| 2000.0 + LogNormal::new(6.0, 0.7).unwrap().inverse_cdf(share(random))),
    ("two peaks, 1 in 5", |random| two_peaks(random, 0.2)),
    ("two peaks, 1 in 20", |random| two_peaks(random, 0.05)),
    ("steady, with a spike in 1 of 5", |random| spike(random, 0.2)),
    ("steady, with a spike in 1 of 20", |random| spike(random, 0.05)),
];

fn share(random: &mut Rng) -> f64 {
    random.f64().max(1e-9)
}

fn normal(random: &mut Rng) -> f64 {
    Normal::standard().inverse_cdf(share(random))
}

fn exponential(random: &mut Rng, mean: f64) -> f64 {
    Exp::new(1.0 / mean).unwrap().inverse_cdf(share(random))
}

fn two_peaks(random: &mut Rng, share_of_the_upper: f64) -> f64 {
    20.0 * normal(random) + spike(random, share_of_the_upper)
}

fn spike(random: &mut Rng, share: f64) -> f64 {
    if random.f64() < share { 3000.0 } else { 2000.0 }
}

/// The manual's row for default searches of a program with these needs.
fn row(name: &str, draw: Draw) -> String {
    let mut random = Rng::with_seed(1);
    let fresh = (0..FRESH_RUNS).map(|_| draw(&mut random) as Mib).sorted().collect_vec();
    let (mut failures, mut ratios) = (Vec::new(), Vec::new());
    for _ in 0..SEARCHES {
        let mut seen = 0;
        let searched = drive(DEFAULTS, 1, |cap, _| {
            let need = draw(&mut random) as Mib;
            seen = seen.max(need);
            run(&[Keep(need - CONTEXT)], cap)
        });
        let (trials, answer) =
            (searched.trials() + DEFAULTS.repeats as usize, searched.answer.unwrap());
        // A spike does not show under a cap that fails anyway, nor if all the controls had it.
        let looks_steady = name.starts_with("steady") && answer.variation.is_none();
        assert!(
            (answer.recommended >= seen || looks_steady) && answer.recommended_passes > 0,
            "{name}: {answer:?}"
        );
        assert!(trials <= 30, "{name}: {trials} trials");
        failures.push(FRESH_RUNS - fresh.partition_point(|&need| need <= answer.recommended));
        ratios.push(answer.recommended as f64 / fresh[FRESH_RUNS * 99 / 100] as f64);
    }
    let failed = 100.0 * failures.iter().sum::<usize>() as f64 / (SEARCHES * FRESH_RUNS) as f64;
    let held = 100 * failures.iter().filter(|&&count| count <= FRESH_RUNS / 100).count() / SEARCHES;
    ratios.sort_by(f64::total_cmp);
    format!("| {name} | {failed:.1}% | {held}% | {:.2} |", ratios[SEARCHES / 2])
}

#[test]
fn the_manual_says_how_often_the_cap_holds() {
    let table = DISTRIBUTIONS.map(|(name, draw)| row(name, draw)).join("\n");
    assert!(include_str!("../../../docs/method/varying.md").contains(&table), "\n{table}");
}

#[test]
fn the_cover_is_the_highest_need_plus_deviations_that_shrink_as_runs_are_added() {
    let needs = |runs: usize| Needs::of([1000, 3000].into_iter().cycle().take(runs)).unwrap();
    // 1026 MiB of deviation, times ln(100 / 21).
    assert_eq!([1, 20, 99, 500].map(|runs| needs(runs).covering()), [1000, 4602, 3000, 3000]);
}

#[test]
fn a_spike_that_was_seen_once_is_covered_whether_it_came_in_a_control_or_under_a_cap() {
    for (at, jobs) in (2..=6).cartesian_product([1, 16]) {
        let mut runs = 0;
        let searched = drive(DEFAULTS, jobs, |cap, _| {
            runs += 1;
            run(&[Keep(if runs == at { 1100 } else { 100 })], cap)
        });
        // Under a cap that it fails at anyway, a run shows nothing new.
        let answer = searched.answer.unwrap();
        assert!(answer.minimum == 1626 || (at > 3 && answer.minimum == 626), "{at}: {answer:?}");
        assert_eq!(answer.variation.is_some(), answer.minimum == 1626);
    }
}

#[test]
fn more_repeats_buy_more_samples() {
    let samples = |most_trials| {
        let mut random = Rng::with_seed(1);
        let settings = Settings { most_trials, ..DEFAULTS };
        let searched = drive(settings, 4, |cap, _| run(&[Keep(random.u64(1000..2000))], cap));
        searched.answer.unwrap().variation.unwrap().needs.all().len()
    };
    assert_eq!(samples(60) - samples(30), 30);
}

#[test]
fn a_program_that_drops_its_cache_is_sampled_near_its_need_and_not_at_its_peak() {
    let mut random = Rng::with_seed(1);
    let searched = drive(DEFAULTS, 1, |cap, _| {
        let buffers = (1..=16).map(|part| Temporary(64 * part));
        run(&[Keep(random.u64(90..110))].into_iter().chain(buffers).collect_vec(), cap)
    });
    let answer = searched.answer.unwrap();
    assert!(answer.variation.is_some() && (1658..1750).contains(&answer.safe), "{answer:?}");
}

#[test]
fn a_cache_that_fills_every_cap_does_not_hide_the_spread_of_the_need() {
    let (mut random, mut failures) = (Rng::with_seed(1), 0);
    for ((_, draw), jobs) in DISTRIBUTIONS[..5].iter().cartesian_product([1, 8]) {
        for _ in 0..20 {
            let searched = drive(Settings { work_varies: true, ..DEFAULTS }, jobs, |cap, _| {
                let kept = Keep(draw(&mut random) as Mib - CONTEXT - 512);
                let buffers = (1..=16).map(|part| Temporary(32 * part));
                run(&[kept].into_iter().chain(buffers).collect_vec(), cap)
            });
            let cap = searched.answer.unwrap().recommended;
            failures += (0..1000).filter(|_| draw(&mut random) as Mib > cap).count();
        }
    }
    assert!(failures <= 2000, "{failures} of 200,000 fresh runs failed");
}

#[test]
fn a_run_that_outgrew_the_card_is_among_those_that_failed() {
    let buffers = (1..=16).map(|part| Temporary(64 * part)).collect_vec();
    let settings = Settings { outgrown: Some(20_000), ..DEFAULTS };
    let variation =
        drive(settings, 1, |cap, _| run(&buffers, cap)).answer.unwrap().variation.unwrap();
    assert_eq!(variation.source, NeedSource::Cap);
    assert!(variation.refused.contains(&20_000), "{variation:?}");
}

#[test]
fn work_that_varies_with_a_need_that_does_not_still_gets_an_exact_answer() {
    let searched =
        drive(Settings { work_varies: true, ..DEFAULTS }, 1, |cap, _| run(&[Keep(764)], cap));
    assert_eq!((searched.figures(), searched.search.controls.len() > 10), ([1290, 1290], true));
    assert_eq!(searched.answer.unwrap().variation, None);
}
