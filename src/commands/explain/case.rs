//! Runs and records one case, and under `--try` measures its advice.

use super::trying::{self, TimedMinimum, TriedSettings};
use super::{ExplainChoices, Explanation};
use crate::advice::LikeCard;
use crate::io::console;
use crate::io::exit::{self, Failure, Status};
use crate::judge::Purpose;
use crate::ledger::MOST_EVENTS;
use crate::recording::{Detail, Recorded};
use crate::results::{Folder, History, Summary};
use crate::scenario::Case;
use crate::session::executor::{Executor, Stage, TrialSpec};
use crate::session::measure::{self, summary};
use crate::session::{CaseOutcome, CaseWork, PreparedCase, beyond, estimate};
use crate::trial::Evidence;
use anyhow::Result;
use itertools::Itertools;

/// The work of `explain` on one case.
pub struct ExplainCase<'a> {
    pub choices: &'a ExplainChoices,
    pub like: Option<&'a LikeCard>,
}

/// One case's outcome, with an explanation for each GPU. If the case runs out of memory, or `--try`
/// fails, it has both explanations and a failure.
type Explained = CaseOutcome<Summary, Vec<Explanation>>;

impl CaseWork for ExplainCase<'_> {
    type Row = Summary;
    type Answer = Vec<Explanation>;

    fn run(&self, prepared: &PreparedCase, folder: &mut Folder) -> Result<Explained> {
        if prepared.case.estimating.is_some() {
            return Ok(match estimate::estimate(prepared, None, folder)? {
                Ok(it) => CaseOutcome::answered(
                    vec![it.row.clone()],
                    vec![Explanation::of_estimate(it, self.like)?],
                ),
                Err(none) => CaseOutcome::failed(none.row, none.failure),
            });
        }
        let mut explained = self.explain_and_try(prepared, folder)?;
        if let Some((like, explanations)) = self.like.zip(explained.answer.as_mut()) {
            explanations
                .iter_mut()
                .for_each(|it| it.hold_against(like, prepared.case.options.margin));
        }
        Ok(explained)
    }

    fn untried(&self, case: &Case, failure: &Failure) -> Explained {
        CaseOutcome::untried(case, failure)
    }
}

impl ExplainCase<'_> {
    fn explain_and_try(&self, prepared: &PreparedCase, folder: &mut Folder) -> Result<Explained> {
        let mut executor = Executor::new(prepared, folder)?;
        let mut explanations = Vec::new();
        let searched = self.explain_and_search(&mut executor, &mut explanations);
        let searched = match executor.finish(searched) {
            Err(error) if error.is::<Failure>() && !explanations.is_empty() => {
                Err(exit::failure(error))
            }
            other => other?,
        };
        let as_it_is = match searched {
            Ok(Some(as_it_is)) => as_it_is,
            Err(failure) if explanations.is_empty() => {
                let row = summary::of_run(&executor, executor.card(), failure.status());
                let history = History::in_folder(executor.folder())?;
                // The failure says all that is known of a run whose recording shows nothing.
                let answer = Explanation::of_failure(&row, &history).and_then(Result::ok);
                let answer = answer.map(|only| vec![only]);
                return Ok(CaseOutcome { answer, ..CaseOutcome::failed(row, failure) });
            }
            not_searched => {
                let rows = explanations.iter().map(|it| it.summary.clone()).collect();
                let failure = not_searched.err();
                return Ok(CaseOutcome { rows, answer: Some(explanations), failure });
            }
        };
        drop(executor);

        let mut rows = as_it_is.rows.clone();
        let mut tried = TriedSettings { as_it_is, settings: Vec::new() };
        let advice = explanations.iter().flat_map(|it| &it.advice);
        for setting in advice.flat_map(|it| it.setting()).unique() {
            let measured = trying::with_setting(prepared.case, &setting, &tried.as_it_is, folder)?;
            rows.extend(measured.iter().flat_map(|it| it.rows.clone()));
            tried.settings.push((setting, measured));
        }
        explanations.iter_mut().for_each(|it| it.tried = Some(tried.clone()));
        Ok(CaseOutcome::answered(rows, explanations))
    }

    /// Adds the `explanations` of one run. If there are settings to try, it also measures the case
    /// as it is.
    fn explain_and_search(
        &self,
        executor: &mut Executor,
        explanations: &mut Vec<Explanation>,
    ) -> Result<Option<TimedMinimum>> {
        let (run, ended) = match record(executor) {
            Ok(run) => (run, Ok(())),
            // A run that was stopped is explained as far as it got.
            Err(error) => match executor.last_control.take() {
                Some(run)
                    if run.part.is_some()
                        && run.loss.is_none()
                        && executor.recording_of(&run).is_some() =>
                {
                    let status = error.downcast_ref().map(Failure::status);
                    (run, if status == Some(Status::StillRising) { Ok(()) } else { Err(error) })
                }
                _ => return Err(error),
            },
        };
        let recording = executor.recording_of(&run).ok_or_else(|| no_recording(&run))?;
        let is_at_peak = self.choices.peak || executor.options().no_replay;
        let history = History::in_folder(executor.folder())?;
        for usage in &run.usages {
            let row = summary::of_one_run(executor, &run, usage);
            explanations.push(Explanation::of_pass(row, &recording, &history, is_at_peak)?);
        }
        ended?;
        if !self.choices.try_settings || run.part.is_some_and(|part| part.rate().is_some()) {
            return Ok(None);
        }
        if explanations.iter().flat_map(|it| &it.advice).all(|it| it.setting().is_none()) {
            console::note("no setting is likely to help, so --try has nothing to run");
            return Ok(None);
        }
        trying::as_it_is(executor, run).map(Some)
    }
}

/// Runs the case once with no cap, and records all of it.
fn record(executor: &mut Executor) -> Result<Evidence> {
    executor.begin(Stage::FirstControl)?;
    let usual = TrialSpec::first_control(executor.options(), Purpose::Control);
    let spec =
        TrialSpec { records: Some(Detail::EveryBlock), keeps_an_unfinished_run: true, ..usual };
    let run = beyond::run_control(executor, spec)?;
    measure::require_a_whole_control(&run, executor)?;
    Ok(run.evidence)
}

/// The error for a `run` that passed and left no recording.
fn no_recording(run: &Evidence) -> Failure {
    Status::Error.because(match run.recorded {
        Recorded::TooMuch { .. } => format!(
            "it took and freed memory too often to record (over {} million events). Explain a \
             shorter run, with --for",
            MOST_EVENTS / 1_000_000
        ),
        _ if run.is_partial => {
            "minvram's library is not in one of its processes, so nothing shows who holds that \
             memory"
                .into()
        }
        _ => "there is no room to record it: a recording needs a file of 400 MiB in memory. Raise \
              the limit on file size or address space (ulimit -f, ulimit -v)"
            .into(),
    })
}
