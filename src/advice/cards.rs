//! The cards that an answer fits, by a plan.

use crate::plan::{CapacityPlan, CardFit, PlanBasis, PlanChoices, PlanVerdict};
use crate::results::{StoredRun, Summary};
use itertools::Itertools;

/// How many cards are named.
const MOST_NAMED: usize = 2;

/// Names the smallest common cards that a plan of `row` says it fits, such as "T4, L4 and larger".
pub fn cards_that_fit(row: &Summary) -> String {
    let none = "no common card by itself: see minvram plan --gpus all";
    smallest(row, |_| true).unwrap_or(none.into())
}

/// Does as [`cards_that_fit`] does, but leaves out the card that `row` was measured on.
pub fn other_cards_that_fit(row: &Summary) -> Option<String> {
    smallest(row, |fit| fit.basis != PlanBasis::Measured)
}

fn smallest(row: &Summary, is_wanted: fn(&CardFit) -> bool) -> Option<String> {
    let plan =
        CapacityPlan::new(&[StoredRun::of(vec![row.clone()])], &PlanChoices::default()).ok()?;
    let fits = plan.targets.iter().zip(plan.fits.first()?);
    let mut fitting = fits.filter(|(_, fit)| fit.verdict == PlanVerdict::Fits && is_wanted(fit));
    let names = fitting.by_ref().take(MOST_NAMED).map(|(card, _)| card.label()).join(", ");
    let more = if fitting.next().is_some() { " and larger" } else { "" };
    (!names.is_empty()).then(|| format!("{names}{more}, by an estimate"))
}
