//! Which trials `check` runs, and the verdict that it reaches, on scripted trials.

use super::try_case;
use crate::commands::check::{CaseLimit, CheckResult, Finding, Record};
use crate::io::exit::Status;
use crate::judge::Verdict;
use crate::session::executor::scripted::{Scripted, ScriptedRun};
use crate::trial::Evidence;
use crate::trial::samples::{crashes, finds_the_card_full, going_without, hangs, passes};
use crate::warnings::Warning;
use std::ops::Range;

const BUDGET: Option<u64> = Some(1024);

/// The case's result against its budget and `record`, or the status that it ends with.
fn checked(
    case: &Scripted,
    record: Option<&Record>,
    script: impl Fn(ScriptedRun) -> Evidence,
) -> Result<CheckResult, Status> {
    let limit = CaseLimit::of(&case.case.options, record).unwrap();
    let tried = case.run(script, |executor| try_case(executor, Some(&limit))).unwrap();
    let mut result = CheckResult::new(&case.case, record);
    result.warnings = tried.warnings;
    result.decide(&tried.finding.map_err(|failure| failure.status())?, &limit);
    Ok(result)
}

/// A case with a budget of 1 GiB.
fn budgeted(flags: &str) -> Scripted {
    Scripted::new(&format!("--budget 1GiB --jobs 1 --repeats 1 {flags}"))
}

/// The baseline's entry for a program that needs 1000 MiB.
fn baseline() -> Record {
    let tried = Scripted::new("").run(|run| run.needs(1000), |executor| try_case(executor, None));
    match tried.unwrap().finding {
        Ok(Finding::Searched { record, .. }) => *record,
        _ => panic!("it was not searched"),
    }
}

#[test]
fn a_case_that_fits_its_budget_costs_a_trial_and_a_control() {
    let case = budgeted("");
    let result = checked(&case, None, |run| run.needs(1000)).unwrap();
    assert_eq!((result.verdict, result.peak_mib), (Verdict::Fits, Some(1000)));
    assert_eq!(case.caps(), [BUDGET, None]);
}

#[test]
fn a_case_that_is_over_fails_twice_around_a_control_and_is_then_searched() {
    let case = budgeted("");
    let result = checked(&case, None, |run| run.needs(1500)).unwrap();
    assert_eq!((result.verdict, result.minimum_mib), (Verdict::Over, Some(1500)));
    assert_eq!(case.caps()[..3], [BUDGET, None, BUDGET]);
}

#[test]
fn one_odd_trial_is_never_red() {
    let odd: [fn(ScriptedRun) -> Evidence; 3] = [|_| crashes(), |_| hangs(), |run| run.needs(1500)];
    for odd in odd {
        let case = budgeted("");
        let is_first = || case.runs().len() == 1;
        let result = checked(&case, None, |run| if is_first() { odd(run) } else { passes(900) });
        let CheckResult { verdict, warnings, .. } = result.unwrap();
        assert_eq!((verdict, &case.caps()[..3]), (Verdict::Fits, &[BUDGET, None, BUDGET][..]));
        assert!(matches!(warnings[..], [Warning::SecondTry { cap: Some(1024), .. }, ..]));
    }
}

#[test]
fn a_program_that_is_broken_with_no_cap_is_not_called_too_large() {
    for broken in [crashes, hangs] {
        let case = budgeted("");
        assert_eq!(checked(&case, None, |_| broken()).err(), Some(Status::WorkloadFailed));
        assert_eq!(case.caps(), [BUDGET, None]);
    }
}

#[test]
fn a_program_that_hangs_when_it_is_short_is_over() {
    let script = |run: ScriptedRun| match run.cap {
        Some(..1126) => hangs(),
        _ => passes(1126),
    };
    let result = checked(&budgeted("--step 512MiB"), None, script).unwrap();
    assert_eq!((result.verdict, result.minimum_mib), (Verdict::Over, Some(1536)));
}

#[test]
fn a_program_that_has_outgrown_the_card_is_over_with_no_minimum() {
    let case = budgeted("--host-memory 0MiB");
    let result = checked(&case, None, |run| run.needs(9000)).unwrap();
    assert_eq!((result.verdict, result.minimum_mib), (Verdict::Over, None));
    assert_eq!(case.caps(), [BUDGET, None, BUDGET]);
}

