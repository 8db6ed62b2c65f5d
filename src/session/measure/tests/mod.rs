//! The stages and their retries, on scripted trials.

mod adapting;
mod giving_way;
mod misleading;
mod varying;

use super::{Measurement, first_controls, measure_from};
use crate::cap::Method;
use crate::io::exit::{self, Status};
use crate::session::executor::Executor;
use crate::session::executor::scripted::{Scripted, ScriptedRun};
use crate::trial::samples::{crashes, finds_the_card_full, hangs, passes};
use crate::trial::{Ending, Evidence};
use crate::warnings::{BallastFinding, Warning};
use itertools::Itertools;

/// The case's measurement, or the status that it ends with.
fn measured(
    case: &Scripted,
    script: impl Fn(ScriptedRun) -> Evidence,
) -> Result<Measurement, Status> {
    let measure = |mut executor: Executor| {
        first_controls(&mut executor).and_then(|controls| measure_from(&mut executor, controls))
    };
    match case.run(script, measure) {
        Ok(mut measurements) => Ok(measurements.remove(0)),
        Err(error) => Err(exit::failure(error).status()),
    }
}

/// The minimum and the warnings of a case that must have an answer.
fn answer(case: &Scripted, script: impl Fn(ScriptedRun) -> Evidence) -> (u64, Vec<Warning>) {
    let measurement = measured(case, script).unwrap();
    (measurement.caps.minimum, measurement.warnings())
}

#[test]
fn the_controls_come_first_and_both_ends_of_the_bracket_are_repeated() {
    let case = Scripted::new("--jobs 1");
    let caps = measured(&case, |run| run.needs(1000)).unwrap().caps;
    assert_eq!([caps.minimum, caps.safe, caps.recommended], [1000, 1000, 1200]);
    assert_eq!(case.caps()[..3], [None; 3]);
    let times = case.caps().into_iter().counts();
    assert_eq!([None, Some(998), Some(1000)].map(|cap| times[&cap]), [3; 3]);
}

#[test]
fn a_first_control_that_does_not_pass_ends_the_case_with_its_cause() {
    type Script = fn(ScriptedRun) -> Evidence;
    let scripts: [(Script, _); 4] = [
        (|_| crashes(), Status::WorkloadFailed),
        (|_| hangs(), Status::WorkloadFailed),
        (|run| run.needs(9000), Status::DoesNotFit),
        (|_| Evidence { usages: Vec::new(), ..passes(1) }, Status::NoGpuUse),
    ];
    for (script, status) in scripts {
        let case = Scripted::new("--host-memory 0MiB");
        assert_eq!((measured(&case, script).err(), case.caps()), (Some(status), vec![None]));
    }
}

#[test]
fn a_crash_that_does_not_repeat_is_not_held_against_its_cap() {
    let case = Scripted::new("--jobs 1 --repeats 1");
    let script = |run: ScriptedRun| match (run.cap, run.earlier) {
        (Some(1000), 0) => crashes(),
        _ => run.needs(1000),
    };
    assert_eq!(answer(&case, script), (1000, vec![Warning::Flaky { trials: 1, at_value: None }]));
    let after_the_crash = case.caps().into_iter().skip_while(|&cap| cap != Some(1000));
    assert_eq!(after_the_crash.take(3).collect_vec(), [Some(1000), None, Some(1000)]);
}

#[test]
fn a_crash_that_repeats_after_a_fresh_control_counts() {
    let case = Scripted::new("--jobs 1 --repeats 1");
    let script = |run: ScriptedRun| match run.cap {
        Some(..1100) => crashes(),
        _ => passes(1000),
    };
    assert_eq!(answer(&case, script).0, 1100);
    assert_eq!(case.caps().into_iter().counts()[&Some(1098)], 2);
}

#[test]
fn a_workload_that_breaks_during_the_search_gets_no_answer() {
    let case = Scripted::new("--jobs 1 --repeats 1");
    let script = |run: ScriptedRun| match (run.cap, run.earlier) {
        (None, 0) => passes(1000),
        _ => crashes(),
    };
    assert_eq!(measured(&case, script).err(), Some(Status::WorkloadFailed));
}

#[test]
fn a_hang_counts_once_it_has_repeated_and_is_warned_of() {
    let case = Scripted::new("--jobs 1 --repeats 1 --step 1GiB");
    let script = |run: ScriptedRun| match run.cap {
        Some(..1526) => hangs(),
        _ => passes(1526),
    };
    assert_eq!(answer(&case, script), (2048, vec![Warning::Timeouts]));
    let hung = case.runs().into_iter().filter(|run| run.cap == Some(1024));
    // Each is given ten times as long as the control took.
    assert_eq!(hung.map(|run| run.timeout.as_secs()).collect_vec(), [100, 100]);
}

