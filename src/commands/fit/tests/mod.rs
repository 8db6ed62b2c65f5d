//! Which trials `fit` runs, and the answer that it reaches, on scripted trials.

mod varying;

use super::{answer, trials};
use crate::cap::Method;
use crate::io::exit::{self, Status};
use crate::io::size::Mib;
use crate::session::executor::scripted::{Scripted, ScriptedRun};
use crate::trial::Evidence;
use crate::trial::samples::{crashes, finds_the_card_full, going_without, hangs, passes};
use itertools::Itertools;
use serde_json::Value;

const ONCE: &str = "--jobs 1 --repeats 1";
/// What a cap of 4 GiB leaves a trial, after the usual margin.
const ROOM: Mib = 3896;

/// A case with a cap of 4 GiB, and values from 1 to 512.
fn case(flags: &str) -> Scripted {
    Scripted::to_fit(4096, "1..512", flags)
}

/// The case's row of `fit.csv`, or the status that it ends with.
fn fitted(case: &Scripted, script: impl Fn(ScriptedRun) -> Evidence) -> Result<Value, Status> {
    case.run(script, |mut executor| {
        let case = executor.prepared().case;
        let goal = case.fit.as_ref().unwrap();
        let found = trials::search(&mut executor, goal, case.fit_room().unwrap());
        let found = found.map_err(|error| exit::failure(error).status())?;
        let row = found.row(&found.warnings(&executor, "n"), answer::row_of_case(case, None));
        Ok(serde_json::to_value(row).unwrap())
    })
}

/// The cells of that row in these `columns`, with spaces between them. An empty one is a dash.
fn cells(case: &Scripted, script: impl Fn(ScriptedRun) -> Evidence, columns: &str) -> String {
    let row = fitted(case, script).unwrap();
    let cell = |column| match &row[column] {
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::String(_) | Value::Null => "-".into(),
        number => number.to_string(),
    };
    columns.split(' ').map(cell).join(" ")
}

fn n(run: ScriptedRun) -> u64 {
    run.value.unwrap()
}

/// A program whose need grows in a straight line. It fits up to 88.
fn linear(run: ScriptedRun) -> Evidence {
    run.needs(626 + 37 * n(run))
}

/// The caps of the trials of `value`, in order. A control has none.
fn caps_at(case: &Scripted, value: u64) -> Vec<Option<Mib>> {
    case.runs().into_iter().filter(|&run| n(run) == value).map(|run| run.cap).collect()
}

#[test]
fn both_ends_are_repeated_and_only_the_largest_value_gets_a_control() {
    for jobs in ["--jobs 1", "--jobs 4"] {
        let case = case(jobs);
        assert_eq!(cells(&case, linear, "largest next limited_by warnings"), "88 89 memory -");
        assert_eq!(caps_at(&case, 88).into_iter().flatten().collect_vec(), [ROOM; 3]);
        assert_eq!(caps_at(&case, 89), [Some(ROOM); 3]);
        let controls = case.runs().into_iter().filter(|run| run.cap.is_none());
        assert_eq!(controls.map(n).collect_vec(), [88]);
    }
}

#[test]
fn linear_and_quadratic_growth_take_six_trials_at_most() {
    type Growth = fn(u64) -> Mib;
    let programs: [(_, Growth, _); 4] = [
        ("1..512", |n| 100 + 37 * n, "88"),
        ("1..1000", |n| 1200 + 5 * n, "434"),
        ("1..256", |n| 300 + n * n / 2, "78"),
        ("128..32768:128", |n| 500 + n / 16 + n * n / 65536, "11776"),
    ];
    for (range, growth, largest) in programs {
        let case = Scripted::to_fit(4096, range, ONCE);
        // The driver rounds a block up to 2 MiB, and a context takes 526.
        let script = |run: ScriptedRun| run.needs(526 + growth(n(run)).next_multiple_of(2));
        assert_eq!(cells(&case, script, "largest"), largest);
        assert!(case.runs().len() <= 6, "{:?}", case.runs());
    }
}

#[test]
fn a_failure_that_does_not_repeat_sets_no_limit() {
    let case = case(ONCE);
    let script = |run| if case.runs().len() == 2 { crashes() } else { linear(run) };
    assert_eq!(cells(&case, script, "largest warnings"), "88 flaky");
}

