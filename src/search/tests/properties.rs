//! Tests what must hold for any program, on random ones from a fixed seed.

use super::DEFAULTS;
use super::programs::Allocation::{self, *};
use super::programs::{CONTEXT, Searched, SimulatedRun, drive, finish, run};
use crate::io::size::Mib;
use crate::search::*;
use itertools::Itertools;
use proptest::prelude::*;

fn steps(step: impl Strategy<Value = Allocation>) -> impl Strategy<Value = Vec<Allocation>> {
    prop::collection::vec(step, 1..9)
}

fn size() -> impl Strategy<Value = Mib> {
    prop_oneof![1..20u64, 1..900u64]
}

/// Programs that fail at their first refusal.
fn rigid() -> impl Strategy<Value = Vec<Allocation>> {
    steps(size().prop_map(Keep))
}

/// Programs that drop their cache and retry when they are refused.
fn caching() -> impl Strategy<Value = Vec<Allocation>> {
    steps(prop_oneof![size().prop_map(Tensor), size().prop_map(Temporary)])
}

/// Programs that make do with a smaller workspace when they are refused.
fn elastic() -> impl Strategy<Value = Vec<Allocation>> {
    steps(prop_oneof![size().prop_map(Keep), size().prop_map(Workspace)])
}

/// Programs that may fail under a cap above one that passes.
fn windowed() -> impl Strategy<Value = Vec<Allocation>> {
    let kinds: Vec<fn(Mib) -> Allocation> = vec![Keep, Tensor, Temporary, Optional, Workspace];
    steps((prop::sample::select(kinds), size()).prop_map(|(kind, mib)| kind(mib)))
}

/// Those of them that take the same steps under every cap, as a replay assumes.
pub fn replayable() -> impl Strategy<Value = Vec<Allocation>> {
    steps(prop_oneof![size().prop_map(Keep), size().prop_map(Tensor), size().prop_map(Temporary)])
}

/// Any of those, or a program that sizes itself to the card.
pub fn any_program() -> impl Strategy<Value = Vec<Allocation>> {
    let share = prop_oneof![(1..60u64).prop_map(ShareOfFree), (1..60u64).prop_map(ShareOfTotal)];
    let sizing = (windowed(), share).prop_map(|(steps, share)| [vec![share], steps].concat());
    prop_oneof![rigid(), caching(), elastic(), windowed(), sizing]
}

pub fn jobs() -> impl Strategy<Value = usize> {
    prop_oneof![Just(1), 2..20usize]
}

pub fn any_settings() -> impl Strategy<Value = Settings> {
    let limit = prop_oneof![Just(12_001), 1..5000u64];
    (1..70u64, 1..4u32, limit, 0..300u64, prop::bool::weighted(0.8), prop::bool::weighted(0.2))
        .prop_map(|(step, repeats, limit, margin, is_guided, is_thorough)| Settings {
            step,
            repeats,
            limit,
            margin,
            is_guided,
            is_thorough,
            ..DEFAULTS
        })
}

/// Checks that the bracket was really run, and that the recommended cap is above every failure.
pub fn check_answer(
    settings: Settings,
    Searched { search, answer, .. }: &Searched,
) -> Result<(), TestCaseError> {
    let Some(answer) = answer else {
        prop_assert!(search.tally(settings.limit).failures > 0);
        return Ok(());
    };
    let failures = search
        .trials
        .iter()
        .filter(|trial| !trial.passed)
        .map(|trial| trial.attempt.cap)
        .collect_vec();
    prop_assert!(
        answer.minimum <= answer.safe && answer.recommended == answer.safe + settings.margin
    );
    prop_assert!(failures.iter().all(|&cap| cap < answer.safe));
    prop_assert!(answer.recommended > settings.limit || answer.recommended_passes > 0);
    if let Some(variation) = &answer.variation {
        prop_assert!(variation.needs.all().len() >= sampling::FEWEST_SAMPLES);
        prop_assert!(variation.needs.highest() <= answer.minimum);
        return Ok(());
    }
    let is_run = |&cap: &Mib| !search.controls_stand_for(&search.map(), cap);
    for cap in [answer.minimum, answer.safe].into_iter().filter(is_run) {
        prop_assert!(search.tally(cap).passes >= settings.repeats && !failures.contains(&cap));
    }
    let one_step_lower = answer.minimum.saturating_sub(settings.step)..answer.minimum;
    prop_assert!(
        one_step_lower.start == 0 || failures.iter().any(|cap| one_step_lower.contains(cap))
    );
    prop_assert!(
        answer.windows.iter().all(|window| answer.minimum < window.from && window.to < answer.safe)
    );
    prop_assert!(answer.windows.is_empty() == (answer.minimum == answer.safe));
    Ok(())
}

