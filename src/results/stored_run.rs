//! One results folder, as it is read back.

use super::file_names::{JOURNAL, LOGS, SUMMARY, TRIALS};
use super::{FitRow, Summary, TogetherRow};
use crate::scenario::CaseName;
use std::path::{Path, PathBuf};

/// One results folder. It has rows of one kind, from the command that wrote it.
pub struct Run {
    /// The path of its file of answers.
    pub path: PathBuf,
    /// Those of its summary.
    pub rows: Vec<Summary>,
    pub fits: Vec<FitRow>,
    pub together: Vec<TogetherRow>,
    /// Words for the cases that its run should have, and no folder that was read has.
    pub gap: Option<String>,
}

impl Run {
    /// The case of each of its rows.
    pub fn cases(&self) -> impl Iterator<Item = &CaseName> {
        let others =
            self.fits.iter().map(|it| &it.case).chain(self.together.iter().map(|it| &it.case));
        self.rows.iter().map(|row| &row.case).chain(others)
    }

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