#[test]
fn a_program_that_needs_less_from_some_value_on_still_fits_there() {
    let script = |run: ScriptedRun| {
        let mut evidence = passes(526 + if n(run) < 20 { 1000 + n(run) } else { 10 * n(run) });
        evidence.counts.read_free_size = true;
        evidence
    };
    let case = Scripted::to_fit(4096, "1..40", ONCE);
    assert_eq!(cells(&case, script, "largest limited_by"), "40 range");
}

#[test]
fn a_program_that_checks_what_is_free_is_limited_by_memory() {
    let script = |run: ScriptedRun| {
        let mut evidence = passes(526);
        evidence.counts.read_free_size = true;
        if run.room < 526 + 37 * n(run) {
            evidence.ending = crashes().ending;
        }
        evidence
    };
    assert_eq!(
        cells(&Scripted::to_fit(4096, "1..200", ONCE), script, "largest limited_by reason"),
        "91 memory exited with code 1, and passes with no cap"
    );
}

#[test]
fn a_value_that_goes_without_does_not_fit_unless_a_part_is_allowed() {
    let script = |run| match linear(run) {
        whole if whole.has_succeeded() => whole,
        _ => going_without(passes(700)),
    };
    let fit = |flags| cells(&Scripted::to_fit(4096, "1..150", flags), script, "largest limited_by");
    assert_eq!(fit(ONCE), "88 whole_job");
    assert_eq!(fit("--allow-partial"), "150 range");
}

#[test]
fn a_hang_counts_once_it_has_repeated_after_a_control() {
    let case = case(ONCE);
    let script = |run| if linear(run).has_succeeded() { linear(run) } else { hangs() };
    assert_eq!(cells(&case, script, "largest next"), "88 89");
    assert_eq!(caps_at(&case, 89), [Some(ROOM), None, Some(ROOM)]);
}

#[test]
fn a_program_that_is_broken_at_its_lowest_value_has_no_answer() {
    let case = case(ONCE);
    assert_eq!(fitted(&case, |_| crashes()).err(), Some(Status::WorkloadFailed));
    assert_eq!(case.caps(), [Some(ROOM), None]);
}

#[test]
fn a_card_that_is_full_for_a_moment_sets_no_limit_and_one_that_stays_full_gives_no_answer() {
    let once = case(ONCE);
    let script = |run| if once.runs().len() == 2 { finds_the_card_full() } else { linear(run) };
    assert_eq!(cells(&once, script, "largest warnings"), "88 -");
    assert_eq!(fitted(&case(ONCE), |_| finds_the_card_full()).err(), Some(Status::CardBusy));
}

#[test]
fn copies_that_collide_set_no_limit() {
    let script = |run: ScriptedRun| if run.copies > 1 { crashes() } else { linear(run) };
    assert_eq!(cells(&case("--jobs 4"), script, "largest warnings"), "88 collided");
}

#[test]
fn ballast_is_warned_of_only_when_it_disagrees_at_either_end() {
    let under_ballast =
        [(626, "agrees -"), (700, "differs ballast_disagrees"), (500, "differs ballast_disagrees")];
    for (base, expected) in under_ballast {
        let script = |run: ScriptedRun| match run.method == Method::GROUND_TRUTH {
            true => run.needs(base + 37 * n(run)),
            false => linear(run),
        };
        assert_eq!(cells(&case("--verify"), script, "ballast warnings"), expected);
    }
}

#[test]
fn a_resumed_case_runs_only_the_trials_that_are_missing() {
    let trials = |case: &Scripted| case.runs().iter().map(|run| (run.value, run.cap)).collect_vec();
    let whole = case("--jobs 1");
    fitted(&whole, linear).unwrap();
    for done in 1..whole.runs().len() {
        let case = case("--jobs 1");
        let void = Some(Status::CapNotApplied.because("a process escaped"));
        let until_void = |run| match case.runs().len() > done {
            true => Evidence { problem: void.clone(), ..crashes() },
            false => linear(run),
        };
        assert_eq!(fitted(&case, until_void).err(), Some(Status::CapNotApplied));
        assert_eq!(cells(&case, linear, "largest"), "88");
        assert_eq!(trials(&case), trials(&whole)[done..]);
    }
}
