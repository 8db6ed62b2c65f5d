//! One case's estimate as a person reads it, with the number to act on first.

use crate::advice;
use crate::io::console::printable;
use crate::io::size::Mib;
use crate::io::words::{or_empty, wrapped};
use crate::results::Summary;
use crate::session::PreparedCase;
use crate::session::estimate::Estimate;
use itertools::Itertools;
use std::path::Path;

/// The whole answer. Its results are in `folder`.
pub fn screen(estimate: &Estimate, prepared: &PreparedCase, folder: &Path) -> String {
    let Estimate { row, breakdown, warnings, find_command, .. } = estimate;
    let mut parts = vec![figures(estimate).join("\n"), advice::table_of_roles(breakdown).text()];
    parts.extend(warnings.iter().map(|it| wrapped(&it.paragraph(), 80)));
    parts.extend(prepared.model.iter().map(|model| {
        let settings = row.settings.replace(';', ", ");
        wrapped(&format!("{} with {} MiB of weights: {settings}.", model.family, model.weights), 80)
    }));
    let card = or_empty(row.gpu_name.as_ref());
    parts.push(
        [
            printable(&format!("{} on {card}, estimated with no GPU", row.case)),
            format!("Results: {} ({:.0} s)", folder.display(), row.wall_s),
            format!("To settle it on a GPU: {find_command}"),
        ]
        .iter()
        .join("\n"),
    );
    parts.join("\n\n")
}

/// The cap to ask for, the minimum and the cards, a line each.
fn figures(estimate: &Estimate) -> Vec<String> {
    let Estimate { row, margin, .. } = estimate;
    let line = |label: &str, mib: Mib, remark: &str| format!("{label:<9}{mib:>7} MiB  {remark}");
    let minimum = row.minimum_mib.unwrap_or_default();
    let base = match row.safe_mib.filter(|&safe| safe > minimum) {
        Some(safe) => format!("{safe} MiB, above any cap that would fail,"),
        None => "the minimum".into(),
    };
    let part = if estimate.is_a_lower_bound() { " for the part that ran" } else { "" };
    let remark = format!("estimated{part}: {base} plus a margin of {margin} MiB");
    let mut lines = Vec::from_iter(row.recommended_mib.map(|mib| line("Ask for", mib, &remark)));
    lines.push(match estimate.is_a_lower_bound() {
        true => line("Minimum", minimum, "at least: an estimated lower bound"),
        false => line("Minimum", minimum, "estimated, and not measured"),
    });
    let recommended_mib = Some(estimate.need());
    let label = if estimate.is_a_lower_bound() { "May fit" } else { "Fits" };
    let cards = advice::cards_that_fit(&Summary { recommended_mib, ..row.clone() });
    lines.push(format!("{label:<9}{cards}"));
    lines
}