#[test]
fn a_card_that_is_full_for_a_moment_costs_only_a_trial() {
    let script = |run: ScriptedRun| match (run.cap, run.earlier) {
        (Some(1000), 0) => finds_the_card_full(),
        _ => run.needs(1000),
    };
    assert_eq!(answer(&Scripted::new("--jobs 1"), script), (1000, vec![]));
}

#[test]
fn a_card_that_stays_full_is_given_up_on_after_three_trials() {
    let case = Scripted::new("--jobs 1 --repeats 1");
    let script = |run: ScriptedRun| run.cap.map_or(passes(1000), |_| finds_the_card_full());
    assert_eq!(measured(&case, script).err(), Some(Status::CardBusy));
    assert_eq!(case.caps().into_iter().flatten().count(), 3);
}

#[test]
fn rounds_are_as_large_as_jobs_and_the_card_allow() {
    for (jobs, need, copies) in [(4, 1000, 4), (8, 2500, 3)] {
        let case = Scripted::new(&format!("--jobs {jobs}"));
        assert_eq!(answer(&case, |run| run.needs(need)), (need, vec![]));
        assert_eq!(case.runs().iter().map(|run| run.copies).max(), Some(copies));
    }
}

#[test]
fn copies_that_collide_go_on_alone() {
    let case = Scripted::new("--jobs 4");
    let script = |run: ScriptedRun| if run.copies > 1 { crashes() } else { run.needs(1000) };
    assert_eq!(answer(&case, script), (1000, vec![Warning::Collided { at_value: None }]));
    assert_eq!(case.runs().iter().map(|run| run.copies).dedup().collect_vec(), [1, 4, 1]);
}

#[test]
fn ballast_runs_last_and_is_warned_of_only_when_it_disagrees() {
    let disagreement = Warning::BallastDisagrees(BallastFinding::Minimum(1100));
    for (under_ballast, warnings) in [(1002, vec![]), (1100, vec![disagreement])] {
        let case = Scripted::new("--jobs 1 --verify");
        let need = |run: ScriptedRun| {
            if run.method == Method::GROUND_TRUTH { under_ballast } else { 1000 }
        };
        assert_eq!(answer(&case, |run| run.needs(need(run))), (1000, warnings));
        let methods = case.runs().into_iter().map(|run| run.method).dedup();
        assert_eq!(methods.collect_vec(), [Method::default(), Method::GROUND_TRUTH]);
    }
}

#[test]
fn a_frameworks_limit_that_does_nothing_gives_no_answer() {
    let case = Scripted::new("--method fraction");
    assert_eq!(measured(&case, |_| passes(1000)).err(), Some(Status::CapNotApplied));
    assert_eq!(case.caps(), [None, Some(1)]);
}

#[test]
fn a_servers_start_is_taken_from_the_trials_of_its_load() {
    let case = Scripted::new("--jobs 1 --ready-url http://127.0.0.1:{port}/ --load true");
    let script = |run: ScriptedRun| match run.needs(700) {
        start if start.has_succeeded() => {
            let whole = run.needs(1000);
            let ending = Ending::Served(if whole.has_succeeded() { 0 } else { 1 << 8 });
            Evidence { ending, startup: Some(Box::new(start)), ..whole }
        }
        never_ready => never_ready,
    };
    let measurement = measured(&case, script).unwrap();
    assert_eq!((measurement.caps.minimum, measurement.startup), (1000, Some(700)));
    assert_eq!(case.runs().len(), 9);
}

#[test]
fn a_server_that_wants_more_room_to_start_than_it_takes_is_given_a_cap_that_it_started_under() {
    let case =
        Scripted::new("--jobs 1 --repeats 1 --ready-url http://127.0.0.1:{port}/ --load true");
    let script = |run: ScriptedRun| {
        let mut start = if run.room >= 3000 { passes(700) } else { crashes() };
        start.counts.read_free_size = true;
        let startup = start.has_succeeded().then(|| Box::new(start.clone()));
        Evidence { startup, ..start }
    };
    assert_eq!(measured(&case, script).unwrap().startup, Some(3000));
}

#[test]
fn a_resumed_case_runs_only_the_trials_that_are_missing() {
    let whole = Scripted::new("--jobs 1");
    answer(&whole, |run| run.needs(1000));
    for done in 1..whole.caps().len() {
        let case = Scripted::new("--jobs 1");
        let void = Some(Status::CardBusy.because("a neighbour came"));
        let until_void = |run: ScriptedRun| match case.runs().len() > done {
            true => Evidence { problem: void.clone(), ..crashes() },
            false => run.needs(1000),
        };
        assert_eq!(measured(&case, until_void).err(), Some(Status::CardBusy));
        assert_eq!(answer(&case, |run| run.needs(1000)), (1000, vec![]));
        assert_eq!(case.caps(), whole.caps()[done..]);
    }
}
