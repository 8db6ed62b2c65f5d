//! Reads results folders' summaries back.

use super::file_names::{JOURNAL, LOGS, SUMMARY, TRIALS};
use super::records::{FORMAT, Summary, plain_text};
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::sheet::{Row, Sheet};
use itertools::Itertools;
use serde::Deserialize;
use std::path::{Path, PathBuf};

const LARGEST_MIB: u64 = 64;
/// The columns that a summary must have. Without one of them, a plan would be silently wrong.
const NEEDED: [&str; 7] = [
    "gpu_index",
    "gpu_name",
    "gpu_total_mib",
    "minimum_mib",
    "safe_mib",
    "recommended_mib",
    "peak_mib",
];

/// One results folder.
pub struct Run {
    /// The path of its summary.
    pub path: PathBuf,
    pub rows: Vec<Summary>,
    /// Words for the cases that its run should have, and no folder that was read has.
    pub gap: Option<String>,
}

/// Reads the summary of each of `folders`, such as one run's shards. A summary's own path will do
/// too. A run that has finished no case is left out, with a warning.
pub fn read_runs(folders: &[PathBuf]) -> Result<Vec<Run>, Failure> {
    let mut runs = Vec::new();
    for folder in folders {
        let path = if folder.is_dir() { folder.join(SUMMARY) } else { folder.clone() };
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
        runs.push(Run { rows: read_summary(&path)?, path, gap: None });
    }
    super::gaps::mark(&mut runs);
    Ok(runs)
}

/// A warning for each of `runs` that lacks cases.
pub fn gap_warnings(runs: &[Run]) -> Vec<String> {
    runs.iter().flat_map(|run| &run.gap).map(|gap| format!("Warning: {gap}.")).collect()
}

/// The rows of all the summaries in `folders`, as one list.
pub fn read_summaries(folders: &[PathBuf]) -> Result<Vec<Summary>, Failure> {
    Ok(read_runs(folders)?.into_iter().flat_map(|run| run.rows).collect())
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

impl Run {
    /// The paths of its files and its logs, which no output may replace.
    pub fn files(&self) -> [PathBuf; 4] {
        let [_, trials, journal, logs] = Self::files_in(&self.path.with_file_name(""));
        [self.path.clone(), trials, journal, logs]
    }

    /// The same for a run that is written to `folder`.
    pub fn files_in(folder: &Path) -> [PathBuf; 4] {
        [SUMMARY, TRIALS, JOURNAL, LOGS].map(|name| folder.join(name))
    }

    pub fn trials_path(&self) -> PathBuf {
        self.path.with_file_name(TRIALS)
    }
}

fn read_summary(path: &Path) -> Result<Vec<Summary>, Failure> {
    let mut summaries = Vec::new();
    Sheet::read(path, LARGEST_MIB, "format")?
        .for_each(|row| summary(&row).map(|row| summaries.push(row)))?;
    Ok(summaries)
}

/// Reads one row. Rejects a newer format, a missing column, and figures that cannot be true.
fn summary(row: &Row) -> Result<Summary, Failure> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    // Before the rest, whose columns another format may change.
    let Version { format } = row.parse()?;
    if format > FORMAT {
        return Err(row.place().newer_format(format, FORMAT));
    }
    row.require(&NEEDED)?;
    let summary: Summary = row.parse()?;
    let caps = [Some(1), summary.minimum_mib, summary.safe_mib, summary.recommended_mib];
    if !caps.into_iter().flatten().is_sorted() || summary.gpu_total_mib == Some(0) {
        return Err(row.place().error(
            "its figures cannot be: sizes are from 1 MiB, and minimum <= safe <= recommended",
        ));
    }
    if summary.case.is_empty() {
        return Err(row.place().error("it has no case"));
    }
    Ok(Summary { case: plain_text(&summary.case).to_owned().into(), ..summary })
}
