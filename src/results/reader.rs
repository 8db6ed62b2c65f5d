//! Reads results folders' answers back.

use super::Run;
use super::file_names::{ANSWERS, FIT, SUMMARY, TOGETHER, TRIALS};
use super::records::{FORMAT, Summary, plain_text};
use super::stored::Stored;
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::sheet::{Row, Sheet};
use itertools::Itertools;
use serde::Deserialize;
use std::path::{Path, PathBuf};

const LARGEST_MIB: u64 = 64;

/// Reads the answers in each of `folders`, such as one run's shards. The path of a file of answers
/// will do too. A run that has finished no case is left out, with a warning.
pub fn read_runs(folders: &[PathBuf]) -> Result<Vec<Run>, Failure> {
    let mut runs = Vec::new();
    for folder in folders {
        let inside = ANSWERS.iter().map(|name| folder.join(name)).find(|path| path.exists());
        let path = match inside {
            Some(path) => path,
            None if !folder.is_dir() => folder.clone(),
            None if folder.join(TRIALS).exists() => {
                console::note(format_args!(
                    "minvram: warning: the run in {} has finished no case",
                    folder.display()
                ));
                continue;
            }
            None => {
                return Err(Failure::BadInput(format!(
                    "{} has no {SUMMARY}: it is no results folder",
                    folder.display()
                )));
            }
        };
        let mut run =
            Run { path, rows: Vec::new(), fits: Vec::new(), together: Vec::new(), gap: None };
        match run.path.file_name().and_then(|name| name.to_str()) {
            Some(FIT) => run.fits = read_rows(&run.path)?,
            Some(TOGETHER) => run.together = read_rows(&run.path)?,
            _ => run.rows = read_rows(&run.path)?,
        }
        runs.push(run);
    }
    super::gaps::mark(&mut runs);
    Ok(runs)
}

/// A warning for each of `runs` that lacks cases.
pub fn gap_warnings(runs: &[Run]) -> Vec<String> {
    runs.iter().flat_map(|run| &run.gap).map(|gap| format!("Warning: {gap}.")).collect()
}

/// Each row with its run's position, and with its folder's name where that is needed to tell it
/// from another row of the same case and GPU.
pub fn labelled_by_folder(runs: &[Run]) -> impl Iterator<Item = (usize, &Summary, Option<String>)> {
    fn key(row: &Summary) -> (&str, &Option<String>, Option<u32>) {
        (&row.case, &row.gpu_name, row.gpu_index)
    }
    let rows =
        || runs.iter().enumerate().flat_map(|(at, run)| run.rows.iter().map(move |row| (at, row)));
    let counts = rows().map(|(_, row)| key(row)).counts();
    let folder =
        |at: usize| Some(runs[at].path.parent()?.file_name()?.to_string_lossy().into_owned());
    rows().map(move |(at, row)| (at, row, folder(at).filter(|_| counts[&key(row)] > 1)))
}

pub(super) fn read_rows<T: Stored>(path: &Path) -> Result<Vec<T>, Failure> {
    let mut rows = Vec::new();
    Sheet::read(path, LARGEST_MIB, "format")?
        .for_each(|row| read_row(&row).map(|it| rows.push(it)))?;
    Ok(rows)
}

/// Reads one row. Rejects a newer format, a missing column, and figures that cannot be true.
fn read_row<T: Stored>(row: &Row) -> Result<T, Failure> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    // Before the rest, whose columns another format may change.
    let Version { format } = row.parse()?;
    if format > FORMAT {
        return Err(row.place().newer_format(format, FORMAT));
    }
    row.require(T::NEEDED)?;
    let read: T = row.parse()?;
    match read.fault() {
        Some(fault) => Err(row.place().error(fault)),
        None => Ok(read.with_text(|cell| plain_text(cell).into())),
    }
}
