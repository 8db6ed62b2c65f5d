//! Prints a run's rows for `--json`, each with what a script cannot read from the row itself.

use crate::io::console;
use serde::Serialize;
use std::borrow::Cow;
use std::path::Path;

#[derive(Serialize)]
struct JsonRow<'a, Row> {
    #[serde(flatten)]
    row: Row,
    /// The results folder. `None` if nothing was written.
    folder: Option<Cow<'a, str>>,
    /// The case's warnings and remarks, in words for people.
    notes: Vec<String>,
}

/// Prints each row with its notes, and with the `folder` that has its results.
pub fn print_json<Row: Serialize>(
    rows: impl IntoIterator<Item = (Row, Vec<String>)>,
    folder: Option<&Path>,
) -> anyhow::Result<()> {
    let whole = |(row, notes)| JsonRow { row, folder: folder.map(Path::to_string_lossy), notes };
    console::say_json(&Vec::from_iter(rows.into_iter().map(whole)))
}
