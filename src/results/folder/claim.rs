//! Takes a results folder for one run, and gives it up again if nothing was written.

use super::{Folder, TrialName, owned};
use crate::io::exit::Failure;
use crate::recording::failure_beside;
use crate::results::file_names::{ANSWERS, JOURNAL, LOGS, RECORDING_EXTENSION, TRIALS};
use crate::results::journal;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The most attempts to make a folder that keeps vanishing while it is being made.
const MOST_ATTEMPTS: u32 = 100;

impl Folder {
    /// Claims `out`, or a new folder under `results/`, before anything is measured. `resume` is
    /// `Some(false)` for a command that cannot resume, so that no error suggests `--resume`. `pages`
    /// are the further files that the command writes there.
    pub fn claim(
        out: Option<PathBuf>,
        case: &str,
        resume: Option<bool>,
        pages: &[&str],
    ) -> Result<Self, Failure> {
        out.iter()
            .try_for_each(|path| require_no_other_files(path, resume == Some(true), pages))?;
        let mut path = out.clone().unwrap_or_else(|| default_path(case, 1));
        for attempt in 2.. {
            let kind = match Self::try_claim(&path, resume == Some(true)) {
                Ok(folder) => return folder.read_back(),
                Err(error)
                    if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::WouldBlock)
                        && path.is_dir() =>
                {
                    error.kind()
                }
                // A run that gives its folder up removes `results/` too, perhaps just now.
                Err(error)
                    if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound)
                        && attempt < MOST_ATTEMPTS =>
                {
                    continue;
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
        let hint =
            if resume.is_none() && path.join(JOURNAL).exists() { ", or add --resume" } else { "" };
        Err(Failure::BadInput(format!(
            "{} already holds results: give --out another folder{hint}",
            path.display()
        )))
    }

    /// Creates or reopens the folder at `path`, and locks it. Fails with `AlreadyExists` if it
    /// holds another run's files, and with `WouldBlock` if another run has the lock.
    fn try_claim(path: &Path, may_resume: bool) -> io::Result<Self> {
        if path.is_file() {
            return Err(io::Error::other("it is a file, not a folder"));
        }
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
        let logs = path.join(LOGS);
        let created = logs.ancestors().take_while(is_missing).map(Path::to_owned).collect();
        let is_written = |name| fs::metadata(path.join(name)).is_ok_and(|file| file.len() > 0);
        let can_resume = || match may_resume && is_written(JOURNAL) {
            false if has_answers(path) || is_written(TRIALS) => Err(ErrorKind::AlreadyExists),
            can_resume => Ok(can_resume),
        };
        can_resume()?;
        fs::create_dir_all(path)?;
        let open = |name, is_new| {
            File::options()
                .read(true)
                .append(true)
                .create(true)
                .create_new(is_new)
                .open(path.join(name))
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
        // A resumed folder counts one trial until its journal is read, so that dropping it removes
        // nothing.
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

    /// Loads the identity and the trials that the journal already holds, if any.
    fn read_back(mut self) -> Result<Self, Failure> {
        let damaged = |error| {
            Failure::BadInput(format!(
                "cannot resume from {}: {error:#}",
                self.path.join(JOURNAL).display()
            ))
        };
        if let Some((identity, earlier)) = journal::read(&self.journal).map_err(damaged)? {
            self.last_number = earlier.iter().map(|entry| entry.trial).max().unwrap_or(0);
            (self.identity, self.earlier) = (Some(identity), earlier);
        }
        self.trial_count = self.earlier.len() as u32;
        Ok(self)
    }
}

impl Drop for Folder {
    /// Removes the files of a run with no trial and no answer, so the same `--out` works again.
    fn drop(&mut self) {
        if self.trial_count == 0 && !has_answers(&self.path) {
            let TrialName { log, timeline, .. } = TrialName::new(1);
            for name in [JOURNAL, &log, &timeline] {
                let _ = fs::remove_file(self.path.join(name));
            }
            // A run may have been killed between saving its recording and noting its first trial.
            let recording = self.path.join(log).with_extension(RECORDING_EXTENSION);
            let _ = fs::remove_file(failure_beside(&recording));
            let _ = fs::remove_file(recording);
            // Once the locked file is gone, the next run may be making its own.
            let _ = self.created.first().map(fs::remove_dir);
            let _ = fs::remove_file(self.path.join(TRIALS));
            for folder in self.created.iter().skip(1) {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

/// Fails if a run in `folder` would replace a file that is not its own.
fn require_no_other_files(folder: &Path, may_resume: bool, pages: &[&str]) -> Result<(), Failure> {
    let has_journal = fs::metadata(folder.join(JOURNAL)).is_ok_and(|file| file.len() > 0);
    if has_journal && may_resume {
        return owned::require_own(folder, pages);
    }
    // Another run's results get a message of their own.
    if has_answers(folder) || (has_journal && folder.join(TRIALS).exists()) {
        return Ok(());
    }
    if has_journal {
        return Err(owned::would_replace(&folder.join(JOURNAL)));
    }
    match owned::first_present(folder, pages).or_else(|| owned::trials_file(folder)) {
        Some(path) => Err(owned::would_replace(&path)),
        None => Ok(()),
    }
}

fn has_answers(folder: &Path) -> bool {
    ANSWERS.iter().any(|name| folder.join(name).exists())
}

/// The path `results/NAME-TIME`, with the number of any `attempt` after the first.
fn default_path(case: &str, attempt: u32) -> PathBuf {
    let tame = |character: char| {
        if character.is_alphanumeric() || character == '-' { character } else { '_' }
    };
    let name: String = case.chars().take(48).map(tame).collect();
    let time =
        humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    let suffix = if attempt > 1 { format!("-{attempt}") } else { String::new() };
    Path::new("results").join(format!("{name}-{time}{suffix}"))
}