#[test]
fn a_full_card_is_tried_three_times_and_gives_no_verdict() {
    let case = budgeted("");
    assert_eq!(checked(&case, None, |_| finds_the_card_full()).err(), Some(Status::CardBusy));
    assert_eq!(case.caps(), [BUDGET; 3]);
}

#[test]
fn a_pass_that_went_without_must_prove_its_job_against_two_controls() {
    let without = |launches| {
        move |run: ScriptedRun| {
            let mut evidence =
                if run.room < 1500 { going_without(passes(900)) } else { passes(1500) };
            evidence.counts.launches = if run.room < 1500 { launches } else { 100 };
            evidence
        }
    };
    let case = budgeted("");
    assert_eq!(checked(&case, None, without(100)).unwrap().verdict, Verdict::Fits);
    assert_eq!(case.caps(), [BUDGET, None, None]);
    let result = checked(&budgeted(""), None, without(99)).unwrap();
    assert_eq!((result.verdict, result.minimum_mib), (Verdict::Over, Some(1500)));
}

#[test]
fn a_pass_with_no_room_for_a_control_is_not_green() {
    let script = |run: ScriptedRun| run.cap.map_or(run.needs(9000), |_| passes(900));
    assert_eq!(
        checked(&budgeted("--host-memory 0MiB"), None, script).err(),
        Some(Status::DoesNotFit)
    );
}

#[test]
fn a_slowdown_is_counted_from_a_control_that_runs_first() {
    let case = budgeted("--max-slowdown 2");
    assert_eq!(checked(&case, None, |run| run.needs(1000)).unwrap().verdict, Verdict::Fits);
    assert_eq!(case.caps(), [None, BUDGET]);
}

#[test]
fn a_baseline_allows_its_tolerance_and_no_more() {
    let (case, record) = (Scripted::new("--jobs 1"), baseline());
    assert_eq!(
        checked(&case, Some(&record), |run| run.needs(1016)).unwrap().verdict,
        Verdict::Fits
    );
    let [ScriptedRun { cap, timeout, .. }] = case.runs()[..] else { panic!("{:?}", case.caps()) };
    assert_eq!((cap, timeout.as_secs()), (Some(1016), 100));

    let result = checked(&Scripted::new(""), Some(&record), |run| run.needs(1018)).unwrap();
    assert_eq!((result.verdict, result.growth_mib), (Verdict::Over, Some(18)));
}

#[test]
fn a_program_that_has_stopped_launching_kernels_does_not_fit_its_baseline() {
    let mut idle = passes(600);
    (idle.counts.launches, idle.counts.gpus_with_kernels) = (0, 0);
    let result = checked(&Scripted::new(""), Some(&baseline()), |_| idle.clone());
    assert_eq!(result.err(), Some(Status::NoGpuUse));
}

#[test]
fn a_peak_is_over_only_if_two_runs_with_no_cap_are() {
    let cases: [(&[u64], _, _); 3] = [
        (&[1024], Verdict::Fits, 1024),
        (&[1500, 900, 900], Verdict::Fits, 900),
        (&[1500, 1100], Verdict::Over, 1500),
    ];
    for (peaks, verdict, peak) in cases {
        let case = budgeted("--metric peak");
        let result = checked(&case, None, |run| passes(peaks[run.earlier])).unwrap();
        assert_eq!((result.verdict, result.peak_mib), (verdict, Some(peak)));
        assert_eq!(case.caps(), vec![None; peaks.len()]);
    }
}

/// A program that needs anything from `least` to 1000 MiB more.
fn varying(least: u64, seed: u64) -> impl Fn(ScriptedRun) -> Evidence {
    let random = std::cell::RefCell::new(fastrand::Rng::with_seed(seed));
    move |run| {
        let mib = least + random.borrow_mut().u64(0..=1000);
        let mut evidence = run.needs(mib);
        evidence.counts.distinct_bytes = mib;
        evidence
    }
}

#[test]
fn a_need_that_varies_does_not_pass_its_budget_by_luck() {
    for seed in 0..10 {
        let verdict = |budget| {
            let case = Scripted::new(&format!("--budget {budget}MiB --jobs 1"));
            checked(&case, None, varying(2000, seed)).unwrap().verdict
        };
        assert_eq!([verdict(2700), verdict(3000)], [Verdict::Over, Verdict::Fits], "{seed}");
    }
}

