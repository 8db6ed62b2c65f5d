//! Holds each case's answer against the card of `--like`.

use super::answer::AnswerText;
use crate::advice::{CardAdvice, LikeCard};
use crate::io::console;
use crate::plan::PlanVerdict;
use crate::results::{History, Summary};
use crate::scenario::{Case, RunPlan};
use crate::session::{CaseOutcome, SessionOutcome};
use anyhow::Result;
use std::path::Path;

/// How each case fits `like`, in the plan's order. `None` for one that has no figure, and for all if
/// there is no card or the run was cut short.
pub fn of_each(
    like: Option<&LikeCard>,
    plan: &RunPlan,
    outcome: &SessionOutcome<Summary, AnswerText>,
    folder: &Path,
) -> Result<Vec<Option<CardAdvice>>> {
    let Some(like) = like.filter(|_| outcome.ended.is_ok()) else {
        return Ok(outcome.cases.iter().map(|_| None).collect());
    };
    let history = History::in_folder(folder)?;
    let advise = |(case, outcome): (&Case, &CaseOutcome<_, _>)| {
        CardAdvice::of_results(like, &outcome.rows, case.options.margin, &history)
    };
    Ok(plan.cases.iter().zip(&outcome.cases).map(advise).collect())
}

/// Prints the advice of [`of_each`]. Beside JSON, that goes to standard error.
pub fn print(each: &[Option<CardAdvice>], plan: &RunPlan) -> Result<()> {
    for (case, advice) in plan.cases.iter().zip(each) {
        let Some(advice) = advice else { continue };
        let mut section = advice.section();
        if !plan.is_one_case() {
            section.title = format!("{}: {}", case.name, section.title);
        }
        if plan.wants_json() {
            console::note(section.text());
        } else if !plan.is_one_case() || advice.verdict != PlanVerdict::Fits {
            // A single case that fits has said so in its answer.
            console::say(format_args!("\n{}", section.text()))?;
        }
    }
    Ok(())
}
