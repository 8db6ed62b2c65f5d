//! One whole `minvram find`: searches each case, and prints the answers.

use super::answer::{self, AnswerText};
use super::{like, unpinned_vllm};
use crate::advice::{CardAdvice, LikeCard};
use crate::io::console;
use crate::io::exit::{self, Failure};
use crate::io::words::wrapped;
use crate::models::Python;
use crate::results::{self, Folder, Summary};
use crate::scenario::{Case, RunPlan};
use crate::session::executor::Executor;
use crate::session::measure::{self, summary};
use crate::session::{self, CaseOutcome, CaseWork, PreparedCase, Session, SessionOutcome};
use anyhow::Result;
use itertools::Itertools;
use std::path::Path;

/// Checks the cases and prints their names, for `--list`.
pub fn list(plan: &RunPlan) -> Result<()> {
    for (model, why) in session::check_models(&plan.cases, Python::Allowed)? {
        console::note(format_args!("not checked: {model:?}: {}", why.reason()));
    }
    plan.cases.iter().try_for_each(|case| console::say(&case.name))
}

/// Measures every case and prints the answers, with how they fit the card of `--like`.
pub fn measure_all(plan: &RunPlan, like: Option<&LikeCard>) -> Result<()> {
    plan.cases.iter().try_for_each(unpinned_vllm::require_a_ready_url)?;
    let mut session = Session::open(plan, plan.run.out.clone(), &[], |preparations| {
        session::reject_common_failure(plan, preparations)
    })?;
    session.run_cases(&FindMinimum { like }).conclude(|outcome| {
        if !outcome.stores_rows {
            // The command could not start, so there is only an error to show.
            return Ok(());
        }
        let on_card = like::of_each(like, plan, outcome, session.path())?;
        if plan.wants_json() {
            let rows = outcome.cases.iter().zip(&on_card).flat_map(|(case, on_card)| {
                let own = case.answer.iter().flat_map(|it| it.pinning.iter().chain(&it.warnings));
                case.rows_with(CardAdvice::remarks(on_card.as_ref(), own.cloned()))
            });
            results::print_json(rows, Some(session.path()))?;
        } else if plan.is_one_case() {
            if let Some(AnswerText { pinning, screen, .. }) = &outcome.cases[0].answer {
                console::say(pinning.iter().chain([screen]).join("\n\n"))?;
            }
        } else {
            print_table(outcome, session.path())?;
        }
        like::print(&on_card, plan)?;
        let rows = outcome.rows();
        let answered = rows.iter().filter(|row| row.minimum_mib.is_some() && !plan.wants_json());
        let lines = results::serve_lines(answered.map(|row| (&*row.case, &row.serve_line)));
        lines.map_or(Ok(()), |lines| console::say(format_args!("\n{lines}")))
    })
}

/// The search for one case's minimum.
pub struct FindMinimum<'a> {
    pub like: Option<&'a LikeCard>,
}

impl CaseWork for FindMinimum<'_> {
    type Row = Summary;
    type Answer = AnswerText;

    fn stores_rows_without_trials(&self, _: &RunPlan) -> bool {
        true
    }

    fn run(
        &self,
        prepared: &PreparedCase,
        folder: &mut Folder,
    ) -> Result<CaseOutcome<Summary, AnswerText>> {
        let mut executor = Executor::new(prepared, folder)?;
        executor.keeps_an_upper_bound = true;
        let mut pinning = None;
        let result = measure::first_controls(&mut executor).and_then(|controls| {
            // The search is long, and of little use for such a server, so this is said at once.
            pinning = unpinned_vllm::advice(&executor);
            pinning.iter().for_each(|advice| executor.note(advice.clone()));
            measure::measure_from(&mut executor, controls)
        });
        let result = match (executor.finish(result), &executor.upper_bound) {
            (Err(error), Some(bound)) if error.is::<Failure>() => {
                let (row, warnings) = summary::of_upper_bound(&executor, bound);
                let answer =
                    answer::describe_upper_bound(bound, &row, &warnings, executor.folder());
                let failure = Some(exit::failure(error));
                return Ok(CaseOutcome { rows: vec![row], answer: Some(answer), failure });
            }
            (result, _) => result?,
        };
        Ok(match result {
            Ok(measurements) => {
                let rows = measurements.iter().map(|each| summary::of_answer(&executor, each));
                let rows = rows.collect_vec();
                let answer = answer::describe(&measurements, &rows, &executor, self.like);
                CaseOutcome::answered(rows, AnswerText { pinning, ..answer })
            }
            Err(failure) => {
                let row = summary::of_run(&executor, executor.card(), failure.status());
                CaseOutcome::failed(row, failure)
            }
        })
    }

    fn untried(&self, case: &Case, failure: &Failure) -> CaseOutcome<Summary, AnswerText> {
        CaseOutcome::untried(case, failure)
    }
}

/// Prints several cases as one table, with each one's speed and warnings under it.
fn print_table(outcome: &SessionOutcome<Summary, AnswerText>, folder: &Path) -> Result<()> {
    let mut parts = vec![results::table(&outcome.rows())];
    for case in &outcome.cases {
        if let Some(AnswerText { warnings, trade_offs, pinning, .. }) = &case.answer {
            let name = &case.rows[0].case;
            parts.extend(pinning.iter().map(|advice| format!("{name}: {advice}")));
            parts.extend(trade_offs.iter().map(|table| format!("{name}:\n{table}")));
            parts.extend(warnings.iter().map(|text| wrapped(&format!("{name}: {text}"), 80)));
        }
    }
    parts.push(format!("Results: {}", folder.display()));
    console::say(parts.join("\n\n"))
}
