//! One whole `minvram estimate`: estimates each case, and prints the answers.

use super::answer;
use crate::advice::{CardAdvice, LikeCard};
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::words::wrapped;
use crate::render::table::Section;
use crate::results::{self, CaseRemarks, Folder, Summary};
use crate::scenario::{Case, RunPlan};
use crate::session::{self, CaseOutcome, CaseWork, PreparedCase, Session, estimate};
use crate::warnings::Warning;
use anyhow::Result;
use itertools::Itertools;

/// One case's answer in words.
struct EstimateText {
    /// The whole answer, for a run of only this case.
    screen: String,
    /// Its warnings, each after the case's name.
    named_warnings: Vec<String>,
    /// That it is an estimate, and the command that would settle it.
    settling: String,
    /// How it fits the card of `--like`.
    on_card: Option<Section>,
    /// The same for `--json`.
    remarks: CaseRemarks,
}

/// Estimates every case and prints the answers, with how they fit the card of `--like`.
pub fn estimate_all(plan: &RunPlan, like: Option<&LikeCard>) -> Result<()> {
    let mut session = Session::open(plan, plan.run.out.clone(), &[], |preparations| {
        session::reject_common_failure(plan, preparations)
    })?;
    session.run_cases(&EstimateCase { like, is_named: !plan.is_one_case() }).conclude(|outcome| {
        let answers = outcome.cases.iter().flat_map(|case| &case.answer).collect_vec();
        let warnings = answers.iter().flat_map(|it| it.named_warnings.clone());
        let on_card = answers.iter().flat_map(|it| &it.on_card).map(Section::text);
        if !outcome.stores_rows {
            Ok(())
        } else if plan.wants_json() {
            warnings
                .chain(on_card)
                .chain(answers.iter().map(|it| it.settling.clone()))
                .for_each(console::note);
            let rows = outcome.cases.iter().flat_map(|case| {
                case.rows_with(
                    case.answer.as_ref().map(|it| it.remarks.clone()).unwrap_or_default(),
                )
            });
            results::print_json(rows, Some(session.path()))
        } else if plan.is_one_case() {
            let parts = answers.iter().map(|it| it.screen.clone()).chain(on_card).collect_vec();
            if parts.is_empty() { Ok(()) } else { console::say(parts.join("\n\n")) }
        } else {
            let folder = format!("Results: {}", session.path().display());
            let table = results::table(&outcome.rows());
            console::say(
                [table].into_iter().chain(warnings).chain(on_card).chain([folder]).join("\n\n"),
            )
        }
    })
}

/// The estimate of one case.
struct EstimateCase<'a> {
    like: Option<&'a LikeCard>,
    /// Whether what is said of the card must name the case.
    is_named: bool,
}

impl CaseWork for EstimateCase<'_> {
    type Row = Summary;
    type Answer = EstimateText;

    fn stores_rows_without_trials(&self, _: &RunPlan) -> bool {
        true
    }

    fn run(
        &self,
        prepared: &PreparedCase,
        folder: &mut Folder,
    ) -> Result<CaseOutcome<Summary, EstimateText>> {
        let estimate = match estimate::estimate(prepared, None, folder)? {
            Ok(estimate) => estimate,
            Err(none) => return Ok(CaseOutcome::failed(none.row, none.failure)),
        };
        let named = |text: &dyn std::fmt::Display| format!("{}: {text}", estimate.row.case);
        let advice = self.like.and_then(|like| CardAdvice::of_estimate(like, &estimate));
        let warnings = estimate.all_warnings().into_iter().map(|it| it.paragraph());
        let remarks = CardAdvice::remarks(advice.as_ref(), warnings);
        let on_card = advice.map(|advice| advice.section()).map(|section| match self.is_named {
            true => Section { title: named(&section.title), ..section },
            false => section,
        });
        let text = EstimateText {
            screen: answer::screen(&estimate, prepared, &folder.path),
            named_warnings: estimate.warnings.iter().map(|it| wrapped(&named(it), 80)).collect(),
            settling: named(&Warning::Estimated { command: estimate.find_command.clone() }),
            on_card,
            remarks,
        };
        Ok(CaseOutcome::answered(vec![estimate.row], text))
    }

    fn untried(&self, case: &Case, failure: &Failure) -> CaseOutcome<Summary, EstimateText> {
        CaseOutcome::untried(case, failure)
    }
}
