//! Runs and records one case, and under `--try` measures its advice.

use super::trying::{self, Measured, Tried};
use super::{ExplainChoices, Explanation};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::judge::Purpose;
use crate::ledger::MOST_EVENTS;
use crate::recording::{Detail, Recorded};
use crate::results::{Folder, Summary};
use crate::scenario::Case;
use crate::session::executor::{Executor, Preparation, Stage, TrialSpec};
use crate::session::measure::{self, summary};
use crate::trial::Evidence;
use anyhow::Result;
use itertools::Itertools;

/// What a run's cases have come to so far.
#[derive(Default)]
pub struct Explained {
    /// One for each case and GPU.
    pub explanations: Vec<Explanation>,
    /// The rows of `summary.csv`.
    pub rows: Vec<Summary>,
}

impl Explained {
    /// Explains `case`. The inner error is that case's alone, and may leave it explained but not tried.
    pub fn add(
        &mut self,
        case: &Case,
        preparation: &Preparation,
        folder: &mut Folder,
        choices: &ExplainChoices,
    ) -> Result<Result<(), Failure>> {
        let prepared = match preparation {
            Ok(prepared) => prepared,
            Err(failure) => {
                self.rows.push(summary::of_untried_case(case, failure));
                return Ok(Err(failure.clone()));
            }
        };
        let (mut executor, first) = (Executor::new(prepared, folder)?, self.explanations.len());
        let searched = self.explain_and_search(&mut executor, choices);
        let searched = executor.finish(searched)?;
        let own = &mut self.explanations[first..];
        match &searched {
            Ok(Some(measured)) => self.rows.extend(measured.rows.clone()),
            Err(failure) if own.is_empty() => {
                self.rows.push(summary::of_run(&executor, executor.card(), failure.status()));
            }
            _ => self.rows.extend(own.iter().map(|it| it.summary.clone())),
        }
        drop(executor);
        let Ok(Some(as_it_is)) = searched else {
            return Ok(searched.map(drop));
        };

        let mut tried = Tried { as_it_is, settings: Vec::new() };
        for setting in own.iter().flat_map(|it| &it.advice).flat_map(|it| it.setting()).unique() {
            let measured = trying::with_setting(case, &setting, folder)?;
            self.rows.extend(measured.iter().flat_map(|it| it.rows.clone()));
            tried.settings.push((setting, measured));
        }
        own.iter_mut().for_each(|it| it.tried = Some(tried.clone()));
        Ok(Ok(()))
    }

    /// Explains one run. If there are settings to try, it also measures the case as it is.
    fn explain_and_search(
        &mut self,
        executor: &mut Executor,
        choices: &ExplainChoices,
    ) -> Result<Option<Measured>> {
        let run = record(executor)?;
        let recording = executor.recording_of(&run).ok_or_else(|| no_recording(&run))?;
        let mut has_settings = false;
        for usage in &run.usages {
            let row = summary::of_one_run(executor, &run, usage);
            let explanation =
                Explanation::new(row, &recording, choices.peak || executor.options().no_replay)?;
            has_settings |= explanation.advice.iter().any(|it| it.setting().is_some());
            self.explanations.push(explanation);
        }
        if choices.try_settings && !has_settings {
            console::note("no setting is likely to help, so --try has nothing to run");
        }
        (choices.try_settings && has_settings)
            .then(|| trying::search_and_time(executor, vec![run]))
            .transpose()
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
