//! The answers of `fit` on each card, in words and a table.

use super::command::WantedValue;
use crate::cards::Target;
use crate::plan::CapacityPlan;
use crate::plan::card_fit::{MAY_BE_DROPPED, dropped_words};
use crate::plan::largest_values::{LargestValues, ValueBounds};
use crate::render::table::{Cell, NextCommand, Section, Style, Table, cells};
use crate::results::{FitRow, LimitedBy};
use crate::scenario::ValueRange;

impl CapacityPlan {
    /// The table of what is known on each card, with the command for the first card that is
    /// unsettled.
    pub fn fitted_section(&self, fitted: &LargestValues) -> Section {
        let first @ FitRow { case, parameter, .. } = &fitted.rows[0];
        let all = || self.targets.iter().map(|target| (target, fitted.on(target, &self.catalogue)));
        let row = |(target, bounds): (&Target, ValueBounds)| {
            cells![
                target.label(),
                target.usable_words(),
                largest_words(&bounds),
                self.basis_cell(bounds.basis, &fitted.cards()),
                if fitted.is_an_estimate() {
                    Cell::new("none on a GPU", Style::Doubtful)
                } else {
                    remark(&bounds)
                },
            ]
        };
        let unsettled = all().find(|(_, bounds)| !bounds.is_settled && !bounds.may_be_dropped);
        let command =
            unsettled.map(|(target, bounds)| self.settling_command(first, target, &bounds));
        let is_timed = fitted.rows.iter().any(|row| row.limited_by == Some(LimitedBy::Requirement));
        let speed = "Speed set this limit, and another card has another speed.";
        Section {
            title: format!("The largest {parameter} of {case} on each card{}", first.terms()),
            table: Table::new(
                ["Card", "Usable MiB", "Largest", "Basis", "Runs"],
                1..3,
                all().map(row),
            ),
            list: Vec::new(),
            command,
            notes: Vec::from_iter(is_timed.then(|| speed.into())),
        }
    }

    /// The `fit` command that repeats the search of `row` for `target`, between the known `bounds`.
    fn settling_command(&self, row: &FitRow, target: &Target, bounds: &ValueBounds) -> NextCommand {
        let low = bounds.at_least.unwrap_or(row.low);
        // If the whole range passed, the next search needs a wider one.
        let top = if row.next.is_none() { 8 * row.high } else { row.high };
        let range = ValueRange { low, high: bounds.under.unwrap_or(top).max(low), step: row.step };
        let question = WantedValue {
            case: &row.case,
            parameter: &row.parameter,
            scenario: &row.scenario,
            model: &row.model,
            is_on_vllm: !row.serve_line.is_empty(),
            has_options: !row.terms().is_empty(),
        };
        self.fit_command(&question, range, target, bounds.cap)
    }
}

/// The largest value on a card, or the range that it is known to lie in.
fn largest_words(bounds: &ValueBounds) -> Option<String> {
    match (bounds.at_least, bounds.under) {
        (largest, _) if bounds.is_settled => largest.map(|value| value.to_string()),
        (Some(low), Some(high)) => Some(format!("{low} to {}", high - 1)),
        (Some(low), None) => Some(format!("{low} or more")),
        (None, Some(high)) => Some(format!("under {high}")),
        (None, None) => None,
    }
}

/// A cell that says how far the runs settle the largest value on a card.
fn remark(bounds: &ValueBounds) -> Cell {
    if let Some(cuda) = bounds.dropped_by {
        Cell::new(&dropped_words(cuda), Style::Bad)
    } else if bounds.may_be_dropped {
        Cell::new(MAY_BE_DROPPED, Style::Doubtful)
    } else if !bounds.is_settled {
        Cell::new("not settled at this size", Style::Doubtful)
    } else if bounds.at_least.is_some() {
        Cell::new("the next value failed", Style::Good)
    } else {
        Cell::new("even the lowest value failed", Style::Bad)
    }
}
