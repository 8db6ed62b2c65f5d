//! Writes a results folder.

use super::records::{Summary, TrialRow, header, spreadsheet_text};
use crate::console::printable;
use crate::exit::Failure;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const SUMMARY: &str = "summary.csv";
pub const TRIALS: &str = "trials.csv";
const LOGS: &str = "logs";

pub struct Folder {
    pub path: PathBuf,
    trials: csv::Writer<File>,
    pub trial_count: u32,
    /// The highest number in `trials.csv`.
    last_number: u32,
    /// Folders that did not exist before, the deepest first.
    created: Vec<PathBuf>,
}

pub struct TrialFiles {
    pub name: TrialName,
    pub log: File,
    pub timeline: csv::Writer<File>,
}

/// A trial's number, and its files' paths within the folder.
pub struct TrialName {
    pub number: u32,
    pub log: String,
    pub timeline: String,
}

impl Folder {
    /// Claims `out`, or a new folder under `results/`, before anything is measured.
    pub fn claim(out: Option<PathBuf>, case: &str) -> Result<Self, Failure> {
        let mut path = out.clone().unwrap_or_else(|| default_path(case, 1));
        for attempt in 2.. {
            match Self::try_claim(&path) {
                Ok(folder) => return Ok(folder),
                // Another run with the same name started in the same second.
                Err(error) if error.kind() == ErrorKind::AlreadyExists && out.is_none() && path.is_dir() => {
                    path = default_path(case, attempt);
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => break,
                Err(error) => {
                    return Err(Failure::BadInput(format!(
                        "cannot write results to {}: {error}",
                        path.display()
                    )));
                }
            }
        }
        Err(Failure::BadInput(format!("{} already holds results: give --out another folder", path.display())))
    }

    fn try_claim(path: &Path) -> io::Result<Self> {
        if path.is_file() {
            return Err(io::Error::other("it is a file, not a folder"));
        }
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
        let logs = path.join(LOGS);
        let created = logs.ancestors().take_while(is_missing).map(Path::to_owned).collect();
        if path.join(SUMMARY).exists() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        fs::create_dir_all(path)?;
        // Of two runs that race for a folder, only one can create this.
        let trials = rows_only(File::create_new(path.join(TRIALS))?);
        let mut folder = Self { path: path.to_owned(), trials, trial_count: 0, last_number: 0, created };
        fs::create_dir_all(logs)?;
        folder.trials.write_record(&header::<TrialRow>().map_err(io::Error::other)?)?;
        Ok(folder)
    }

    /// `position` counts from zero, among trials that start together.
    pub fn next_trial(&self, position: usize) -> Result<TrialFiles> {
        let name = TrialName::new(self.last_number + 1 + position as u32);
        let create = |name: &str| File::create(self.path.join(name)).with_context(|| self.cannot_write(name));
        let mut timeline = rows_only(create(&name.timeline)?);
        timeline.write_record(["time_s", "gpu_index", "held_mib", "high_mib"])?;
        Ok(TrialFiles { log: create(&name.log)?, timeline, name })
    }

    /// The row is on disk when this returns.
    pub fn add_trial(&mut self, row: &TrialRow) -> Result<()> {
        self.trial_count += 1;
        self.last_number = self.last_number.max(row.trial);
        let mut write = || -> Result<()> {
            self.trials.serialize(TrialRow { case: spreadsheet_text(&row.case), ..row.clone() })?;
            Ok(self.trials.flush()?)
        };
        write().with_context(|| self.cannot_write(TRIALS))
    }

    /// Appears whole or not at all.
    pub fn write_summary(&self, summaries: &[Summary]) -> Result<()> {
        let draft = self.path.join(".summary.csv.draft");
        let write = || -> Result<()> {
            let mut writer = rows_only(File::create(&draft)?);
            writer.write_record(&header::<Summary>()?)?;
            for summary in summaries {
                writer.serialize(Summary { case: spreadsheet_text(&summary.case), ..summary.clone() })?;
            }
            writer.flush()?;
            writer.get_ref().sync_all()?;
            Ok(fs::rename(&draft, self.path.join(SUMMARY))?)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft))).with_context(|| self.cannot_write(SUMMARY))
    }

    pub fn cannot_write(&self, name: &str) -> String {
        format!("cannot write {}", self.path.join(name).display())
    }
}

impl Drop for Folder {
    /// A run that never got as far as a trial or a summary leaves nothing, so the same `--out` works next time.
    fn drop(&mut self) {
        if self.trial_count == 0 && !self.path.join(SUMMARY).exists() {
            let TrialName { log, timeline, .. } = TrialName::new(1);
            for name in [TRIALS, &log, &timeline] {
                let _ = fs::remove_file(self.path.join(name));
            }
            for folder in &self.created {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

/// The caller writes the header, so that a file with no rows still has one.
fn rows_only(file: File) -> csv::Writer<File> {
    csv::WriterBuilder::new().has_headers(false).from_writer(file)
}

impl TrialName {
    fn new(number: u32) -> Self {
        let stem = format!("{LOGS}/trial-{number:03}");
        Self { number, log: format!("{stem}.log"), timeline: format!("{stem}.memory.csv") }
    }
}

fn default_path(case: &str, attempt: u32) -> PathBuf {
    let tame =
        |character: char| if character.is_alphanumeric() || character == '-' { character } else { '_' };
    let name: String = case.chars().take(48).map(tame).collect();
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    let suffix = if attempt > 1 { format!("-{attempt}") } else { String::new() };
    Path::new("results").join(format!("{name}-{time}{suffix}"))
}

/// The last lines of a log, to end an error message with.
pub fn log_tail(path: &Path) -> String {
    const BYTES: u64 = 4096;
    const LINES: usize = 15;
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
        file.take(BYTES).read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        return "It printed nothing.".into();
    }
    let quoted: String = lines[lines.len().saturating_sub(LINES)..]
        .iter()
        .map(|line| format!("\n  | {}", printable(line)))
        .collect();
    format!("The end of its output ({}):{quoted}", path.display())
}
