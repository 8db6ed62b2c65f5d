//! A sweep, in words and a table.

use crate::io::table::{Cell, Section, Style, Table, cells};
use crate::plan::curve::{Curve, FURTHEST};
use crate::plan::sweep::Reach;
use crate::plan::{Basis, CapacityPlan, Sweep, Target};
use itertools::Itertools;

impl CapacityPlan {
    /// The table of the largest value that fits each card, with each curve's formula as a note.
    pub fn sweep_section(&self, sweep: &Sweep) -> Section {
        let row = |(target, reach): (&Target, &Reach)| {
            let (remark, style) = match reach.largest {
                None => ("the smallest measured does not fit", Style::Bad),
                Some(_) if reach.is_flat => {
                    ("all that was measured; no growth to go by", Style::Plain)
                }
                Some(_) if reach.is_beyond_the_range => {
                    ("outside the measured range", Style::Doubtful)
                }
                Some(_) => ("within the measured range", Style::Good),
            };
            // Even on a card that was measured, this value was never run.
            let basis = match reach.basis {
                Basis::Measured if reach.largest.is_some() => {
                    Cell::new("estimated on this card", Style::Basis { is_measured: false })
                }
                basis => self.basis_cell(basis, sweep.curves.iter().map(|(card, _)| card)),
            };
            cells![&*target.short_name, reach.largest, basis, Cell::new(remark, style)]
        };
        let mut notes = sweep
            .curves
            .iter()
            .map(|(card, curve)| formula(&sweep.parameter, card, curve))
            .collect_vec();
        if sweep.reaches.iter().any(|reach| {
            sweep.curves.iter().any(|(_, it)| reach.largest == Some(it.last_value() * FURTHEST))
        }) {
            notes.push(format!(
                "No estimate goes past {FURTHEST} times the largest measured value."
            ));
        }
        Section {
            list: Vec::new(),
            title: format!("The largest {} of {}", sweep.parameter, sweep.name),
            table: Table::new(
                ["Card", "Largest", "Basis", "Range"],
                1..2,
                self.targets.iter().zip(&sweep.reaches).map(row),
            ),
            notes,
        }
    }
}

/// A sentence with `curve`'s formula, its error and its measured range.
fn formula(parameter: &str, card: &str, curve: &Curve) -> String {
    // Four significant digits.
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
        curve.points[0].0,
        curve.last_value()
    )
}