/// The same program, with a cache that fills any cap. It also fails under the caps of `window`.
fn with_a_cache(least: u64, window: Range<u64>, seed: u64) -> impl Fn(ScriptedRun) -> Evidence {
    let bare = varying(least, seed);
    move |run| {
        let mut evidence =
            if window.contains(&run.room) { run.needs(window.end) } else { bare(run) };
        if evidence.has_succeeded() {
            let usage = &mut evidence.usages[0];
            usage.peak = run.room.min(8000);
            usage.levels.highest_allowed = usage.peak;
            usage.levels.lowest_denied = (run.room < 8000).then_some(run.room + 1);
        }
        evidence
    }
}

#[test]
fn a_need_that_is_sampled_under_caps_is_judged_by_the_runs_that_failed() {
    for seed in 0..4 {
        let program = |least, seed| with_a_cache(least, 0..0, seed);
        let tried = Scripted::new("").run(program(2000, seed), |executor| try_case(executor, None));
        let Ok(Finding::Searched { record, .. }) = tried.unwrap().finding else { panic!() };
        let verdict = |flags, record, least| {
            checked(&Scripted::new(flags), record, program(least, 100 + seed)).unwrap().verdict
        };
        let by_budget = ["--budget 3000MiB", "--budget 2700MiB"].map(|it| verdict(it, None, 2000));
        let by_baseline = [2000, 3000].map(|least| verdict("", Some(&record), least));
        assert_eq!([by_budget, by_baseline], [[Verdict::Fits, Verdict::Over]; 2], "{seed}");
    }
}

#[test]
fn a_budget_in_a_window_is_over_although_every_sample_is_within_it() {
    let case = Scripted::new("--budget 7000MiB --jobs 1");
    let result = checked(&case, None, with_a_cache(2000, 6000..8000, 1)).unwrap();
    assert!(result.minimum_mib < Some(4000), "{:?}", result.minimum_mib);
    assert_eq!(result.verdict, Verdict::Over);
    assert!(result.message.headline().contains("But it fails with the 7000 MiB of its budget"));
}

/// The verdict against 1 GiB on a program whose runs need these sizes, and then the last for ever.
fn in_turn(flags: &str, sizes: &[u64]) -> Verdict {
    let case = Scripted::new(&format!("--budget 1GiB --jobs 1 {flags}"));
    let script = |run: ScriptedRun| {
        let mib = sizes[(case.runs().len() - 1).min(sizes.len() - 1)];
        let mut evidence = run.needs(mib);
        evidence.counts.distinct_bytes = mib;
        evidence
    };
    checked(&case, None, script).unwrap().verdict
}

#[test]
fn a_run_out_of_memory_and_then_a_pass_are_looked_into() {
    assert_eq!(in_turn("", &[2500, 626, 626, 2500, 626, 2500, 626, 2500, 626]), Verdict::Over);
    assert_eq!(in_turn("--metric peak", &[2500, 626, 700, 2500, 626]), Verdict::Over);
}

#[test]
fn one_run_over_a_budget_is_red_only_if_the_others_come_near_it() {
    let spread = [700, 1000, 800, 900, 650, 1000, 700, 1100, 650, 950, 700, 1000, 650];
    assert_eq!(in_turn("", &spread), Verdict::Over);
    assert_eq!(in_turn("", &[700, 720, 710, 730, 700, 720, 710, 1100, 700]), Verdict::Fits);
}

#[test]
fn two_failures_under_a_budget_stand_even_if_no_sample_is_over_it() {
    assert_eq!(in_turn("", &[2500, 626, 2500, 630, 640, 650, 626]), Verdict::Over);
}

#[test]
fn a_need_that_varies_is_held_to_the_distribution_in_its_baseline() {
    for seed in 0..10 {
        let tried = Scripted::new("").run(varying(2000, seed), |executor| try_case(executor, None));
        let Ok(Finding::Searched { record, .. }) = tried.unwrap().finding else { panic!() };
        for flags in ["", "--metric peak"] {
            let check =
                |least| checked(&Scripted::new(flags), Some(&record), varying(least, 100 + seed));
            assert_eq!(check(2000).unwrap().verdict, Verdict::Fits, "{seed} {flags}");
            // Nearly every run of this one is still within the baseline's limit.
            assert_eq!(check(2500).unwrap().verdict, Verdict::Over, "{seed} {flags}");
        }
    }
}
