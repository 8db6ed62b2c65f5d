//! Holds each case's answer against the card of `--like`.

use super::answer::AnswerText;
use crate::advice::{CardAdvice, LikeCard};
use crate::io::console;
use crate::results::{History, Summary};
use crate::scenario::RunPlan;
use crate::session::SessionOutcome;
use anyhow::Result;
use std::path::Path;

/// Prints how each case fits `like`. Beside JSON, that goes to standard error.
pub fn print(
    like: &LikeCard,
    plan: &RunPlan,
    outcome: &SessionOutcome<Summary, AnswerText>,
    folder: &Path,
) -> Result<()> {
    let history = History::in_folder(folder)?;
    for (case, outcome) in plan.cases.iter().zip(&outcome.cases) {
        let advice = CardAdvice::of_results(like, &outcome.rows, case.options.margin, &history);
        let Some(mut section) = advice.map(|advice| advice.section()) else {
            continue;
        };
        if !plan.is_one_case() {
            section.title = format!("{}: {}", case.name, section.title);
        }
        match plan.wants_json() {
            true => console::note(section.text()),
            false => console::say(format_args!("\n{}", section.text()))?,
        }
    }
    Ok(())
}
