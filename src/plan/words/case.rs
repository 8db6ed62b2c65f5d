//! How each case fits each card, in words and tables.

use super::cells::{at_a_cost, money};
use crate::cards::Target;
use crate::io::console::printable;
use crate::io::words::{counted, or_empty};
use crate::plan::capacity::BestCard;
use crate::plan::card_fit::Packing;
use crate::plan::{CapacityPlan, CardFit, Demand, PlanBasis, PlanVerdict};
use crate::render::table::{Cell, Section, Style, Table, cells};
use crate::results::NO_GPU;
use itertools::Itertools;
use std::ops::Range;

/// The legend for a table from [`CapacityPlan::matrix`].
pub const MATRIX_KEY: &str = "Replicas on one card. A dash does not fit. Cells with ● were \
                              measured on that card, and the others are estimates.";

impl CapacityPlan {
    /// Which card to take for one case, how many replicas it holds, and at what cost.
    pub fn advice(&self, demand: &Demand, fits: &[CardFit]) -> String {
        let Some(BestCard { target, fit, packing, .. }) = self.best(fits) else {
            return why_no_card(demand, fits);
        };
        let choice = match fit.verdict {
            PlanVerdict::TooCloseToCall => "Too close to call, at best",
            _ if target.price.is_some() => "The cheapest card that fits, of those with a price",
            _ => "The smallest card that fits",
        };
        let mut advice = format!(
            "{choice}: {} ({}). One holds {} of {} MiB",
            target.name,
            self.basis_words(fit.basis, demand.cards()),
            counted(packing.replicas_per_gpu, "replica"),
            packing.need,
        );
        if let Some(count) = fit.cautious_count(target)
            && (1..packing.replicas_per_gpu).contains(&count)
        {
            advice += &format!(" ({count}, if the estimate is 1 GiB too low)");
        }
        if demand.replicas != 1 || packing.gpus_needed != 1 {
            let replicas = counted(demand.replicas, "replica");
            advice += &format!("; for {replicas}, take {}", counted(packing.gpus_needed, "card"));
        }
        advice += &format!("{}.", at_a_cost(fit.cost(target)));
        if let Some(capped) = fit.enforced
            && capped.replicas_per_gpu > packing.replicas_per_gpu
        {
            let doubt = if fit.is_tight(capped) { "at best " } else { "" };
            advice += &format!(
                " Sharing a card, each may take its peak; with the cap enforced, one holds \
                 {doubt}{}.",
                capped.replicas_per_gpu
            );
        }
        advice
    }

    /// The table of one case on each card, with its advice.
    pub fn fit_section(&self, demand: &Demand, fits: &[CardFit]) -> Section {
        let depends_on_a_cap = fits.iter().any(CardFit::depends_on_a_cap);
        let row = |(target, fit): (&Target, &CardFit)| {
            let otherwise = if self.is_enforced { fit.shared } else { fit.enforced };
            cells![
                target.label(),
                target.usable_words(),
                fit.need_mib(),
                fit.count(fit.packing()),
                fit.count(otherwise.filter(|_| depends_on_a_cap)),
                fit.packing().map(|packing| packing.gpus_needed),
                money(fit.cost(target)),
                self.basis_cell(fit.basis, demand.cards()),
                fit.verdict.cell(fit.remark(target).as_deref()),
            ]
        };
        let header = [
            "Card",
            "Usable MiB",
            "Need MiB",
            "Per card",
            if self.is_enforced { "With no cap" } else { "If capped" },
            "Cards",
            "Cost",
            "Basis",
            "Verdict",
        ];
        let rows = self
            .targets
            .iter()
            .zip(fits)
            .filter(|(_, fit)| fit.verdict != PlanVerdict::NotMeasured)
            .map(row);
        let cards = demand.cards().unique().join(" and ");
        let gpus = demand.measurements.iter().map(|need| need.gpus).max().filter(|&gpus| gpus > 1);
        let title = [
            demand.case.to_string(),
            match &*cards {
                "" => String::new(),
                NO_GPU => ", estimated with no GPU".into(),
                cards => format!(", measured on {cards}"),
            },
            or_empty(gpus.map(|gpus| format!(", with {gpus} GPUs for each replica"))),
        ];
        Section {
            list: Vec::new(),
            command: None,
            title: title.concat(),
            table: Table::new(header, 1..7, rows),
            notes: vec![self.advice(demand, fits)],
        }
    }

    /// One table of replicas per card, with a column for each of `targets`. Each case has a row,
    /// and a second where a cap changes its counts.
    pub fn matrix(&self, targets: Range<usize>) -> Table {
        let shown = &self.targets[targets.clone()];
        let (mut header, mut sizes) = (vec!["Case".to_owned()], vec![Cell::from("Usable MiB")]);
        for target in shown {
            header.push(printable(&target.label()));
            sizes.push(target.usable_words().into());
        }
        let mut rows = vec![sizes];
        for (demand, fits) in self.cases() {
            let fits = &fits[targets.clone()];
            rows.push(matrix_row(&demand.case, fits, |fit| fit.shared));
            if fits.iter().any(|fit| fit.count(fit.shared) != fit.count(fit.enforced)) {
                rows.push(matrix_row(&format!("{}, if capped", demand.case), fits, |fit| {
                    fit.enforced
                }));
            }
        }
        Table { header, figures: 1..1 + shown.len(), rows }
    }
}

/// Why no card can be advised for a case, in a sentence.
fn why_no_card(demand: &Demand, fits: &[CardFit]) -> String {
    if let Some(mib) = fits.iter().filter_map(CardFit::need_mib).min() {
        format!("It needs {mib} MiB, and fits none of these cards.")
    } else if !demand.is_measured() {
        format!("It has no answer: {}.", demand.why_unmeasured)
    } else if let Some(cuda) = fits.iter().find_map(|fit| fit.dropped_by) {
        format!("It uses CUDA {cuda}, and runs on none of these cards.")
    } else {
        "It fits none of these cards.".into()
    }
}

/// A row of the matrix: its `name`, and the count of replicas in one `packing` of each of `fits`.
fn matrix_row(name: &str, fits: &[CardFit], packing: fn(&CardFit) -> Option<Packing>) -> Vec<Cell> {
    let cell = |fit: &CardFit| {
        let count = match fit.verdict {
            PlanVerdict::NotMeasured => return Cell::default(),
            PlanVerdict::DoesNotFit => "–".into(),
            _ => fit.count(packing(fit)),
        };
        match fit.basis {
            PlanBasis::Measured => Cell::new(&format!("● {count}"), Style::MeasuredFigure),
            PlanBasis::Estimated => count.into(),
        }
    };
    [name.into()].into_iter().chain(fits.iter().map(cell)).collect()
}
