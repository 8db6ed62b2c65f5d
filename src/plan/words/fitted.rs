//! The answers of `fit` on each card, in words and a table.

use super::command::Question;
use crate::cards::Target;
use crate::plan::CapacityPlan;
use crate::plan::fit::{MAY_BE_DROPPED, dropped_words};
use crate::plan::fitted::{Bounds, Fitted};
use crate::render::table::{Cell, Section, Style, Table, cells};
use crate::results::{FitRow, LimitedBy};
use crate::scenario::ValueRange;

impl CapacityPlan {
    /// The table of what is known on each card, with the command for the first that is open.
    pub fn fitted_section(&self, fitted: &Fitted) -> Section {
        let first @ FitRow { case, parameter, .. } = &fitted.rows[0];
        let all = || self.targets.iter().map(|target| (target, fitted.on(target, &self.catalogue)));
        let row = |(target, bounds): (&Target, Bounds)| {
            let (largest, remark, style) = match (bounds.at_least, bounds.under, bounds.is_settled)
            {
                (Some(value), _, true) => (value.to_string(), "the next value failed", Style::Good),
                (None, _, true) => (String::new(), "even the lowest value failed", Style::Bad),
                (Some(low), Some(high), _) => {
                    (format!("{low} to {}", high - 1), OPEN, Style::Doubtful)
                }
                (Some(low), None, _) => (format!("{low} or more"), OPEN, Style::Doubtful),
                (None, Some(high), _) => (format!("under {high}"), OPEN, Style::Doubtful),
                (None, None, _) => (String::new(), OPEN, Style::Doubtful),
            };
            let (remark, style) = if bounds.may_be_dropped {
                (MAY_BE_DROPPED, Style::Doubtful)
            } else {
                (remark, style)
            };
            let basis = self.basis_cell(bounds.basis, fitted.cards());
            cells![
                &*target.short_name,
                target.usable_words(),
                largest,
                basis,
                Cell::new(&bounds.dropped_by.map_or(remark.into(), dropped_words), style)
            ]
        };
        let command = all().find(|(_, bounds)| !bounds.is_settled && !bounds.may_be_dropped).map(
            |(target, bounds)| {
                let low = bounds.at_least.unwrap_or(first.low);
                let wider = if first.next.is_none() { 8 * first.high } else { first.high };
                let high = bounds.under.unwrap_or(wider).max(low);
                let question = Question {
                    case,
                    parameter,
                    scenario: &first.scenario,
                    model: &first.model,
                    has_options: !first.terms().is_empty(),
                };
                self.fit_command(
                    &question,
                    ValueRange { low, high, step: first.step },
                    target,
                    bounds.cap,
                )
            },
        );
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
}

const OPEN: &str = "not settled at this size";
