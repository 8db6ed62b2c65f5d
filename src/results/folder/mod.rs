//! Writes a results folder.
//!
//! `claim.rs` takes a [`Folder`] for one run. This file then writes the trials and the summary.
//! `owned.rs` keeps a user's own files from being replaced, and `answers.rs` an earlier answer.

mod answers;
mod claim;
mod owned;

pub use answers::Answers;
pub use owned::require_own;

use super::Identity;
use super::file_names::{JOURNAL, LOGS, RECORDING_EXTENSION, TRIALS};
use super::journal::{self, JournalEntry};
use super::records::{TrialRow, header, spreadsheet_text};
use super::stored::Stored;
use crate::io::atomic_file::AtomicFile;
use crate::io::console::printable;
use crate::io::exit::Failure;
use crate::io::output_file::append_whole;
use crate::trial::Sample;
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// A results folder that this run has claimed, with its open files.
pub struct Folder {
    pub path: PathBuf,
    /// `trials.csv`, which is locked for as long as this run lives.
    trials: File,
    journal: File,
    /// The identity in the journal of a run that is being resumed.
    identity: Option<Identity>,
    /// The trials from before `--resume`, until their case takes them.
    earlier: Vec<JournalEntry>,
    /// The number of trials in the journal, those from before `--resume` included.
    pub trial_count: u32,
    /// The highest trial number in `trials.csv`.
    last_number: u32,
    /// Folders that did not exist before, the deepest first.
    created: Vec<PathBuf>,
}

/// The open files of a trial that is about to start.
pub struct TrialFiles {
    pub name: TrialName,
    pub log: File,
    pub timeline: Timeline,
    /// Where its recording goes, if it makes one.
    pub recording: PathBuf,
}

/// The file with a trial's memory over time.
pub struct Timeline {
    writer: csv::Writer<File>,
    cannot_write: String,
}

/// A trial's number, and its files' paths within the folder.
#[derive(Clone)]
pub struct TrialName {
    pub number: u32,
    pub log: String,
    pub timeline: String,
}

impl Folder {
    /// Starts the files of the run `identity`, or checks that they are that run's.
    pub fn begin(&mut self, identity: &Identity) -> Result<()> {
        let refuse = |cause: String| {
            Failure::BadInput(format!("cannot resume in {}: {cause}", self.path.display()))
        };
        if let Some(earlier) = self.identity.as_ref().filter(|_| !self.earlier.is_empty()) {
            let written = self.earlier.iter().flat_map(|entry| entry.written.clone()).collect();
            identity.difference(earlier, &written).map_or(Ok(()), |cause| {
                Err(refuse(format!("it holds a run {}", printable(&cause))))
            })?;
        } else {
            self.journal.set_len(0)?;
            journal::append(&self.journal, identity).with_context(|| self.cannot_write(JOURNAL))?;
        }
        // A row goes to the journal first, so that a crash can only leave it missing here.
        let names = header::<TrialRow>()?;
        let header = csv_text(|writer| writer.write_record(&names))?;
        let whole: String = [&header]
            .into_iter()
            .chain(self.earlier.iter().map(|entry| &entry.row))
            .map(String::as_str)
            .collect();
        let written =
            fs::read(self.path.join(TRIALS)).with_context(|| self.cannot_write(TRIALS))?;
        let missing = whole.as_bytes().strip_prefix(&*written).ok_or_else(|| {
            refuse(format!(
                "its {TRIALS} has been changed. Move that away, and it is written again"
            ))
        })?;
        append_whole(&self.trials, missing).with_context(|| self.cannot_write(TRIALS))
    }

    /// Hands over `case`'s trials from before `--resume`, in the order in which they ended.
    pub fn take_earlier(&mut self, case: &str) -> Vec<JournalEntry> {
        self.earlier.extract_if(.., |entry| entry.case == case).collect()
    }

    /// Numbers a new trial, and creates its log and timeline. `position` counts from zero, among
    /// trials that start together.
    pub fn next_trial(&self, position: usize) -> Result<TrialFiles> {
        let name = TrialName::new(self.last_number + 1 + position as u32);
        let create = |name: &str| {
            File::create(self.path.join(name)).with_context(|| self.cannot_write(name))
        };
        let mut writer = rows_only(create(&name.timeline)?);
        writer.write_record(["time_s", "gpu_index", "held_mib", "high_mib"])?;
        let timeline = Timeline { writer, cannot_write: self.cannot_write(&name.timeline) };
        let recording = self.path.join(&name.log).with_extension(RECORDING_EXTENSION);
        Ok(TrialFiles { log: create(&name.log)?, timeline, recording, name })
    }

    /// The path of the file called `name` among the trials' logs.
    pub fn beside_logs(&self, name: &str) -> PathBuf {
        self.path.join(LOGS).join(name)
    }

    /// Appends a finished trial to the journal, and then to `trials.csv`, with no buffering.
    /// `case`, `written` and `state` are for a resumed run: see [`JournalEntry`].
    pub fn add_trial(
        &mut self,
        case: &str,
        row: &TrialRow,
        elapsed: Duration,
        written: BTreeSet<String>,
        state: serde_json::Value,
    ) -> Result<()> {
        let text = csv_text(|writer| {
            writer.serialize(TrialRow {
                case: spreadsheet_text(&row.case),
                lost_at: spreadsheet_text(&row.lost_at),
                ..row.clone()
            })
        })?;
        let entry = JournalEntry {
            case: case.to_owned(),
            trial: row.trial,
            row: text,
            elapsed_s: elapsed.as_secs_f64(),
            written,
            state,
        };
        journal::append(&self.journal, &entry).with_context(|| self.cannot_write(JOURNAL))?;
        self.trial_count += 1;
        self.last_number = self.last_number.max(row.trial);
        append_whole(&self.trials, entry.row.as_bytes()).with_context(|| self.cannot_write(TRIALS))
    }

    /// Replaces the file of `rows`, whole or not at all.
    pub fn write_rows<Row: Stored>(&self, rows: &[Row]) -> Result<()> {
        let names = header::<Row>()?;
        let text = csv_text(|writer| {
            writer.write_record(&names)?;
            rows.iter()
                .try_for_each(|row| writer.serialize(row.clone().with_text(spreadsheet_text)))
        })?;
        AtomicFile::for_sole_writer(&self.path.join(Row::FILE))?.finish(&text)
    }

    /// The start of an error about the file `name`.
    fn cannot_write(&self, name: &str) -> String {
        format!("cannot write {}", self.path.join(name).display())
    }
}

/// A CSV writer that adds no header. The caller writes that, so a file with no rows still has one.
fn rows_only<W: io::Write>(file: W) -> csv::Writer<W> {
    csv::WriterBuilder::new().has_headers(false).from_writer(file)
}

/// The CSV that `write` writes.
fn csv_text(write: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> csv::Result<()>) -> Result<String> {
    let mut writer = rows_only(Vec::new());
    write(&mut writer)?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

impl Timeline {
    pub fn add(&mut self, sample: Sample) -> Result<()> {
        self.writer.serialize(sample).with_context(|| self.cannot_write.clone())
    }

    /// Writes out the rows that are still buffered.
    pub fn finish(mut self) -> Result<()> {
        self.writer.flush().context(self.cannot_write)
    }
}

impl TrialName {
    fn new(number: u32) -> Self {
        let stem = format!("{LOGS}/trial-{number:03}");
        Self { number, log: format!("{stem}.log"), timeline: format!("{stem}.memory.csv") }
    }
}
