//! Reads a run's trials and timelines back, and finds its recordings.

use super::file_names::{RECORDING_EXTENSION, TRIALS};
use super::records::plain_text;
use super::{FigureCell, StoredRun};
use crate::cap::Method;
use crate::io::exit::Failure;
use crate::io::sheet::Sheet;
use crate::io::size::Mib;
use crate::judge::Outcome;
use crate::recording::failure_beside;
use serde::Deserialize;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

const LARGEST_TRIALS_MIB: u64 = 512;
const LARGEST_TIMELINE_MIB: u64 = 64;

/// A run's `trials.csv`, by case.
pub struct History {
    folder: PathBuf,
    by_case: HashMap<String, Vec<PastTrial>>,
}

/// The columns of a row of `trials.csv` that are read back.
#[derive(Deserialize)]
pub struct PastTrial {
    case: String,
    pub method: Method,
    pub gpu_index: Option<u32>,
    pub cap_mib: Option<Mib>,
    pub outcome: Outcome,
    pub peak_mib: Option<Mib>,
    pub wall_s: f64,
    #[serde(default)]
    log: String,
    #[serde(default)]
    timeline: String,
    pub copies: Option<u32>,
    #[serde(default)]
    pub figures: FigureCell,
}

/// A row of a timeline.
#[derive(Deserialize)]
struct TimelinePoint {
    time_s: f64,
    gpu_index: Option<u32>,
    held_mib: Mib,
    high_mib: Mib,
}

impl History {
    /// Reads `run`'s trials. The history is empty for a folder that has only its summary.
    pub fn of(run: &StoredRun) -> Result<Self, Failure> {
        Self::in_folder(&run.trials_path().with_file_name(""))
    }

    /// Reads the trials that `folder` has so far.
    pub fn in_folder(folder: &Path) -> Result<Self, Failure> {
        let (path, mut by_case) = (folder.join(TRIALS), HashMap::<_, Vec<_>>::new());
        if path.is_file() {
            Sheet::read(&path, LARGEST_TRIALS_MIB, "case")?.for_each(|row| {
                // Without this column, every trial would look like a control.
                row.require(&["cap_mib"])?;
                let mut trial: PastTrial = row.parse()?;
                by_case
                    .entry(plain_text(&std::mem::take(&mut trial.case)).to_owned())
                    .or_default()
                    .push(trial);
                Ok(())
            })?;
        }
        Ok(Self { folder: path.with_file_name(""), by_case })
    }

    pub fn trials(&self, case: &str) -> &[PastTrial] {
        self.by_case.get(case).map_or(&[], Vec::as_slice)
    }

    /// Reads a trial's memory over time, as seconds and MiB, with each spike before the level that
    /// followed it. Empty if the file is gone.
    pub fn timeline(&self, trial: &PastTrial) -> Result<Vec<(f64, Mib)>, Failure> {
        let mut points = Vec::new();
        if let Some(path) = self.file(trial.timeline.as_ref()) {
            Sheet::read(&path, LARGEST_TIMELINE_MIB, "time_s")?.for_each(|row| {
                let TimelinePoint { time_s, gpu_index, held_mib, high_mib } = row.parse()?;
                if gpu_index == trial.gpu_index {
                    points.extend([(time_s, high_mib), (time_s, held_mib)]);
                }
                Ok(())
            })?;
        }
        Ok(points)
    }

    /// The path of the first recording of a control of `case` that passed, or that `explain` kept when
    /// it was stopped.
    pub fn recording(&self, case: &str) -> Option<PathBuf> {
        self.recordings_with(case, &[Outcome::Pass, Outcome::Timeout, Outcome::Stopped])
            .find_map(|it| self.file(&it))
    }

    /// The paths of the recordings of `case`'s controls that ran out of memory, the earliest first.
    pub fn failures(&self, case: &str) -> Vec<PathBuf> {
        let all = self.recordings_with(case, &[Outcome::TooSmall, Outcome::Degraded]);
        all.filter_map(|it| self.file(&failure_beside(&it))).collect()
    }

    /// The name that a recording would have, for each control of `case` with one of `outcomes`.
    fn recordings_with(&self, case: &str, outcomes: &[Outcome]) -> impl Iterator<Item = PathBuf> {
        let controls = self.trials(case).iter().filter(|trial| trial.cap_mib.is_none());
        let wanted = controls.filter(|trial| outcomes.contains(&trial.outcome));
        wanted.map(|it| Path::new(&it.log).with_extension(RECORDING_EXTENSION))
    }

    /// The path of the log of `case`'s last trial, if that has anything in it.
    pub fn last_log(&self, case: &str) -> Option<PathBuf> {
        self.file(self.trials(case).last()?.log.as_ref())
    }

    /// The path of the file that a row calls `name`, if it is there and has anything in it.
    fn file(&self, name: &Path) -> Option<PathBuf> {
        // A folder from somebody else must not name a file outside it.
        let is_within = name.components().all(|part| matches!(part, Component::Normal(_)));
        let path = self.folder.join(name);
        // A trial that was killed leaves an empty file.
        (is_within && path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0))
            .then_some(path)
    }
}
