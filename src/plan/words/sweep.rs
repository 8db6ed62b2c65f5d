//! A sweep, in words and a table.

use super::command::WantedValue;
use crate::cards::Target;
use crate::plan::card_fit::dropped_words;
use crate::plan::curve::NeedCurve;
use crate::plan::sweep::{Extent, Reach};
use crate::plan::{CapacityPlan, PlanBasis, Sweep};
use crate::render::table::{Cell, NextCommand, Section, Style, Table, cells};
use crate::scenario::ValueRange;

/// The range for `fit` goes up to this many times a value that is known to fit.
const RANGE_TO_SUGGEST: u64 = 64;

impl CapacityPlan {
    /// The table of the largest value that fits each card, the `fit` command that would settle one,
    /// and each curve's formula as a note.
    pub fn sweep_section(&self, sweep: &Sweep) -> Section {
        let row = |(target, reach): (&Target, &Reach)| {
            let (remark, style) = match (reach.largest, reach.extent) {
                (None, _) => ("the smallest measured does not fit", Style::Bad),
                (_, Extent::Flat) => ("all measured values fit, and show no growth", Style::Plain),
                (_, Extent::FarOutside) => {
                    ("too far outside the measured range to say", Style::Doubtful)
                }
                (_, Extent::Outside) => ("outside the measured range", Style::Doubtful),
                (_, Extent::Within) => ("within the measured range", Style::Good),
            };
            cells![
                target.label(),
                largest_words(reach),
                self.reach_basis(sweep, reach),
                Cell::new(&reach.dropped_by.map_or(remark.into(), dropped_words), style)
            ]
        };
        let reaches = || self.targets.iter().zip(&sweep.reaches);
        // The command is suggested for the first card that something fits, and an old card comes
        // last.
        let fitting = reaches().filter(|(_, reach)| reach.largest.is_some());
        let open = fitting.min_by_key(|(target, _)| target.is_old());
        let formulas =
            sweep.curves.iter().map(|(card, curve)| formula(&sweep.parameter, card, curve));
        Section {
            list: Vec::new(),
            command: open.map(|(target, reach)| self.sweep_command(sweep, target, reach)),
            title: format!("The largest {} of {}", sweep.parameter, sweep.name),
            table: Table::new(["Card", "Largest", "Basis", "Range"], 1..2, reaches().map(row)),
            notes: formulas.collect(),
        }
    }

    /// The sweep's answer in a sentence, if the plan is for one card.
    pub(super) fn sweep_answer(&self, sweep: &Sweep) -> Option<String> {
        let ([target], [reach]) = (&self.targets[..], &sweep.reaches[..]) else {
            return None;
        };
        let (Sweep { name, parameter, .. }, card) = (sweep, &target.name);
        Some(match largest_words(reach) {
            None => format!("No measured {parameter} of {name} fits {card}."),
            Some(largest) => format!(
                "The largest {parameter} of {name} on {card} is {largest} ({}). Only minvram fit \
                 measures it.",
                self.reach_basis(sweep, reach).text
            ),
        })
    }

    fn reach_basis(&self, sweep: &Sweep, reach: &Reach) -> Cell {
        match reach.basis {
            // Even on a card that was measured, this value was never run.
            PlanBasis::Measured if reach.largest.is_some() => {
                Cell::new("estimated on this card", Style::Basis { is_measured: false })
            }
            basis => self.basis_cell(basis, sweep.curves.iter().map(|(card, _)| card)),
        }
    }

    fn sweep_command(&self, sweep: &Sweep, target: &Target, reach: &Reach) -> NextCommand {
        let Sweep { name: case, parameter, scenario, model, curves, .. } = sweep;
        let low = curves.iter().map(|(_, curve)| curve.first_value()).min().unwrap_or(1);
        let high = RANGE_TO_SUGGEST * reach.largest.unwrap_or(low).max(1);
        // Only the `vllm serve` line of a sweep shows its --engine-args.
        let (is_on_vllm, has_options) = (sweep.is_on_vllm, sweep.is_on_vllm);
        let question = WantedValue { case, parameter, scenario, model, is_on_vllm, has_options };
        let range = ValueRange { low, high: high.max(low), step: 1 };
        self.fit_command(&question, range, target, reach.cap)
    }
}

fn largest_words(reach: &Reach) -> Option<String> {
    Some(match (reach.largest?, reach.extent) {
        (value, Extent::FarOutside | Extent::Flat) => format!("{value} or more"),
        (value, _) => format!("about {value}"),
    })
}

/// A sentence with `curve`'s formula, its error and its measured range.
fn formula(parameter: &str, card: &str, curve: &NeedCurve) -> String {
    // A coefficient is shown without its sign, to four significant digits.
    let figure = |value: f64| {
        format!("{:.*}", (3.0 - value.abs().log10().floor()).clamp(0.0, 12.0) as usize, value.abs())
    };
    let terms = [(curve.terms[1], String::new()), (curve.terms[2], "²".into())]
        .into_iter()
        .filter(|(term, _)| term.abs() > 1e-10);
    let terms = terms.map(|(term, power)| {
        format!(" {} {} × {parameter}{power}", if term < 0.0 { "−" } else { "+" }, figure(term))
    });
    format!(
        "On {card}, the cap to ask for is {:.0}{} MiB, with an error of up to {:.0} MiB over {} \
         values from {} to {}.",
        curve.terms[0],
        terms.collect::<String>(),
        (curve.error - 1e-6).max(0.0).ceil(),
        curve.points.len(),
        curve.first_value(),
        curve.last_value()
    )
}
