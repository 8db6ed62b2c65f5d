//! Shows the rows of `fit` as tables. A *frontier* is the largest value of each case of one
//! workload, under one cap.

use crate::cards;
use crate::io::exit::Status;
use crate::io::words::{natural_order, or_empty};
use crate::render::table::{Cell, Section, Style, Table, cells};
use crate::results::estimates::estimate_note;
use crate::results::{FitRow, LimitedBy};
use crate::scenario::DEFAULT_MARGIN;
use crate::warnings;
use itertools::Itertools;

/// The length of the longest bar in a terminal.
const BAR: u64 = 24;

/// The cases of one workload under one cap on one card, sorted. Never empty.
pub struct Frontier<'a>(pub Vec<&'a FitRow>);

/// Sorts `rows` into frontiers.
pub fn all<'a>(rows: impl IntoIterator<Item = &'a FitRow>) -> Vec<Frontier<'a>> {
    let key = |row: &&'a FitRow| {
        (
            row.case.workload(),
            &row.parameter,
            row.cap_mib,
            row.margin_mib,
            &row.conditions,
            row.method.is_an_estimate(),
        )
    };
    let rows = rows.into_iter().sorted_by_cached_key(|row| (key(row), natural_order(&row.case)));
    rows.chunk_by(key).into_iter().map(|(_, rows)| Frontier(rows.collect())).collect()
}

impl FitRow {
    /// Its cap in words, such as "the 22518 MiB of L4".
    pub fn cap_words(&self) -> String {
        match &*self.like {
            "" if self.method.is_an_estimate() => format!("{} MiB", self.cap_mib),
            "" => format!("{} {}", self.cap_mib, self.method.unit()),
            card => format!("the {} MiB of {}", self.cap_mib, cards::label_of(card)),
        }
    }

    /// What else a pass had to meet, such as ", with ms<=50". Empty if nothing is unusual.
    pub fn terms(&self) -> String {
        let term = |condition: &str| match condition.split_once('=')? {
            ("require", bounds) => Some(bounds.into()),
            ("max_slowdown", factor) => Some(format!("a slowdown of at most {factor}")),
            ("engine_args", arguments) => Some(arguments.into()),
            ("pass", "allow_partial") => Some("a partial job allowed".into()),
            _ => None,
        };
        let margin = (self.margin_mib != DEFAULT_MARGIN)
            .then(|| format!("a margin of {} MiB", self.margin_mib));
        let terms = self.conditions.split(';').filter_map(term).chain(margin).join(" and ");
        if terms.is_empty() { terms } else { format!(", with {terms}") }
    }

    /// How the lowest value fails, in words that complete "even the lowest value ...".
    pub fn how_the_lowest_fails(&self) -> &'static str {
        match self.limited_by {
            Some(LimitedBy::Requirement) => "misses what is required",
            _ => "does not fit",
        }
    }

    /// Its answer in a sentence, with no full stop.
    pub fn sentence(&self) -> String {
        let (FitRow { case, parameter, low, .. }, cap) = (self, self.cap_words());
        let cap = cap + &self.terms();
        match (self.largest, self.next) {
            (Some(value), _) if self.warnings.mark_a_lower_bound() => {
                format!(
                    "The largest {parameter} of {case} is estimated at {value} or less, within {cap}"
                )
            }
            (Some(value), Some(_)) if self.method.is_an_estimate() => {
                format!("The largest {parameter} of {case} is estimated at {value}, within {cap}")
            }
            (Some(value), None) => {
                format!("The largest {parameter} of {case} is {value} or more, within {cap}")
            }
            (Some(value), _) => {
                format!("The largest {parameter} of {case} is {value}, within {cap}")
            }
            _ if self.status == Status::DoesNotFit => {
                format!(
                    "Even {parameter}={low} of {case} {} within {cap}",
                    self.how_the_lowest_fails()
                )
            }
            _ => format!("{case} has no answer: {}", self.status.words()),
        }
    }
}

impl Frontier<'_> {
    pub fn title(&self) -> String {
        let first = self.0[0];
        format!(
            "The largest {} of {} within {}{}",
            first.parameter,
            first.case.workload(),
            first.cap_words(),
            first.terms()
        )
    }

    pub fn section(&self) -> Section {
        self.with(|_| String::new())
    }

    /// The table with a bar for each case, as a chart for the terminal.
    pub fn section_with_bars(&self) -> Section {
        let most = self.0.iter().filter_map(|row| row.largest).max().filter(|_| self.0.len() > 1);
        let length = |row: &FitRow| Some((row.largest? * BAR).div_ceil(most?.max(1)));
        self.with(|row| "█".repeat(length(row).unwrap_or(0) as usize))
    }

    fn with(&self, bar: impl Fn(&FitRow) -> String) -> Section {
        let row = |row: &&FitRow| {
            let limit = match (row.largest, row.limited_by) {
                (Some(_), limit) => Cell::from(limit.map(|limit| limit.words())),
                (None, Some(_)) => Cell::new(
                    &format!("even {} {}", row.low, row.how_the_lowest_fails()),
                    Style::Bad,
                ),
                (None, None) => {
                    Cell::new(&format!("not measured: {}", row.status.words()), Style::Bad)
                }
            };
            let warnings = Cell::new(&warnings::titles(&row.warnings.0), Style::Warnings);
            cells![
                &*row.case,
                row.peak_mib,
                u64::from(row.trials),
                row.largest,
                bar(row),
                limit,
                warnings
            ]
        };
        let largest = format!("Largest {}", self.0[0].parameter);
        let header = ["Case", "Peak MiB", "Trials", &largest, "", "Limited by", "Warnings"];
        let cards = self.0.iter().flat_map(|row| &row.gpu_name).unique().join(" and ");
        let place = or_empty((!cards.is_empty()).then(|| format!(" on {cards}")));
        Section {
            title: self.title(),
            table: Table::new(header, 1..4, self.0.iter().map(row)),
            list: Vec::new(),
            command: None,
            notes: vec![estimate_note([], self.0.iter().copied()).unwrap_or_else(|| {
                format!("Measured{place}, with a margin of {} MiB.", self.0[0].margin_mib)
            })],
        }
    }

    /// The points of a chart, if the cases differ in just one other parameter and that is a number.
    /// Returns its name, and for each case its value and the largest value that fits.
    pub fn points(&self) -> Option<(&str, Vec<(f64, f64)>)> {
        let first = &self.0[0].case;
        let differs_only_in =
            |name: &str| self.0.iter().all(|row| row.case.without(name) == first.without(name));
        let (name, _) = first.parameters().iter().find(|(name, _)| differs_only_in(name))?;
        let point = |row: &&FitRow| {
            let (_, value) = row.case.parameters().iter().find(|(key, _)| key == name)?;
            Some((f64::from(value.parse::<u32>().ok()?), row.largest? as f64))
        };
        let points = self.0.iter().filter_map(point).collect_vec();
        (points.len() > 1).then_some((name, points))
    }
}
