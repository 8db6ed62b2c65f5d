//! What every output says of stored rows that are estimates.

use super::{FitRow, Summary};
use crate::io::console::printable;
use crate::io::words::some_of;
use crate::scenario::{CaseName, quoted};
use itertools::Itertools;

/// What stands in place of the card that a figure was measured on.
pub const NO_GPU: &str = "a run with no GPU";

/// Names the cases among `rows` and `fits` that are estimates, with the command that would settle the
/// first. `None` if there are none.
pub fn estimate_note<'a>(
    rows: impl IntoIterator<Item = &'a Summary>,
    fits: impl IntoIterator<Item = &'a FitRow>,
) -> Option<String> {
    let rows = rows.into_iter().filter(|row| row.method.is_an_estimate());
    let rows = rows.map(|row| (row.case.clone(), &row.scenario, &row.model));
    let fits = fits.into_iter().filter(|row| row.method.is_an_estimate()).map(|row| {
        let value = row.largest.unwrap_or(row.low).to_string();
        (row.case.with(&row.parameter, &value), &row.scenario, &row.model)
    });
    let all = rows.chain(fits).collect_vec();
    let (case, scenario, model) = all.first()?;
    let names = all.iter().map(|(case, ..)| &**case).unique().collect_vec();
    let runtime = if model.is_empty() { "" } else { "--runtime transformers " };
    Some(printable(&format!(
        "Estimated with no GPU, and not measured: {}. To settle {} on a GPU: minvram find {runtime}{}",
        some_of(&names),
        if names.len() > 1 && scenario.is_empty() { "the first" } else { "it" },
        quoted(&[param_flags(case, scenario), workload_words(scenario, model)].concat())
    )))
}

/// The flags for `case`'s parameters. Its `scenario`, if it has one, supplies those itself.
fn param_flags(case: &CaseName, scenario: &str) -> Vec<String> {
    case.param_flags(|_, _| scenario.is_empty())
}

/// The words that name a stored case's workload to a command. `scenario` and `model` may be empty.
pub fn workload_words(scenario: &str, model: &str) -> Vec<String> {
    // The user's command is never stored, since it can hold a secret.
    match (scenario, model) {
        ("", "") => vec!["--".into(), "COMMAND".into()],
        ("", model) => vec!["--model".into(), model.into()],
        (scenario, _) => vec![scenario.to_owned()],
    }
}
