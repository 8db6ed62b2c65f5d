//! The answer that a plan and a report open with.

use crate::io::words::or_empty;
use crate::plan::{CapacityPlan, CardFit, Demand, PlanBasis, PlanVerdict};
use crate::results::FitRow;
use crate::results::tables::frontier;
use itertools::Itertools;

/// With more answers of `fit` than this, their table is the lead.
const FITS_IN_WORDS: usize = 3;

impl CapacityPlan {
    /// The cases that have a measurement, each with its fit on each target.
    pub fn measured_cases(&self) -> Vec<(&Demand, &[CardFit])> {
        self.cases().filter(|(demand, _)| demand.is_measured()).collect()
    }

    /// The answer, as a paragraph for each kind of result.
    pub fn lead(&self) -> Vec<String> {
        let cases = self.measured_cases();
        let cards = match cases[..] {
            [] => None,
            [(demand, fits)] => Some(self.advice(demand, fits)),
            _ if self.is_a_mix() => {
                Some(self.mix_advice().unwrap_or_else(|| self.card_for_each(&cases)))
            }
            _ => Some(self.card_for_each(&cases)),
        };
        let sweeps = self.sweeps.iter().filter_map(|sweep| self.sweep_answer(sweep));
        let mut paragraphs = Vec::new();
        if self.fit_rows().count() <= FITS_IN_WORDS {
            paragraphs.extend(self.fit_rows().map(fit_answer));
        }
        paragraphs.extend(sweeps.chain(cards));
        paragraphs
    }

    /// The answers of `fit` as tables, where they are too many for the lead.
    pub(super) fn frontier_tables(&self) -> Vec<String> {
        let rows = self.fit_rows().collect_vec();
        let frontiers = if rows.len() > FITS_IN_WORDS { frontier::all(rows) } else { Vec::new() };
        frontiers.iter().map(|it| it.section_with_bars().text()).collect()
    }

    /// A sentence that names the smallest card that is sure to fit each of `cases` by itself.
    pub fn card_for_each(&self, cases: &[(&Demand, &[CardFit])]) -> String {
        let fits_all =
            |at: usize| cases.iter().all(|(_, fits)| fits[at].verdict == PlanVerdict::Fits);
        let sure = self.targets.iter().enumerate().filter(|&(at, _)| fits_all(at));
        let Some((at, target)) = sure.min_by_key(|(_, target)| target.usable) else {
            return format!(
                "None of these cards is sure to fit each of the {} cases.",
                cases.len()
            );
        };
        let (basis, cards) =
            PlanBasis::of_all(cases.iter().map(|&(demand, fits)| (demand, &fits[at])));
        format!(
            "The smallest card that fits each of the {} cases by itself: {} ({}).",
            cases.len(),
            target.name,
            self.basis_words(basis, &cards)
        )
    }
}

/// One answer of `fit` as a sentence, with the card that it was measured on.
fn fit_answer(row: &FitRow) -> String {
    let place = row.gpu_name.as_ref().map(|name| match row.method.is_an_estimate() {
        true => " (estimated with no GPU)".into(),
        false => format!(" (measured under that cap on {name})"),
    });
    format!("{}{}.", row.sentence(), or_empty(place))
}
