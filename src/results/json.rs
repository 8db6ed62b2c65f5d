//! Prints a run's rows for `--json`, each with what a script cannot read from the row itself.

use crate::io::{console, secrets};
use serde::Serialize;
use std::borrow::Cow;
use std::path::Path;

/// What is said of a case beside its rows.
#[derive(Clone, Default, Serialize)]
pub struct CaseRemarks {
    /// Its warnings and advice, in words for people.
    pub notes: Vec<String>,
    /// Whether it fits the card of `--like`. `None` with no card, or where that is not sure.
    pub fits: Option<bool>,
}

#[derive(Serialize)]
struct JsonRow<'a, Row> {
    #[serde(flatten)]
    row: Row,
    /// The results folder. `None` if nothing was written.
    folder: Option<Cow<'a, str>>,
    #[serde(flatten)]
    remarks: CaseRemarks,
}

/// Prints each row with its remarks, and with the `folder` that has its results.
pub fn print_json<Row: Serialize>(
    rows: impl IntoIterator<Item = (Row, CaseRemarks)>,
    folder: Option<&Path>,
) -> anyhow::Result<()> {
    let whole = |(row, mut remarks): (Row, CaseRemarks)| {
        // A note may quote the workload's output, and JSON gets stored.
        remarks.notes.iter_mut().for_each(|note| *note = secrets::hide_keys(note));
        JsonRow { row, folder: folder.map(Path::to_string_lossy), remarks }
    };
    console::say_json(&Vec::from_iter(rows.into_iter().map(whole)))
}
