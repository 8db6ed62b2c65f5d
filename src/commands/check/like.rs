//! Checks a case with the card of `--like` as its budget, and advises on one that is over it.

use super::case::{CheckCase, Checked};
use crate::advice::{CardAdvice, KnownNeed, LikeCard};
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::judge::Verdict;
use crate::plan::PlanVerdict;
use crate::results::{Folder, History, Summary};
use crate::scenario::{Case, Options};
use crate::session::{self, CaseOutcome, CaseWork, PreparedCase};
use anyhow::Result;

/// The work of `check` on one case, which is `usual` unless there is a card.
pub struct CheckOnCard<'a> {
    pub usual: CheckCase<'a>,
    pub like: Option<&'a LikeCard>,
}

type CheckOutcome = CaseOutcome<Summary, Checked>;

impl CaseWork for CheckOnCard<'_> {
    type Row = Summary;
    type Answer = Checked;
    const WARNS_OF_INPUT: bool = CheckCase::WARNS_OF_INPUT;

    fn run(&self, prepared: &PreparedCase, folder: &mut Folder) -> Result<CheckOutcome> {
        let Some(like) = self.like else {
            return self.usual.run(prepared, folder);
        };
        let (case, card) = (prepared.case, prepared.card());
        let budget_for = |row: &Summary| {
            like.budget(row, case.options.margin).min(case.options.budget.unwrap_or(Mib::MAX))
        };
        // Each process has a context, and only a run shows how many there are. So one is assumed,
        // and the case is checked again if the true number could change its verdict.
        let assumed = budget_for(&Summary {
            gpu_name: card.map(|(name, _)| name.into()),
            gpu_total_mib: card.map(|(_, total)| total),
            ..Summary::default()
        });
        let mut outcome = self.run_within(assumed, case, folder)?;
        let corrected = outcome.rows.iter().filter_map(|row| {
            let (budget, need) = (budget_for(row), row.minimum_mib.or(row.peak_mib)?);
            ((need > budget) != (need > assumed)).then_some(budget)
        });
        if let Some(budget) = corrected.min() {
            let first = outcome.answer.map(|it| (it.result.trials, it.result.wall_s));
            outcome = self.run_within(budget, case, folder)?;
            if let Some((Checked { result, .. }, (trials, wall_s))) =
                outcome.answer.as_mut().zip(first)
            {
                result.trials += trials;
                result.wall_s += wall_s;
            }
        }
        add_advice(like, &case.options, &mut outcome, &History::in_folder(&folder.path)?);
        Ok(outcome)
    }

    fn untried(&self, case: &Case, failure: &Failure) -> CheckOutcome {
        self.usual.untried(case, failure)
    }
}

impl CheckOnCard<'_> {
    /// Checks `case` as if it had this `budget`.
    fn run_within(&self, budget: Mib, case: &Case, folder: &mut Folder) -> Result<CheckOutcome> {
        let mut case = case.clone();
        case.options.budget = Some(budget);
        match session::prepare(std::slice::from_ref(&case))?.remove(0) {
            Ok(prepared) => self.usual.run(&prepared, folder),
            Err(failure) => Ok(self.usual.untried(&case, &failure)),
        }
    }
}

/// Adds to the verdict in `outcome` what `like` has to do with it.
fn add_advice(like: &LikeCard, options: &Options, outcome: &mut CheckOutcome, history: &History) {
    let (rows, Some(Checked { result, .. })) = (&outcome.rows, &mut outcome.answer) else {
        return;
    };
    let margin = options.margin;
    if options.budget.is_none() && result.baseline_mib.is_none() {
        // The hint is to tighten the limit, and a card cannot be made smaller.
        result.hint = None;
    }
    if result.verdict == Verdict::Over {
        // A case may be over only its baseline, and "it fits" would then read as a pass.
        let advice = CardAdvice::of_results(like, rows, margin, history);
        let advice = advice.filter(|it| it.verdict == PlanVerdict::DoesNotFit);
        result.advice = advice.map(|it| it.lines()).unwrap_or_default();
    } else if let Some(mib) = result.minimum_mib.or(result.peak_mib) {
        let is_searched = rows.iter().all(|row| row.minimum_mib.is_some());
        let searched =
            rows.first().filter(|_| is_searched).and_then(|row| KnownNeed::of_row(row, margin));
        let known = searched.unwrap_or(KnownNeed::Peak { mib, margin });
        let Some(advice) = CardAdvice::new(like, rows, known, Vec::new) else {
            return;
        };
        if advice.verdict == PlanVerdict::DoesNotFit && result.verdict.is_a_pass() {
            // The budget cannot show all, such as that the program's CUDA has dropped the card.
            result.verdict = Verdict::Over;
            result.message = format!(
                "it passed here, but that does not hold for that card. {}.",
                advice.headline
            )
            .into();
        } else {
            result.advice = vec![format!("{}.", advice.headline)];
        }
    }
}
