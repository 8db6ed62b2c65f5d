//! Writes a results folder.

use super::journal::{self, Entry, Identity};
use super::log_tail;
use super::records::{Summary, TrialRow, header, spreadsheet_text};
use crate::exit::Failure;
use anyhow::{Context, Result};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub const SUMMARY: &str = "summary.csv";
pub const TRIALS: &str = "trials.csv";
const JOURNAL: &str = "resume.jsonl";
const LOGS: &str = "logs";

pub struct Folder {
    pub path: PathBuf,
    /// Locked for as long as this run lives.
    trials: File,
    journal: File,
    /// Whose run the folder holds, once that is written.
    identity: Option<Identity>,
    /// The trials from before `--resume`, until their case takes them.
    earlier: Vec<Entry>,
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
    pub fn claim(out: Option<PathBuf>, case: &str, may_resume: bool) -> Result<Self, Failure> {
        let mut path = out.clone().unwrap_or_else(|| default_path(case, 1));
        for attempt in 2.. {
            let kind = match Self::try_claim(&path, may_resume) {
                Ok(folder) => return folder.read_back(),
                Err(error)
                    if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::WouldBlock)
                        && path.is_dir() =>
                {
                    error.kind()
                }
                Err(error) => {
                    return Err(Failure::BadInput(format!(
                        "cannot write results to {}: {error}",
                        path.display()
                    )));
                }
            };
            match kind {
                // Another run with the same name started in the same second.
                _ if out.is_none() => path = default_path(case, attempt),
                ErrorKind::WouldBlock => {
                    return Err(Failure::BadInput(format!(
                        "another minvram is writing to {}",
                        path.display()
                    )));
                }
                _ => break,
            }
        }
        let hint = if !may_resume && path.join(JOURNAL).exists() { ", or add --resume" } else { "" };
        Err(Failure::BadInput(format!(
            "{} already holds results: give --out another folder{hint}",
            path.display()
        )))
    }

    fn try_claim(path: &Path, may_resume: bool) -> io::Result<Self> {
        if path.is_file() {
            return Err(io::Error::other("it is a file, not a folder"));
        }
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
        let logs = path.join(LOGS);
        let created = logs.ancestors().take_while(is_missing).map(Path::to_owned).collect();
        let is_written = |name| fs::metadata(path.join(name)).is_ok_and(|file| file.len() > 0);
        let can_resume = || match may_resume && is_written(JOURNAL) {
            false if path.join(SUMMARY).exists() || is_written(TRIALS) => Err(ErrorKind::AlreadyExists),
            can_resume => Ok(can_resume),
        };
        can_resume()?;
        fs::create_dir_all(path)?;
        let open = |name, is_new| {
            File::options().read(true).append(true).create(true).create_new(is_new).open(path.join(name))
        };
        // Of two runs that race for a folder, only one can create this, or lock it.
        let trials = open(TRIALS, !may_resume)?;
        match trials.try_lock() {
            // A run that gives a folder up removes this file before it lets go of the lock.
            Ok(()) if trials.metadata()?.nlink() == 0 => return Err(ErrorKind::WouldBlock.into()),
            Err(TryLockError::WouldBlock) => return Err(ErrorKind::WouldBlock.into()),
            // Some network file systems have no locks. Only a resumed run depends on one.
            Err(TryLockError::Error(error)) if is_written(JOURNAL) => return Err(error),
            _ => {}
        }
        let is_resumed = can_resume()?;
        let journal = open(JOURNAL, false)?;
        if !is_resumed {
            journal.set_len(0)?;
        }
        // Until it has been read back, it must not look empty enough to remove.
        let (earlier, trial_count) = (Vec::new(), u32::from(is_resumed));
        let folder = Self {
            path: path.to_owned(),
            trials,
            journal,
            identity: None,
            earlier,
            trial_count,
            last_number: 0,
            created,
        };
        fs::create_dir_all(logs)?;
        Ok(folder)
    }

    fn read_back(mut self) -> Result<Self, Failure> {
        let damaged = |error| {
            Failure::BadInput(format!("cannot resume from {}: {error:#}", self.path.join(JOURNAL).display()))
        };
        if let Some((identity, earlier)) = journal::read(&self.journal).map_err(damaged)? {
            self.last_number = earlier.iter().map(|entry| entry.trial).max().unwrap_or(0);
            (self.identity, self.earlier) = (Some(identity), earlier);
        }
        self.trial_count = self.earlier.len() as u32;
        Ok(self)
    }

    /// Starts the files of the run `identity`, or checks that they are that run's.
    pub fn begin(&mut self, identity: &Identity) -> Result<()> {
        let refuse =
            |cause: String| Failure::BadInput(format!("cannot resume in {}: {cause}", self.path.display()));
        if let Some(earlier) = self.identity.as_ref().filter(|_| !self.earlier.is_empty()) {
            identity
                .difference(earlier)
                .map_or(Ok(()), |cause| Err(refuse(format!("it holds a run {cause}"))))?;
        } else {
            self.journal.set_len(0)?;
            journal::append(&self.journal, identity).with_context(|| self.cannot_write(JOURNAL))?;
        }
        // A row goes to the journal first, so that a crash can only leave it missing here.
        let names = header::<TrialRow>()?;
        let header = line(|writer| writer.write_record(&names))?;
        let whole: String = [&header]
            .into_iter()
            .chain(self.earlier.iter().map(|entry| &entry.row))
            .map(String::as_str)
            .collect();
        let written = fs::read(self.path.join(TRIALS)).with_context(|| self.cannot_write(TRIALS))?;
        let missing = whole.as_bytes().strip_prefix(&*written).ok_or_else(|| {
            refuse(format!("its {TRIALS} has been changed. Move that away, and it is written again"))
        })?;
        journal::append_whole(&self.trials, missing).with_context(|| self.cannot_write(TRIALS))
    }

    /// `case`'s trials from before `--resume`, in the order in which they ended.
    pub fn take_earlier(&mut self, case: &str) -> Vec<Entry> {
        self.earlier.extract_if(.., |entry| entry.case == case).collect()
    }

    /// The rows from before `--resume`, to keep until their cases have new ones.
    pub fn earlier_summary(&self) -> Vec<Summary> {
        let path = [self.path.join(SUMMARY)];
        // If it is missing or damaged, the journal gives every row again.
        if self.trial_count == 0 { Vec::new() } else { super::read_summaries(&path).unwrap_or_default() }
    }

    /// `position` counts from zero, among trials that start together.
    pub fn next_trial(&self, position: usize) -> Result<TrialFiles> {
        let name = TrialName::new(self.last_number + 1 + position as u32);
        let create = |name: &str| File::create(self.path.join(name)).with_context(|| self.cannot_write(name));
        let mut timeline = rows_only(create(&name.timeline)?);
        timeline.write_record(["time_s", "gpu_index", "held_mib", "high_mib"])?;
        Ok(TrialFiles { log: create(&name.log)?, timeline, name })
    }

    /// The row is on disk when this returns. `state` is what a resumed run gets back.
    pub fn add_trial(&mut self, row: &TrialRow, elapsed: Duration, state: serde_json::Value) -> Result<()> {
        let text =
            line(|writer| writer.serialize(TrialRow { case: spreadsheet_text(&row.case), ..row.clone() }))?;
        let entry = Entry {
            case: row.case.clone(),
            trial: row.trial,
            row: text,
            elapsed_s: elapsed.as_secs_f64(),
            state,
        };
        journal::append(&self.journal, &entry).with_context(|| self.cannot_write(JOURNAL))?;
        self.trial_count += 1;
        self.last_number = self.last_number.max(row.trial);
        journal::append_whole(&self.trials, entry.row.as_bytes()).with_context(|| self.cannot_write(TRIALS))
    }

    /// The last lines of one of its logs, to end an error message with.
    pub fn log_tail(&self, name: &str) -> String {
        log_tail(&self.path.join(name))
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
            for name in [JOURNAL, &log, &timeline] {
                let _ = fs::remove_file(self.path.join(name));
            }
            // Once the locked file is gone, the next run may be making its own.
            let _ = self.created.first().map(fs::remove_dir);
            let _ = fs::remove_file(self.path.join(TRIALS));
            for folder in self.created.iter().skip(1) {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

/// The caller writes the header, so that a file with no rows still has one.
fn rows_only<W: io::Write>(file: W) -> csv::Writer<W> {
    csv::WriterBuilder::new().has_headers(false).from_writer(file)
}

fn line(write: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> csv::Result<()>) -> Result<String> {
    let mut writer = rows_only(Vec::new());
    write(&mut writer)?;
    Ok(String::from_utf8(writer.into_inner()?)?)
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
