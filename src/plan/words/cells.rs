//! The cells and phrases that several of a plan's tables share.

use crate::cards::{Sizing, Target};
use crate::io::words::or_empty;
use crate::plan::card_fit::Packing;
use crate::plan::{CapacityPlan, CardFit, PlanBasis, PlanVerdict};
use crate::render::table::{Cell, Style};
use itertools::Itertools;

/// A cell of the Cost column.
pub fn money(cost: Option<f64>) -> Cell {
    cost.map(|cost| format!("{cost:.2}")).into()
}

/// The end of a sentence that gives the `cost`. Empty if there is none.
pub fn at_a_cost(cost: Option<f64>) -> String {
    or_empty(cost.map(|cost| format!(", at a cost of {cost:.2}")))
}

impl PlanVerdict {
    /// A cell of the Verdict column, with a `remark` after the verdict if there is one.
    pub fn cell(self, remark: Option<&str>) -> Cell {
        let style = match self {
            Self::Fits => Style::Good,
            Self::TooCloseToCall => Style::Doubtful,
            Self::DoesNotFit | Self::NotMeasured => Style::Bad,
        };
        Cell::new(&[self.words()].into_iter().chain(remark).join("; "), style)
    }
}

impl CardFit {
    /// Replicas on one card as text, marked if the last is too close to call.
    pub fn count(&self, packing: Option<Packing>) -> String {
        or_empty(packing.map(|it| {
            format!("{}{}", it.replicas_per_gpu, if self.is_tight(it) { " (tight)" } else { "" })
        }))
    }
}

impl Target {
    /// The usable MiB as text, with a `≈` if it is estimated from nvidia-smi's total.
    pub fn usable_words(&self) -> String {
        format!("{}{}", if self.sizing == Sizing::Allowance { "≈" } else { "" }, self.usable)
    }
}

impl CapacityPlan {
    /// Says "measured", or names the `cards` that an estimate comes from: "estimated from H100".
    pub fn basis_words<'a>(
        &self,
        basis: PlanBasis,
        cards: impl IntoIterator<Item = &'a String>,
    ) -> String {
        match basis {
            PlanBasis::Measured => "measured".into(),
            PlanBasis::Estimated => format!("estimated from {}", self.card_names(cards)),
        }
    }

    /// The short names of one or two `cards`, or else their count.
    pub(super) fn card_names<'a>(&self, cards: impl IntoIterator<Item = &'a String>) -> String {
        let short =
            |name: &String| self.catalogue.card(name).map_or(name.clone(), |card| card.label());
        match &cards.into_iter().unique().map(short).unique().collect_vec()[..] {
            [] => "another card".into(),
            few @ ([_] | [_, _]) => few.join(" and "),
            many => format!("{} cards", many.len()),
        }
    }

    /// A cell of the Basis column, with the words of [`Self::basis_words`].
    pub fn basis_cell<'a>(
        &self,
        basis: PlanBasis,
        cards: impl IntoIterator<Item = &'a String>,
    ) -> Cell {
        let style = Style::Basis { is_measured: basis == PlanBasis::Measured };
        Cell::new(&self.basis_words(basis, cards), style)
    }
}
