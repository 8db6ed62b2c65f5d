//! What `fit` answers for a need that varies, on scripted trials.

use super::{ONCE, ROOM, case, fitted, linear, n};
use crate::io::size::Mib;
use crate::session::executor::scripted::{Scripted, ScriptedRun};
use crate::trial::Evidence;
use fastrand::Rng;
use std::cell::RefCell;

#[test]
fn a_value_that_fails_only_at_times_counts_as_failing() {
    let script = |run: ScriptedRun| match (n(run), run.earlier) {
        (88, 1) => run.needs(ROOM + 6),
        _ => linear(run),
    };
    let row = fitted(&case("--jobs 1"), script).unwrap();
    assert!((78..88).contains(&row["largest"].as_u64().unwrap()), "{row}");
    assert_eq!((row["next"].as_u64(), row["warnings"].as_str()), (Some(88), Some("unsteady")));
}

#[test]
fn a_need_that_varies_gets_a_value_that_holds_in_every_run() {
    for (seed, flags) in (0..20).zip([ONCE, "--jobs 2"].into_iter().cycle()) {
        let (case, random) = (case(flags), RefCell::new(Rng::with_seed(seed)));
        // Up to 100 always fits, and up to 200 does with luck.
        let script = |run: ScriptedRun| {
            let mib = ROOM - 3000 + n(run) * random.borrow_mut().u64(1500..=3000) / 100;
            let mut evidence = run.needs(mib);
            evidence.counts.distinct_bytes = mib;
            evidence
        };
        let row = fitted(&case, script).unwrap();
        assert!((60..=100).contains(&row["largest"].as_u64().unwrap()), "{seed}: {row}");
        assert!(row["needs_mib"].as_str().unwrap().split(';').count() >= 21);
        assert!(case.runs().len() <= 110, "{seed}: {}", case.runs().len());
    }
}

#[test]
fn what_a_control_needed_counts_against_a_value_whose_capped_runs_were_lucky() {
    let (case, turn) = (case(ONCE), std::cell::Cell::new(0));
    // Only the runs with no cap meet the large input, with which 88 is the most that fits.
    let script = |run: ScriptedRun| {
        turn.set(turn.get() + 1);
        let mib = 626 + n(run) * if run.cap == Some(ROOM) { 20 } else { 37 } + 2 * (turn.get() % 3);
        let mut evidence = run.needs(mib);
        evidence.counts.distinct_bytes = turn.get();
        evidence
    };
    let largest = fitted(&case, script).unwrap()["largest"].as_u64().unwrap();
    assert!((40..=88).contains(&largest), "{largest}");
}

/// A run that needs `mib`, and fills what else it sees free, up to a peak of `top`. Its tensors differ
/// each time. One run in five has to drop its cache, and then shows a lower level.
fn benchmarking(run: ScriptedRun, mib: Mib, top: Mib, random: &mut Rng) -> Evidence {
    let mut evidence = run.needs(top.min(run.room - 18).max(mib));
    evidence.counts.read_free_size = true;
    evidence.counts.distinct_tensor_bytes = random.u64(1..);
    if evidence.has_succeeded() && top > run.room && random.u8(..5) == 0 {
        evidence.counts.cap_refusals = 1;
        evidence.usages[0].levels.highest_retry = Some(mib - random.u64(0..200));
    }
    evidence
}

#[test]
fn workspaces_that_fill_the_cap_do_not_count_against_a_value() {
    for (seed, flags) in (0..20).zip([ONCE, "--jobs 2"].into_iter().cycle()) {
        let case = Scripted::to_fit(2048, "1..64", flags).with_card(81_079);
        let random = RefCell::new(Rng::with_seed(seed));
        // ResNet-50 in cuDNN's benchmark mode, with an H200's figures.
        let script = |run| {
            benchmarking(run, 874 + 70 * n(run), 528 + 406 * n(run), &mut random.borrow_mut())
        };
        let row = fitted(&case, script).unwrap();
        assert_eq!([&row["largest"], &row["next"]], [13, 14], "{seed}: {row}");
        assert_eq!([&row["reason"], &row["warnings"]], ["ran out of memory", "unsteady"]);
        assert!(row["needs_mib"].as_str().is_none_or(str::is_empty), "{row}");
        assert!(case.runs().len() <= 40, "{seed}: {}", case.runs().len());
    }
}

#[test]
fn a_value_that_keeps_passing_above_a_failure_is_the_answer_and_names_it() {
    let mut passed_over = 0;
    // On an H200, ResNet-50 in benchmark mode failed with a batch of 14, and passed with 16.
    for gap in 2..16 {
        let case = Scripted::to_fit(2048, "1..64", "--jobs 3").with_card(81_079);
        let random = RefCell::new(Rng::with_seed(gap));
        let script = |run| {
            let mib = if n(run) == gap { 1900 } else { 700 + 70 * n(run) };
            benchmarking(run, mib, 528 + 406 * n(run), &mut random.borrow_mut())
        };
        let row = fitted(&case, script).unwrap();
        assert!(row["largest"] == 16 || row["next"] == gap, "{gap}: {row}");
        if row["largest"] == 16 && case.runs().into_iter().any(|run| n(run) == gap) {
            assert_eq!(row["smaller_failures"], gap.to_string());
            passed_over += 1;
        }
    }
    assert!(passed_over > 0);
}

/// A run of a pool with no tensors that needs `mib`, and caches three times that if it can.
fn caching(run: ScriptedRun, mib: Mib) -> Evidence {
    let mut evidence = run.needs((3 * mib).min(run.room).max(mib));
    evidence.counts.distinct_bytes = mib;
    if evidence.has_succeeded() && 3 * mib > run.room {
        (evidence.counts.cap_refusals, evidence.counts.reclaims) = (1, 1);
        evidence.usages[0].levels.highest_retry = Some(mib);
    }
    evidence
}

#[test]
fn a_need_that_varies_behind_a_workspace_or_a_cache_gets_a_value_that_seldom_fails() {
    const SEARCHES: u64 = 30;
    // Up to 100 always fits, and up to 200 does with luck.
    let need = |value: u64, random: &mut Rng| ROOM - 3000 + value * random.u64(1500..=3000) / 100;
    for has_a_workspace in [true, false] {
        let mut failures = 0;
        for (seed, flags) in (0..SEARCHES).zip([ONCE, "--jobs 2"].into_iter().cycle()) {
            let (case, random) =
                (case(flags).with_card(81_079), RefCell::new(Rng::with_seed(seed)));
            let script = |run| {
                let random = &mut *random.borrow_mut();
                let mib = need(n(run), random);
                if has_a_workspace {
                    benchmarking(run, mib, 4 * mib, random)
                } else {
                    caching(run, mib)
                }
            };
            let largest = fitted(&case, script).unwrap()["largest"].as_u64().unwrap();
            assert!((60..=115).contains(&largest) && case.runs().len() <= 160, "{seed}: {largest}");
            failures += (0..100).filter(|_| need(largest, &mut random.borrow_mut()) > ROOM).count();
        }
        // That is 2 runs in 100, with none of the margin.
        assert!(failures as u64 <= 2 * SEARCHES, "{has_a_workspace}: {failures}");
    }
}