proptest! {
    #![proptest_config(crate::io::seeded::seeded())]

    #[test]
    fn a_monotonic_program_gets_its_need_rounded_up_to_a_step(
        steps in prop_oneof![rigid(), caching(), elastic()],
        step in 1..70u64, jobs in jobs(), is_guided: bool,
    ) {
        let searched =
            drive(Settings { step, is_guided, ..DEFAULTS }, jobs, |cap, _| run(&steps, cap));
        let need = (1..).map(|cap| cap * step).find(|&cap| run(&steps, cap).passed).unwrap();
        prop_assert_eq!(searched.figures(), [need, need]);
        prop_assert!(searched.rounds.len() <= 22, "{:?}", searched.rounds);
    }

    #[test]
    fn a_guess_from_another_method_ends_at_the_same_need(
        need in 1..5000u64, guess in 1..6000u64, step in 1..70u64,
    ) {
        let search =
            Search::new(Settings { step, is_guided: false, ..DEFAULTS }, Start::Guess(guess));
        let searched = finish(search, 1, |cap, _| run(&[Keep(need)], cap));
        prop_assert_eq!(searched.figures()[0], (CONTEXT + need).next_multiple_of(step));
        prop_assert!(searched.trials() <= 34);
    }

    #[test]
    fn a_steady_programs_answer_was_really_run(
        steps in any_program(), settings in any_settings(), jobs in jobs(),
    ) {
        let searched = drive(settings, jobs, |cap, _| run(&steps, cap));
        check_answer(settings, &searched)?;
        prop_assert!(searched.answer.is_none_or(|answer| answer.variation.is_none()));
    }

    #[test]
    fn work_that_varies_does_not_change_the_answer_for_a_need_that_is_steady(
        steps in any_program(), jobs in jobs(),
    ) {
        let [steady, varying] = [false, true].map(|work_varies| {
            drive(Settings { work_varies, ..DEFAULTS }, jobs, |cap, _| run(&steps, cap))
        });
        check_answer(DEFAULTS, &varying)?;
        prop_assert_eq!(steady.figures(), varying.figures());
        prop_assert_eq!(varying.answer.unwrap().variation, None);
    }

    #[test]
    fn a_flaky_programs_answer_was_really_run(
        steps in any_program(), settings in any_settings(), jobs in jobs(),
        seed: u64, width in 1..400u64, crashes in 0..8u8,
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let searched = drive(settings, jobs, |cap, _| {
            let run = run(&[&steps[..], &[Tensor(random.u64(0..=width))]].concat(), cap);
            SimulatedRun { passed: run.passed && random.u8(0..100) >= crashes, ..run }
        });
        check_answer(settings, &searched)?;
    }

    #[test]
    fn thorough_finds_every_window(steps in windowed(), step in 1..20u64, jobs in jobs()) {
        let settings = Settings { step, margin: 30 * step, is_thorough: true, ..DEFAULTS };
        let answer = drive(settings, jobs, |cap, _| run(&steps, cap)).answer.unwrap();
        let caps = (1..=10_000 / step).map(|cap| cap * step);
        let by_outcome = caps.chunk_by(|&cap| run(&steps, cap).passed);
        let failing = (&by_outcome)
            .into_iter()
            .filter(|(passed, _)| !passed)
            .map(|(_, caps)| caps.minmax().into_option());
        let failing = failing.flatten().map(|(from, to)| Span { from, to }).collect_vec();
        prop_assert_eq!(
            [answer.minimum, answer.safe],
            [failing[0].to + step, failing[failing.len() - 1].to + step]
        );
        prop_assert_eq!(&answer.windows, &failing[1..]);
        prop_assert_eq!(answer.coverage(step), 1.0);
    }

    #[test]
    fn what_the_answer_calls_known_is_true(steps in windowed(), jobs in jobs()) {
        let answer = drive(DEFAULTS, jobs, |cap, _| run(&steps, cap)).answer.unwrap();
        let is_known = |&cap: &Mib| !answer.unknown.iter().any(|stretch| stretch.contains(cap));
        for cap in (1..5000).map(|cap| 2 * cap).filter(is_known) {
            let is_failing =
                cap < answer.minimum || answer.windows.iter().any(|window| window.contains(cap));
            prop_assert_eq!(run(&steps, cap).passed, !is_failing, "at {}", cap);
        }
    }
}
