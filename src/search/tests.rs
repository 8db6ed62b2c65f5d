use super::*;
use proptest::prelude::*;

const DEFAULTS: Settings = Settings { step: 2, repeats: 3, limit: 81_079, margin: 200 };

/// Runs a search to its end. Returns it, its answer and the caps that it tried.
fn drive(
    settings: Settings,
    start: Start,
    mut passes: impl FnMut(Mib) -> bool,
) -> (Search, Option<Answer>, Vec<Mib>) {
    let mut search = Search::new(settings, start);
    let mut tried = Vec::new();
    loop {
        match search.next() {
            Next::Try(cap) => {
                assert!((1..=settings.limit).contains(&cap), "cap {cap} is out of range");
                assert!(tried.len() < 20_000, "the search does not end");
                tried.push(cap);
                search.observe(cap, passes(cap));
            }
            Next::Found(answer) => return (search, Some(answer), tried),
            Next::NothingPasses => return (search, None, tried),
        }
    }
}

#[test]
fn both_ends_are_repeated_and_the_recommended_cap_is_run() {
    let (search, answer, tried) = drive(DEFAULTS, Start::Peak(9322), |cap| cap >= 1642);
    assert_eq!(answer, Some(Answer { minimum: 1642, safe: 1642, recommended: 1842, unsteady: 0 }));
    assert_eq!(search.tally(1642), Tally { passes: 3, failures: 0 });
    assert_eq!(search.tally(1640), Tally { passes: 0, failures: 3 });
    assert_eq!((tried[0], tried[tried.len() - 1]), (9322, 1842));
}

#[test]
fn a_failing_peak_is_doubled_up_to_the_limit() {
    let (_, answer, tried) = drive(Settings { limit: 3001, ..DEFAULTS }, Start::Peak(600), |_| false);
    assert_eq!((answer, tried), (None, vec![600, 1200, 2400, 3001]));
}

#[test]
fn a_window_at_the_recommended_cap_raises_the_safe_cap() {
    let (_, answer, _) = drive(DEFAULTS, Start::Peak(2000), |cap| cap >= 700 && !(880..=940).contains(&cap));
    assert_eq!(answer, Some(Answer { minimum: 700, safe: 942, recommended: 1142, unsteady: 0 }));
}

#[test]
fn disagreeing_runs_raise_the_answer_and_ask_for_six_passes() {
    let mut runs_at_edge = 0;
    let (search, answer, _) = drive(DEFAULTS, Start::Peak(1200), |cap| {
        runs_at_edge += u32::from(cap == 1000);
        cap > 1000 || (cap == 1000 && runs_at_edge == 1)
    });
    assert_eq!(answer, Some(Answer { minimum: 1002, safe: 1002, recommended: 1202, unsteady: 2 }));
    assert_eq!(search.tally(1002).passes, 6);
}

#[test]
fn a_right_guess_takes_two_trials() {
    let settings = Settings { repeats: 1, margin: 0, ..DEFAULTS };
    assert_eq!(drive(settings, Start::Guess(900), |cap| cap >= 900).2, [900, 898]);
    assert_eq!(Search::new(settings, Start::Guess(900)).trials_left(), 2);
}

fn any_start() -> impl Strategy<Value = Start> {
    prop_oneof![(1..6000u64).prop_map(Start::Peak), (1..6000u64).prop_map(Start::Guess)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_rigid_program_gets_its_need_rounded_up_to_a_step(need in 1..5000u64, step in 1..70u64, start in any_start()) {
        let (_, answer, tried) = drive(Settings { step, ..DEFAULTS }, start, |cap| cap >= need);
        prop_assert_eq!(answer.map(|answer| answer.minimum), Some(need.next_multiple_of(step)));
        prop_assert!(tried.len() <= 34);
    }

    #[test]
    fn whatever_a_program_does_the_answer_was_really_run(
        step in 1..70u64, repeats in 1..4u32, margin in 0..300u64, limit in 1..7000u64, start in any_start(),
        need in 1..5000u64, noise in prop::collection::vec(0..400u64, 1..40),
    ) {
        let mut noise = noise.into_iter().cycle();
        let settings = Settings { step, repeats, limit, margin };
        let (search, answer, _) = drive(settings, start, |cap| cap >= need + noise.next().unwrap());
        let Some(Answer { minimum, safe, recommended, .. }) = answer else {
            prop_assert!(search.tally(limit).failures > 0);
            return Ok(());
        };
        for cap in [minimum, safe] {
            prop_assert!(search.tally(cap).passes >= repeats && search.tally(cap).failures == 0);
        }
        prop_assert!(minimum <= step || search.tally(minimum - step).failures > 0);
        prop_assert!(search.failure_under(Mib::MAX) < safe);
        prop_assert!(recommended > limit || search.tally(recommended).passes > 0);
    }
}
