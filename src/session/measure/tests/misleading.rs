//! Failures and slow runs that could send a search astray.

use super::measured;
use crate::session::executor::scripted::{Scripted, ScriptedRun};
use crate::trial::samples::{crashes, passes};
use crate::trial::{Ending, Evidence};
use itertools::Itertools;
use std::time::Duration;

#[test]
fn a_slow_fallback_counts_once_it_has_been_cut_short_twice() {
    let case = Scripted::new("--repeats 1 --step 1GiB --max-slowdown 3");
    let script = |run: ScriptedRun| match run.room {
        ..1526 => Evidence { ending: Ending::TooSlow, ..passes(526) },
        _ => passes(526),
    };
    assert_eq!(measured(&case, script).unwrap().caps.minimum, 2048);
    let slow = case.runs().into_iter().filter(|run| run.cap == Some(1024));
    // The control took 10 seconds.
    let limit = Some(Duration::from_secs(30));
    assert_eq!(slow.map(|run| run.too_slow_after).collect_vec(), [limit; 2]);
    assert!(case.runs().iter().all(|run| run.copies == 1));
}

#[test]
fn a_crash_does_not_erase_a_run_that_needed_more() {
    let case = Scripted::new("--jobs 3");
    let script = |run: ScriptedRun| match case.runs().len() {
        2 | 3 => run.needs(2526),
        5 => crashes(),
        _ => run.needs(626),
    };
    assert_eq!(measured(&case, script).unwrap().caps.minimum, 2526);
}
