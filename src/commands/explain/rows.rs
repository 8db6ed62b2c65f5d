//! The rows of `explain.csv` and of `--json`. Columns may be added, but never renamed or removed.

use super::{Explanation, words};
use crate::advice::CardAdvice;
use crate::io::size::Mib;
use crate::recording::owners::{MemoryKind, Role, WhichMoment};
use crate::results::{CaseRemarks, spreadsheet_text};
use crate::warnings::StoredCodes;
use anyhow::Result;
use serde::Serialize;

/// The version of the file's format.
const FORMAT: u32 = 1;

/// One owner's share of the memory. `docs/reference/explain.md` defines each column.
#[derive(Serialize)]
pub struct ExplainRow {
    format: u32,
    case: String,
    gpu_index: Option<u32>,
    basis: WhichMoment,
    level_mib: Mib,
    kind: MemoryKind,
    mib: Mib,
    file: String,
    line: Option<u32>,
    function: String,
    library: String,
    via: String,
    role: Role,
    caller: String,
    refused_mib: Option<Mib>,
    refused_at: String,
    warnings: StoredCodes,
}

/// The rows of one `explanation`. Only the first has its notes, which would be the same for all.
pub fn for_json(explanation: &Explanation) -> Vec<(ExplainRow, CaseRemarks)> {
    let notes = (words::refusal(explanation).into_iter().chain(words::notes(explanation)))
        .chain(words::tried(explanation).map(|section| section.text()))
        .chain(words::untried_advice(explanation));
    let CaseRemarks { mut notes, fits } = CardAdvice::remarks(explanation.on_card.as_ref(), notes);
    let rows = rows_with(&[explanation], str::to_owned);
    rows.into_iter()
        .map(|row| (row, CaseRemarks { notes: std::mem::take(&mut notes), fits }))
        .collect()
}

pub fn csv(explanations: &[&Explanation]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows_with(explanations, spreadsheet_text).iter().try_for_each(|row| writer.serialize(row))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// The rows, with each name from the program or its user put through `text`.
fn rows_with(explanations: &[&Explanation], text: fn(&str) -> String) -> Vec<ExplainRow> {
    let mut rows = Vec::new();
    for Explanation { summary, breakdown, refused, warnings, .. } in explanations {
        rows.extend(breakdown.rows.iter().map(|row| ExplainRow {
            format: FORMAT,
            case: text(&summary.case),
            gpu_index: summary.gpu_index,
            basis: breakdown.basis,
            level_mib: breakdown.level,
            kind: row.kind,
            mib: row.mib,
            file: text(&row.site.file),
            line: row.site.line,
            function: text(&row.site.function),
            library: text(&row.site.library),
            via: text(&row.site.via),
            role: row.role,
            caller: text(&row.site.caller),
            refused_mib: refused.as_ref().and_then(|it| it.mib),
            refused_at: refused.as_ref().map(|it| text(&it.site.words())).unwrap_or_default(),
            warnings: StoredCodes::of(warnings),
        }));
    }
    rows
}
