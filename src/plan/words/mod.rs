//! A plan in words and tables, for the terminal and the reports.
//!
//! | file | words |
//! | --- | --- |
//! | this one | each case's fit, and the whole text |
//! | `lead.rs`, `notes.rs` | the answer above the tables, and what stands under them |
//! | `mix.rs`, `sweep.rs` | the mix, and a sweep |
//! | `fitted.rs` | what the rows of `fit` say of each card |
//! | `command.rs` | the commands that would settle an estimate |

mod command;
mod fitted;
mod lead;
mod mix;
mod notes;
mod sweep;

pub use mix::LAYOUT_ON_A_PAGE;
pub use notes::warning_notes;

use super::fit::Packing;
use super::{Basis, CapacityPlan, Demand, Fit, Verdict};
use crate::cards::{Sizing, Target};
use crate::io::console::printable;
use crate::io::words::{counted, or_empty, wrapped};
use crate::render::table::{Cell, Section, Style, Table, cells};
use crate::warnings::StoredCode;
use itertools::Itertools;
use std::ops::Range;

/// The legend for a table from [`CapacityPlan::matrix`].
pub const MATRIX_KEY: &str = "Replicas on one card. A dash does not fit. Cells with ● were \
                              measured on that card, and the others are estimates.";

/// A cell of the Cost column.
pub fn money(cost: Option<f64>) -> Cell {
    cost.map(|cost| format!("{cost:.2}")).into()
}

impl Verdict {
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

impl Fit {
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
    /// The whole plan for the terminal: the answer, the mix, the largest values, each case, and then
    /// the notes.
    pub fn text(&self) -> String {
        let lead = self.lead();
        let fits = self.cases().map(|(demand, fits)| self.fit_section(demand, fits));
        let sections = (self.mix_section(usize::MAX).into_iter())
            .chain(self.fitted.iter().map(|fitted| self.fitted_section(fitted)))
            .chain(self.sweeps.iter().map(|sweep| self.sweep_section(sweep)))
            .chain(fits);
        let warnings = self.demands.iter().flat_map(|demand| {
            let codes = demand.measurements.iter().flat_map(|need| &need.warnings);
            codes.map(|code| (code, &*demand.case))
        });
        let warnings = warnings.chain(self.warnings_of_fits());
        let fill = |note: &String| wrapped(&printable(note), 100);
        let notes = Some(self.notes().iter().map(fill).join("\n")).filter(|all| !all.is_empty());
        let warnings = [self.gaps.clone(), warning_notes(warnings)].concat();
        let sections = sections.map(|mut section| {
            section.notes.retain(|note| !lead.contains(note));
            section.text()
        });
        let sizes = self.size_notes();
        let top = lead.iter().chain(&sizes).map(fill).chain(self.frontier_tables());
        top.chain(sections).chain(notes).chain(warnings.iter().map(fill)).join("\n\n")
    }

    /// Each warning code in the answers of `fit`, with its case.
    pub fn warnings_of_fits(&self) -> impl Iterator<Item = (&StoredCode, &str)> {
        let rows = self.fitted.iter().flat_map(|fitted| &fitted.rows);
        rows.flat_map(|row| row.warnings.0.iter().map(|code| (code, &*row.case)))
    }

    /// "measured", or "estimated from" the `cards` that were, such as "estimated from H100".
    pub fn basis_words<'a>(
        &self,
        basis: Basis,
        cards: impl IntoIterator<Item = &'a String>,
    ) -> String {
        match basis {
            Basis::Measured => "measured".into(),
            Basis::Estimated => format!("estimated from {}", self.card_names(cards)),
        }
    }

