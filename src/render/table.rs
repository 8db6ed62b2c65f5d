//! Sections of text and tables that read the same in a terminal, in Markdown and in HTML.

use super::markdown;
use crate::io::console::{self, printable};
use crate::io::words::wrapped;
use itertools::Itertools;
use std::ops::Range;

/// A table that can be written for a terminal, in Markdown or in HTML.
pub struct Table {
    pub header: Vec<String>,
    /// The columns that are aligned to the right. They never hold a user's text.
    pub figures: Range<usize>,
    pub rows: Vec<Vec<Cell>>,
}

/// A cell's text, and what kind of fact it is.
#[derive(Default)]
pub struct Cell {
    pub text: String,
    pub style: Style,
}

/// What a cell says, for an output that can show that by colour or weight.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Style {
    #[default]
    Plain,
    /// A verdict that is good news.
    Good,
    /// A verdict that is in doubt.
    Doubtful,
    /// A verdict that is bad news.
    Bad,
    /// Where a row's figures come from.
    Basis { is_measured: bool },
    /// A figure that was measured on the card of its column.
    MeasuredFigure,
    /// The titles of warnings.
    Warnings,
}

/// A titled table, with a list and paragraphs under it.
pub struct Section {
    pub title: String,
    pub table: Table,
    pub list: Vec<String>,
    pub command: Option<NextCommand>,
    pub notes: Vec<String>,
}

/// A command for the reader to run, and what for.
pub struct NextCommand {
    pub purpose: String,
    pub line: String,
}

/// Makes a row from values of any types that can be cells.
macro_rules! cells {
    ($($value:expr),* $(,)?) => { [$($crate::render::table::Cell::from($value)),*] };
}
pub(crate) use cells;

impl Cell {
    /// A cell without the control characters that could drive a terminal.
    pub fn new(text: &str, style: Style) -> Self {
        Self { text: printable(text), style }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::new(text, Style::Plain)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<u64> for Cell {
    fn from(number: u64) -> Self {
        number.to_string().into()
    }
}

/// An unknown value is an empty cell.
impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map(Into::into).unwrap_or_default()
    }
}

impl Table {
    /// Makes a table without the columns that are empty in every row.
    pub fn new<const N: usize>(
        header: [&str; N],
        figures: Range<usize>,
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) -> Self {
        let rows = rows.into_iter().collect_vec();
        let kept = (0..N)
            .filter(|&column| rows.iter().any(|row| !row[column].text.is_empty()))
            .collect_vec();
        let kept_before = |end| kept.iter().filter(|&&column| column < end).count();
        let keep = |mut row: [Cell; N]| {
            kept.iter().map(|&column| std::mem::take(&mut row[column])).collect()
        };
        Self {
            header: kept.iter().map(|&column| header[column].into()).collect(),
            figures: kept_before(figures.start)..kept_before(figures.end),
            rows: rows.into_iter().map(keep).collect(),
        }
    }

    /// The table for a terminal.
    pub fn text(&self) -> String {
        let rows = self.rows.iter().map(|row| row.iter().map(|cell| &cell.text));
        console::table(&self.header, self.figures.clone(), rows)
    }

    pub fn markdown(&self) -> String {
        let header = self.header.iter().map(|name| markdown::text(name)).collect_vec();
        let row = |row: &Vec<Cell>| {
            markdown::row(&row.iter().map(|cell| markdown::text(&cell.text)).collect_vec())
        };
        markdown::header(&header, self.figures.clone()) + &self.rows.iter().map(row).join("")
    }
}

impl Section {
    /// The section for a terminal.
    pub fn text(&self) -> String {
        let mut parts = vec![printable(&self.title)];
        if !self.table.rows.is_empty() {
            parts.push(self.table.text());
        }
        let command = self.command.as_ref().map(|it| format!("{}: {}", it.purpose, it.line));
        let list = self.list.iter().chain(&command).map(|item| printable(item)).join("\n");
        if !list.is_empty() {
            parts.push(list);
        }
        parts.extend(self.notes.iter().map(|note| wrapped(&printable(note), 100)));
        parts.join("\n\n")
    }

    /// The section in Markdown, under a heading of this `level`.
    pub fn markdown(&self, level: usize) -> String {
        let mut parts = vec![format!("{} {}\n", "#".repeat(level), markdown::text(&self.title))];
        if !self.table.rows.is_empty() {
            parts.push(self.table.markdown());
        }
        if !self.list.is_empty() {
            parts.push(markdown::list(&self.list));
        }
        if let Some(NextCommand { purpose, line }) = &self.command {
            parts.push(format!("{}: {}\n", markdown::text(purpose), markdown::code(line)));
        }
        parts.extend(self.notes.iter().map(|note| markdown::text(note) + "\n"));
        parts.join("\n")
    }
}
