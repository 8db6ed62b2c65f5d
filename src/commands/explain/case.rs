//! Runs and records one case, and under `--try` measures its advice.

use super::trying::{self, TimedMinimum, TriedSettings};
use super::{ExplainChoices, Explanation};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::judge::Purpose;
use crate::ledger::MOST_EVENTS;
use crate::recording::{Detail, Recorded};
use crate::results::{Folder, Summary};
use crate::scenario::Case;
use crate::session::executor::{Executor, Stage, TrialSpec};
use crate::session::measure::{self, summary};
use crate::session::{CaseOutcome, CaseWork, PreparedCase};
use crate::trial::Evidence;
use anyhow::Result;
use itertools::Itertools;

/// The work of `explain` on one case.
pub struct ExplainCase<'a> {
    pub choices: &'a ExplainChoices,
}

/// One case's outcome, with an explanation for each GPU. A failure may leave it explained but not tried.
type Explained = CaseOutcome<Summary, Vec<Explanation>>;

impl CaseWork for ExplainCase<'_> {
    type Row = Summary;
    type Answer = Vec<Explanation>;

    fn run(&self, prepared: &PreparedCase, folder: &mut Folder) -> Result<Explained> {
        let mut executor = Executor::new(prepared, folder)?;
        let mut explanations = Vec::new();
        let searched = self.explain_and_search(&mut executor, &mut explanations);
        let as_it_is = match executor.finish(searched)? {
            Ok(Some(as_it_is)) => as_it_is,
            Err(failure) if explanations.is_empty() => {
                let row = summary::of_run(&executor, executor.card(), failure.status());
                return Ok(CaseOutcome::failed(row, failure));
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
            let measured = trying::with_setting(prepared.case, &setting, folder)?;
            rows.extend(measured.iter().flat_map(|it| it.rows.clone()));
            tried.settings.push((setting, measured));
        }
        explanations.iter_mut().for_each(|it| it.tried = Some(tried.clone()));
        Ok(CaseOutcome::answered(rows, explanations))
    }

    fn untried(&self, case: &Case, failure: &Failure) -> Explained {
        CaseOutcome::untried(case, failure)
    }
}

impl ExplainCase<'_> {
    /// Adds the `explanations` of one run. If there are settings to try, it also measures the case
    /// as it is.
    fn explain_and_search(
        &self,
        executor: &mut Executor,
        explanations: &mut Vec<Explanation>,
    ) -> Result<Option<TimedMinimum>> {
        let run = record(executor)?;
        let recording = executor.recording_of(&run).ok_or_else(|| no_recording(&run))?;
        let is_at_peak = self.choices.peak || executor.options().no_replay;
        for usage in &run.usages {
            let row = summary::of_one_run(executor, &run, usage);
            explanations.push(Explanation::new(row, &recording, is_at_peak)?);
        }
        if !self.choices.try_settings {
            return Ok(None);
        }
        if explanations.iter().flat_map(|it| &it.advice).all(|it| it.setting().is_none()) {
            console::note("no setting is likely to help, so --try has nothing to run");
            return Ok(None);
        }
        trying::search_and_time(executor, vec![run]).map(Some)
    }
}

/// Runs the case once with no cap, and records all of it.
fn record(executor: &mut Executor) -> Result<Evidence> {
    executor.begin(Stage::FirstControl)?;
    let usual = TrialSpec::first_control(executor.options(), Purpose::Control);
    let run = executor.run_alone(TrialSpec { records: Some(Detail::EveryBlock), ..usual })?;
    measure::require_a_whole_control(&run, executor)?;
    Ok(run.evidence)
}

fn no_recording(run: &Evidence) -> Failure {
    Status::Error.because(match run.recorded {
        Recorded::TooMuch { .. } => format!(
            "it took and freed memory too often to record (over {} million events). Explain a \
             shorter run",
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
