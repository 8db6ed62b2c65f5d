//! Finds one case's largest value with no GPU: the largest whose estimated cap to ask for fits.

use super::answer::allow_for_the_models_limit;
use super::words::{self, FitText};
use crate::io::console::{self, printable};
use crate::io::exit::{Failure, Status};
use crate::io::progress_bar;
use crate::io::size::Mib;
use crate::results::{FitRow, Folder, LimitedBy, rounded};
use crate::scenario::FitGoal;
use crate::search::largest::{Edge, Largest, LevelLimit, Sighting};
use crate::session::PreparedCase;
use crate::session::estimate;
use crate::warnings::{StoredCodes, Warning};
use anyhow::Result;
use std::collections::BTreeMap;

/// What is kept of the estimate of one value.
struct ValueEstimate {
    minimum: Mib,
    /// See [`estimate::Estimate::need`].
    need: Mib,
    peak: Option<Mib>,
    is_a_lower_bound: bool,
    warnings: Vec<Warning>,
    find_command: String,
}

/// Searches the range of `goal`, and fills the answer into `row`. The outer error ends the whole run.
pub fn search(
    prepared: &PreparedCase,
    goal: &FitGoal,
    row: &mut FitRow,
    folder: &mut Folder,
) -> Result<Result<FitText, Failure>> {
    let limits = [LevelLimit { level: goal.cap as f64 + 1.0, precision: 2.0 }];
    let mut values = BTreeMap::<u64, Result<ValueEstimate, Failure>>::new();
    let edge = loop {
        let seen = Vec::from_iter(values.iter().map(|(&value, estimate)| {
            let need = estimate.as_ref().ok().map(|it| it.need);
            Sighting {
                value,
                passed: need.is_some_and(|need| need <= goal.cap),
                levels: vec![need.map(|it| it as f64)],
            }
        }));
        let search = Largest { range: goal.range, limits: &limits, seen: &seen };
        let Some(value) = search.next(1).pop() else {
            break search.edge();
        };
        match estimate_value(prepared, value, row, folder)? {
            // A program that fails at a larger value may have a limit of its own, such as its positions.
            Err(failure)
                if value == goal.range.low || failure.status() != Status::WorkloadFailed =>
            {
                let start = format!("with {}={value}, ", goal.parameter);
                return Ok(Err(failure.status().because(failure.reason().after(start))));
            }
            estimate => values.insert(value, estimate),
        };
    };
    Ok(Ok(answer(edge, &values, goal, row)))
}

/// Estimates one `value`, and adds what that cost to `row`.
fn estimate_value(
    prepared: &PreparedCase,
    value: u64,
    row: &mut FitRow,
    folder: &mut Folder,
) -> Result<Result<ValueEstimate, Failure>> {
    let result = estimate::estimate(prepared, Some(value), folder)?;
    let summary = result.as_ref().map_or_else(|none| &none.row, |it| &it.row);
    row.trials += summary.trials;
    row.wall_s = rounded(row.wall_s + summary.wall_s, 3);
    (row.gpu_name, row.gpu_total_mib) = (summary.gpu_name.clone(), summary.gpu_total_mib);
    row.runtime = summary.runtime.clone();
    let result = result.map_err(|none| none.failure).map(|it| ValueEstimate {
        minimum: it.row.minimum_mib.unwrap_or_default(),
        need: it.need(),
        peak: it.row.peak_mib,
        is_a_lower_bound: it.is_a_lower_bound(),
        warnings: it.warnings,
        find_command: it.find_command,
    });
    let outcome = result.as_ref().map_or("it fails".into(), need_in_words);
    if !progress_bar::is_shown() {
        console::note(printable(&format!("{}={value}: {outcome}", row.parameter)));
    }
    Ok(result)
}

fn need_in_words(estimate: &ValueEstimate) -> String {
    let ValueEstimate { need, minimum, .. } = estimate;
    let at_least = if estimate.is_a_lower_bound { "at least " } else { "" };
    format!("needs {at_least}{need} MiB with its margin; the estimated minimum is {minimum}")
}

/// Fills in `row` from the `values` on both sides of `edge`, and words it.
fn answer(
    edge: Edge,
    values: &BTreeMap<u64, Result<ValueEstimate, Failure>>,
    goal: &FitGoal,
    row: &mut FitRow,
) -> FitText {
    let largest = edge.pass.and_then(|value| values[&value].as_ref().ok());
    let next = edge.failure.map(|value| &values[&value]);
    let (limited_by, reason) = match next {
        None => (LimitedBy::Range, String::new()),
        Some(Ok(estimate)) => (LimitedBy::Memory, need_in_words(estimate)),
        Some(Err(_)) => (LimitedBy::NotMemory, "fails whatever the memory".into()),
    };
    let shown = largest.or(next.and_then(|it| it.as_ref().ok()));
    let warnings = shown.map(|it| it.warnings.clone()).unwrap_or_default();
    let command = shown.map(|it| it.find_command.clone()).unwrap_or_default();
    *row = FitRow {
        status: if largest.is_some() { Status::Ok } else { Status::DoesNotFit },
        largest: edge.pass,
        next: edge.failure,
        limited_by: Some(limited_by),
        reason,
        peak_mib: largest.and_then(|it| it.peak),
        warnings: StoredCodes::of([&Warning::Estimated { command: command.clone() }])
            .with(&warnings),
        repeats: 1,
        processes: Some(1),
        ..row.clone()
    };
    allow_for_the_models_limit(row, goal.range);

    let at_most = if largest.is_some_and(|it| it.is_a_lower_bound) { ", at most" } else { "" };
    let remarks = [
        largest.map(|it| format!("estimated{at_most}: it {}", need_in_words(it))),
        next.map(|_| format!("it {}", row.reason)),
    ];
    let figures = words::figure_table(
        row,
        remarks,
        [row.cap_mib.to_string(), format!("MiB: {}", words::cap(row))],
    );
    let limit = match next {
        None => Some(words::end_of_the_range(row)),
        Some(Err(failure)) => Some(format!("The limit is not memory: {}", failure.reason())),
        Some(Ok(_)) => None,
    };
    let warnings = warnings.iter().map(Warning::paragraph);
    let last_line = Some(format!("To settle it on a GPU: {command}"));
    FitText { figures, remarks: limit.into_iter().chain(warnings).collect(), last_line }
}
