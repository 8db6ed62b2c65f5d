//! The one loop over a run's cases, and the exit code that they come to.

use super::executor::NoRoomForResults;
use super::measure::summary;
use super::opening::Session;
use super::prepared::PreparedCase;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::results::{AnswerRow, Answers, CaseRemarks, Folder, Summary};
use crate::scenario::{Case, RunPlan};
use crate::system::interrupt;
use crate::warnings::Warning;
use anyhow::{Result, anyhow, bail};
use std::path::Path;

/// What a command does with one case.
pub trait CaseWork {
    /// A row of the file in which the command stores its answers.
    type Row: AnswerRow;
    /// What the command keeps of a case, to print when all are done.
    type Answer;
    /// Whether the command's answers warn of piped input, which no trial gets. Otherwise the loop
    /// prints that warning.
    const WARNS_OF_INPUT: bool = false;

    /// Whether the rows of `plan` are worth storing even if no case gets as far as a trial. A
    /// folder with nothing stored in it stays free for the next try.
    fn stores_rows_without_trials(&self, _plan: &RunPlan) -> bool {
        false
    }

    /// Runs a case's trials. A case that fails has an outcome too. An error ends the whole run.
    fn run(
        &self,
        prepared: &PreparedCase,
        folder: &mut Folder,
    ) -> Result<CaseOutcome<Self::Row, Self::Answer>>;

    /// The outcome of a case that this machine cannot run, because of `failure`.
    fn untried(&self, case: &Case, failure: &Failure) -> CaseOutcome<Self::Row, Self::Answer>;
}

/// The result of one case. It may have both an answer and a failure, as when `fit` finds that no
/// value fits.
pub struct CaseOutcome<Row, Answer> {
    pub rows: Vec<Row>,
    pub answer: Option<Answer>,
    /// The reason that the command must not exit 0, if there is one. An interruption ends the run, once
    /// the case's rows are saved and its answer is printed.
    pub failure: Option<Failure>,
}

/// The results of all the cases of a run.
pub struct SessionOutcome<Row, Answer> {
    /// The outcome of each case that was reached, in the plan's order.
    pub cases: Vec<CaseOutcome<Row, Answer>>,
    /// The error that ended the run, such as an interruption or a full disk.
    pub ended: Result<()>,
    /// Whether the rows belong in the folder. They may not, if no trial ran.
    pub stores_rows: bool,
    /// Whether every case was reached, or the last has kept what it had when it was interrupted.
    has_answers: bool,
    is_one_case: bool,
}

