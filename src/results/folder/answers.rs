//! Gathers a run's rows, so that a resumed run never loses an answer that it already had.

use super::Folder;
use crate::io::console;
use crate::io::exit::Status;
use crate::results::reader::read_rows;
use crate::results::stored::AnswerRow;
use anyhow::Result;

/// The rows for a folder's file of answers.
pub struct Answers<Row> {
    /// The rows of the cases that this run has been through.
    settled: Vec<Row>,
    /// The rows from before `--resume`, of the cases that this run has not reached yet.
    earlier: Vec<Row>,
}

impl<Row: AnswerRow> Answers<Row> {
    /// Starts from the rows that `folder` has, if its run is being resumed.
    pub fn of(folder: &Folder) -> Self {
        // If the file is missing or damaged, the journal gives every row again.
        let earlier = (folder.trial_count > 0).then(|| read_rows(&folder.path.join(Row::FILE)));
        Self { settled: Vec::new(), earlier: earlier.and_then(Result::ok).unwrap_or_default() }
    }

    /// Takes one case's new `rows`. Its earlier answer stays if it has failed now for a reason that
    /// says nothing against that, such as a busy card or an interruption.
    pub fn add(&mut self, rows: &[Row]) {
        use Status::{CardBusy, Error, ManagedMemory, SeveralGpus};
        let Some(case) = rows.first().map(Row::case) else {
            return;
        };
        let is_beside_the_point = |row: &Row| {
            !row.is_an_answer()
                && matches!(
                    row.status(),
                    Status::Ok | CardBusy | Error | ManagedMemory | SeveralGpus
                )
        };
        let earlier = Vec::from_iter(self.earlier.extract_if(.., |row| row.case() == case));
        if earlier.iter().any(Row::is_an_answer) && rows.iter().all(is_beside_the_point) {
            console::note(format_args!("{} keeps the earlier answer for {case}", Row::FILE));
            self.settled.extend(earlier);
        } else {
            self.settled.extend_from_slice(rows);
        }
    }

    /// Writes the file. Call it after each case, so that a killed run keeps what it has measured.
    pub fn save(&self, folder: &Folder) -> Result<()> {
        folder.write_rows(&[&self.settled[..], &self.earlier].concat())
    }
}
