//! Reads results folders back.

use super::folder::{SUMMARY, TRIALS};
use super::records::{FORMAT, Summary, plain_text};
use crate::console;
use crate::exit::Failure;
use crate::text_file::{self, Place};
use std::path::{Path, PathBuf};

const LARGEST_MIB: u64 = 64;

/// The rows of each of `folders`, such as one run's shards, in turn.
pub fn read_summaries(folders: &[PathBuf]) -> Result<Vec<Summary>, Failure> {
    let mut summaries = Vec::new();
    for folder in folders {
        let path = if folder.is_file() { folder.clone() } else { folder.join(SUMMARY) };
        if !path.exists() && folder.join(TRIALS).exists() {
            console::note(format_args!(
                "minvram: warning: the run in {} has finished no case",
                folder.display()
            ));
            continue;
        }
        if folder.is_dir() && !path.exists() {
            return Err(Failure::BadInput(format!(
                "{} has no {SUMMARY}: it is no results folder",
                folder.display()
            )));
        }
        summaries.extend(read_summary(&path)?);
    }
    Ok(summaries)
}

fn read_summary(path: &Path) -> Result<Vec<Summary>, Failure> {
    let text = text_file::read(path, LARGEST_MIB)?;
    let place = |position: Option<&csv::Position>| {
        Place::new(&path.display().to_string(), position.map_or(1, |position| position.line() as usize))
    };
    let damaged = |error: csv::Error| place(error.position()).error(error);
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    let header = reader.headers().map_err(damaged)?.clone();
    let format_column = header.iter().position(|column| column == "format").ok_or_else(|| {
        place(None).error("there is no format column: the first line must be minvram's header, with commas between its names")
    })?;
    let mut summaries = Vec::new();
    for record in reader.records() {
        let record = record.map_err(damaged)?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        if let Some(format) = record[format_column].parse::<u32>().ok().filter(|&format| format > FORMAT) {
            return Err(place(record.position()).error(format!(
                "this is format {format}, and this minvram reads up to {FORMAT}: upgrade it"
            )));
        }
        let summary: Summary = record.deserialize(Some(&header)).map_err(|error| match error.kind() {
            csv::ErrorKind::Deserialize { err, .. } => {
                let column = err.field().and_then(|index| header.get(index as usize));
                place(record.position()).error(format!("{}: {}", column.unwrap_or("this row"), err.kind()))
            }
            _ => damaged(error),
        })?;
        summaries.push(Summary { case: plain_text(&summary.case).to_owned(), ..summary });
    }
    Ok(summaries)
}