impl Session<'_> {
    /// Does `work` for each case in turn, also after one has failed, and saves the rows as it goes.
    pub fn run_cases<Work: CaseWork>(
        &mut self,
        work: &Work,
    ) -> SessionOutcome<Work::Row, Work::Answer> {
        let has_warned = Work::WARNS_OF_INPUT || warn_of_unread_input();
        let mut cases = Vec::new();
        let ended = self.run_each(work, &mut cases);
        // A slow program at the other end of the pipe may have written only while the cases ran.
        if !has_warned {
            warn_of_unread_input();
        }

        SessionOutcome {
            ended: ended.map_err(|error| self.with_a_way_to_go_on(error)),
            stores_rows: self.stores_rows(work),
            has_answers: cases.len() == self.plan.cases.len()
                || cases
                    .last()
                    .and_then(|it| it.failure.as_ref())
                    .is_some_and(Failure::is_an_interruption),
            is_one_case: self.plan.is_one_case(),
            cases,
        }
    }

    pub fn path(&self) -> &Path {
        &self.folder.path
    }

    fn run_each<Work: CaseWork>(
        &mut self,
        work: &Work,
        outcomes: &mut Vec<CaseOutcome<Work::Row, Work::Answer>>,
    ) -> Result<()> {
        let (cases, is_one_case) = (&self.plan.cases, self.plan.is_one_case());
        let mut answers = Answers::of(&self.folder);
        if cases.is_empty() {
            console::note(format_args!("this shard has none of the {} cases", self.plan.total));
        }
        for (number, (case, preparation)) in (1..).zip(cases.iter().zip(&self.preparations)) {
            interrupt::check()?;
            if !is_one_case {
                console::note(format_args!("case {number} of {}: {}", cases.len(), case.name));
            }
            let trials_before = self.folder.trial_count;
            let outcome = match preparation {
                Ok(prepared) => work.run(prepared, &mut self.folder)?,
                Err(failure) => work.untried(case, failure),
            };
            if let Some(failure) = outcome.failure.as_ref().filter(|_| !is_one_case) {
                console::note(format_args!("minvram: {}: {failure}", case.name));
            }
            answers.add(&outcome.rows);
            let interruption = outcome.failure.clone().filter(Failure::is_an_interruption);
            outcomes.push(outcome);
            if self.folder.trial_count > trials_before {
                answers.save(&self.folder)?;
            }
            interruption.map_or(Ok(()), Err)?;
        }
        if self.stores_rows(work) { answers.save(&self.folder) } else { Ok(()) }
    }

    /// Whether the rows are stored. They never are if the only case was ready and still had no
    /// trial, as after a mistyped command, so that the same `--out` works again.
    fn stores_rows(&self, work: &impl CaseWork) -> bool {
        let could_not_start = self.plan.is_one_case() && self.preparations[0].is_ok();
        self.folder.trial_count > 0
            || (work.stores_rows_without_trials(self.plan) && !could_not_start)
    }

    /// Points to `--resume`, if the run that `error` has ended can go on.
    fn with_a_way_to_go_on(&self, error: anyhow::Error) -> anyhow::Error {
        if !self.plan.can_be_resumed() {
            return error;
        }
        if interrupt::check().is_err() && self.folder.trial_count > 0 {
            console::note(format_args!(
                "what has finished is in {0}; to go on, add --resume --out {0}",
                self.path().display()
            ));
        }
        match error.is::<NoRoomForResults>() {
            true => anyhow!("{error}, and go on with --resume"),
            false => error,
        }
    }
}

/// Warns if input is waiting, and returns whether it is.
fn warn_of_unread_input() -> bool {
    let is_waiting = console::has_unread_input();
    if is_waiting {
        console::note(format_args!("minvram: warning: {}", Warning::UnreadInput));
    }
    is_waiting
}

impl<Row, Answer> CaseOutcome<Row, Answer> {
    pub fn answered(rows: Vec<Row>, answer: Answer) -> Self {
        Self { rows, answer: Some(answer), failure: None }
    }

    pub fn failed(row: Row, failure: Failure) -> Self {
        Self { rows: vec![row], answer: None, failure: Some(failure) }
    }

    /// Each of its rows with these `remarks`, for `--json`.
    pub fn rows_with(&self, remarks: CaseRemarks) -> impl Iterator<Item = (&Row, CaseRemarks)> {
        self.rows.iter().zip(std::iter::repeat(remarks))
    }
}

impl<Answer> CaseOutcome<Summary, Answer> {
    /// The outcome of a case that never got as far as a trial, and so was not measured.
    pub fn untried(case: &Case, failure: &Failure) -> Self {
        let row = summary::of_untried_case(case, failure);
        let failure = row.status.because(failure.reason());
        Self::failed(row, failure)
    }
}

impl<Row: Clone, Answer> SessionOutcome<Row, Answer> {
    /// The rows of all the cases.
    pub fn rows(&self) -> Vec<Row> {
        self.cases.iter().flat_map(|case| case.rows.clone()).collect()
    }

    /// Has the command `print` its answers, if it has them, and returns the error that
    /// sets the exit code. A case that does not fit outranks one that was not measured.
    pub fn conclude(self, print: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        if self.has_answers {
            print(&self)?;
        }
        self.ended?;
        let total = self.cases.len();
        let mut failures = Vec::from_iter(self.cases.into_iter().flat_map(|case| case.failure));
        let too_large = failures.iter().filter(|it| matches!(it, Failure::OverCap(_))).count();
        match failures.len() {
            0 => Ok(()),
            _ if self.is_one_case => bail!(failures.remove(0)),
            _ if too_large > 0 => bail!(Failure::OverCap(format!(
                "{too_large} of {total} cases did not fit; see above for why"
            ))),
            failed => {
                bail!(
                    Status::Error.because(format!("{failed} of {total} cases; see above for why"))
                )
            }
        }
    }
}
