//! Sections of text and tables that read the same in a terminal, in Markdown and in HTML.

use super::console::{self, printable};
use super::markdown;
use itertools::Itertools;
use std::ops::Range;

pub struct Grid {
    pub header: Vec<String>,
    /// The columns that are aligned to the right. They never hold a user's text.
    pub figures: Range<usize>,
    pub rows: Vec<Vec<String>>,
}

pub struct Section {
    pub title: String,
    pub grid: Grid,
    pub notes: Vec<String>,
    pub list: Vec<String>,
}

impl Grid {
    /// Leaves out the columns that are empty in every row.
    pub fn new<const N: usize>(
        header: [&str; N],
        figures: Range<usize>,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows = rows.into_iter().collect_vec();
        let kept = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect_vec();
        let before = |end| kept.iter().filter(|&&column| column < end).count();
        Self {
            header: kept.iter().map(|&column| header[column].into()).collect(),
            figures: before(figures.start)..before(figures.end),
            rows: rows
                .iter()
                .map(|row| kept.iter().map(|&column| printable(&row[column])).collect())
                .collect(),
        }
    }

    pub fn text(&self) -> String {
        console::table(&self.header, self.figures.clone(), &self.rows)
    }

    pub fn markdown(&self) -> String {
        let cells = |row: &[String]| row.iter().map(|cell| markdown::text(cell)).collect_vec();
        markdown::header(&cells(&self.header), self.figures.clone())
            + &self.rows.iter().map(|row| markdown::row(&cells(row))).join("")
    }
}

impl Section {
    pub fn text(&self) -> String {
        let notes = self.notes.iter().map(|note| textwrap::fill(&printable(note), 100));
        let grid = (!self.grid.rows.is_empty()).then(|| self.grid.text());
        let list = (!self.list.is_empty()).then(|| self.list.iter().map(|item| printable(item)).join("\n"));
        [printable(&self.title)].into_iter().chain(grid).chain(list).chain(notes).join("\n\n")
    }

    pub fn markdown(&self, level: usize) -> String {
        let title = format!("{} {}\n", "#".repeat(level), markdown::text(&self.title));
        let grid = (!self.grid.rows.is_empty()).then(|| self.grid.markdown());
        let notes = self.notes.iter().map(|note| markdown::text(note) + "\n");
        let list = (!self.list.is_empty()).then(|| markdown::list(&self.list));
        [title].into_iter().chain(grid).chain(list).chain(notes).join("\n")
    }
}
