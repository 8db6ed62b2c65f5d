//! The cards that an answer fits, for a workload that was not measured on them.

use crate::plan::{CapacityPlan, PlanChoices, PlanVerdict};
use crate::results::{StoredRun, Summary};
use itertools::Itertools;

/// How many cards are named.
const MOST_NAMED: usize = 3;

/// Names the smallest common cards that a plan of `row` says it fits, such as "t4, l4 and larger".
pub fn cards_that_fit(row: &Summary) -> Option<String> {
    let plan =
        CapacityPlan::new(&[StoredRun::of(vec![row.clone()])], &PlanChoices::default()).ok()?;
    let fits = plan.targets.iter().zip(plan.fits.first()?);
    let mut fitting = fits.filter(|(_, fit)| fit.verdict == PlanVerdict::Fits).peekable();
    if fitting.peek().is_none() {
        return Some("no common card by itself: see minvram plan --gpus all".into());
    }
    let names = fitting.by_ref().take(MOST_NAMED).map(|(card, _)| card.plain_name()).join(", ");
    let more = if fitting.next().is_some() { " and larger" } else { "" };
    Some(format!("{names}{more}, by minvram plan's estimate"))
}