    /// The short names of one or two `cards`, or else their count.
    fn card_names<'a>(&self, cards: impl IntoIterator<Item = &'a String>) -> String {
        let short = |name: &String| {
            self.catalogue.card(name).map_or(name.clone(), |card| card.short_name.to_uppercase())
        };
        match &cards.into_iter().unique().map(short).unique().collect_vec()[..] {
            [] => "another card".into(),
            few @ ([_] | [_, _]) => few.join(" and "),
            many => format!("{} cards", many.len()),
        }
    }

    /// Those words as a cell of the Basis column.
    pub fn basis_cell<'a>(
        &self,
        basis: Basis,
        cards: impl IntoIterator<Item = &'a String>,
    ) -> Cell {
        let style = Style::Basis { is_measured: basis == Basis::Measured };
        Cell::new(&self.basis_words(basis, cards), style)
    }

    /// Which card to take for one case, in a sentence.
    pub fn advice(&self, demand: &Demand, fits: &[Fit]) -> String {
        let Some((target, fit, packing)) =
            self.best(fits).and_then(|(target, fit)| Some((target, fit, fit.packing()?)))
        else {
            return match fits.iter().filter_map(Fit::need_mib).min() {
                Some(mib) => format!("It needs {mib} MiB, and fits none of these cards."),
                None if demand.measurements.is_empty() => {
                    format!("It has no answer: {}.", demand.why_unmeasured)
                }
                None => match fits.iter().find_map(|fit| fit.dropped_by) {
                    Some(cuda) => format!("It uses CUDA {cuda}, and runs on none of these cards."),
                    None => "It fits none of these cards.".into(),
                },
            };
        };
        let choice = match fit.verdict {
            Verdict::TooCloseToCall => "Too close to call, at best",
            _ if target.price.is_some() => "The cheapest card that fits, of those with a price",
            _ => "The smallest card that fits",
        };
        let cautious = fit
            .cautious_count(target)
            .filter(|count| (1..packing.replicas_per_gpu).contains(count));
        let total = match (demand.replicas, packing.gpus_needed) {
            (1, 1) => String::new(),
            (replicas, cards) => {
                format!("; for {}, take {}", counted(replicas, "replica"), counted(cards, "card"))
            }
        };
        let caution =
            or_empty(cautious.map(|count| format!(" ({count}, if the estimate is 1 GiB too low)")));
        let cost =
            fit.cost(target).map(|cost| format!(", at a cost of {cost:.2}")).unwrap_or_default();
        let enforced =
            fit.enforced.filter(|it| it.replicas_per_gpu > packing.replicas_per_gpu).map(|it| {
                let (doubt, count) =
                    (if fit.is_tight(it) { "at best " } else { "" }, it.replicas_per_gpu);
                format!(
                    " Sharing a card, each may take its peak; with the cap enforced, one holds \
                     {doubt}{count}."
                )
            });
        let enforced = or_empty(enforced);
        format!(
            "{choice}: {} ({}). One holds {} of {} MiB{caution}{total}{cost}.{enforced}",
            target.name,
            self.basis_words(fit.basis, demand.cards()),
            counted(packing.replicas_per_gpu, "replica"),
            packing.need,
        )
    }

    /// The table of one case on each card, with its advice.
    pub fn fit_section(&self, demand: &Demand, fits: &[Fit]) -> Section {
        let depends_on_a_cap = fits.iter().any(Fit::depends_on_a_cap);
        let row = |(target, fit): (&Target, &Fit)| {
            cells![
                &*target.short_name,
                target.usable_words(),
                fit.need_mib(),
                fit.count(fit.shared),
                fit.count(fit.enforced.filter(|_| depends_on_a_cap)),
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
            "If capped",
            "Cards",
            "Cost",
            "Basis",
            "Verdict",
        ];
        let rows = self
            .targets
            .iter()
            .zip(fits)
            .filter(|(_, fit)| fit.verdict != Verdict::NotMeasured)
            .map(row);
        let cards = demand.cards().unique().join(" and ");
        let gpus = demand.measurements.iter().map(|need| need.gpus).max().filter(|&gpus| gpus > 1);
        let title = [
            demand.case.to_string(),
            if cards.is_empty() { cards } else { format!(", measured on {cards}") },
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
        let words = |fit: &Fit, packing: Option<Packing>| {
            let count = match fit.verdict {
                Verdict::NotMeasured => return Cell::default(),
                Verdict::DoesNotFit => "–".into(),
                _ => fit.count(packing),
            };
            match fit.basis {
                Basis::Measured => Cell::new(&format!("● {count}"), Style::MeasuredFigure),
                Basis::Estimated => count.into(),
            }
        };
        let row =
            |name: &str, cells: Vec<Cell>| [name.into()].into_iter().chain(cells).collect_vec();
        let shown = &self.targets[targets.clone()];
        let sizes =
            row("Usable MiB", shown.iter().map(|target| target.usable_words().into()).collect());
        let cases = self.cases().flat_map(|(demand, fits)| {
            let fits = || fits[targets.clone()].iter();
            let shared = row(&demand.case, fits().map(|fit| words(fit, fit.shared)).collect());
            let differs = fits().any(|fit| fit.count(fit.shared) != fit.count(fit.enforced));
            let capped = differs.then(|| {
                let counts = fits().map(|fit| words(fit, fit.enforced)).collect();
                row(&format!("{}, if capped", demand.case), counts)
            });
            [shared].into_iter().chain(capped)
        });
        Table {
            header: ["Case".into()]
                .into_iter()
                .chain(shown.iter().map(|target| printable(&target.short_name)))
                .collect(),
            figures: 1..1 + shown.len(),
            rows: [sizes].into_iter().chain(cases).collect(),
        }
    }
}
