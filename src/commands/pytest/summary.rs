//! The table of the largest tests, and what a reader should know beside it.

use super::result::{TestResult, is_a_fixture};
use crate::io::console::{printable, table};
use crate::io::words::{counted, or_empty};
use itertools::Itertools;
use std::cmp::Reverse;

const LARGEST_SHOWN: usize = 10;
/// How many new tests are named.
const MOST_NAMED: usize = 50;

/// Counts those of `results` that use the GPU, as in "3 tests and 1 shared fixture".
pub fn users(results: &[TestResult]) -> String {
    let (fixtures, tests): (Vec<_>, Vec<_>) =
        results.iter().filter(|it| it.uses_gpu).partition(|it| is_a_fixture(&it.test));
    let fixtures = (!fixtures.is_empty()).then(|| counted(fixtures.len() as u64, "shared fixture"));
    [counted(tests.len() as u64, "test")].into_iter().chain(fixtures).join(" and ")
}

/// The largest of the tests in `results` that use the GPU.
pub fn largest(results: &[TestResult], gpu: &str) -> String {
    let users = results.iter().filter(|it| it.uses_gpu);
    let users = users.sorted_by_key(|it| (Reverse(it.mib), &it.test)).collect_vec();
    if users.is_empty() {
        return "No test was measured using the GPU.".into();
    }
    let row = |it: &&TestResult| {
        let name = printable(&it.test) + if it.failure.is_some() { "  (over)" } else { "" };
        [it.mib.to_string(), or_empty(it.baseline_mib), or_empty(it.budget_mib), name]
    };
    let rows = users.iter().take(LARGEST_SHOWN).map(row);
    format!(
        "{} used the GPU ({gpu}). The largest:\n{}",
        self::users(results),
        table(["Adds MiB", "Baseline", "Budget", "Test"], 0..3, rows)
    )
}

/// Names the tests that the baseline does not gate, and those that it gates too loosely.
pub fn baseline_notes(results: &[&TestResult]) -> Vec<String> {
    let new = named(results, |it| it.uses_gpu && it.baseline_mib.is_none()).map(|names| {
        format!("New to the baseline, and so not held to it. Add them with --vram-update:{names}")
    });
    let shrunk = named(results, |it| it.has_shrunk).map(|names| {
        format!("Well under the baseline, and free to grow back until --vram-update:{names}")
    });
    new.into_iter().chain(shrunk).collect()
}

/// A line for each of `results` that is `wanted`, if there are any.
fn named(results: &[&TestResult], wanted: impl Fn(&TestResult) -> bool) -> Option<String> {
    let all = results.iter().filter(|it| wanted(it)).sorted_by_key(|it| &it.test).collect_vec();
    let line = |it: &&&TestResult| format!("\n  {} ({} MiB)", printable(&it.test), it.mib);
    let rest = all.get(MOST_NAMED).map(|_| format!("\n  and {} more", all.len() - MOST_NAMED));
    (!all.is_empty()).then(|| all.iter().take(MOST_NAMED).map(line).chain(rest).collect())
}
