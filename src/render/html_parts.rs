//! Renders tables, lists and folding cards as HTML.

use crate::io::console::printable;
use crate::render::table::{Cell, Section, Style, Table};
use maud::{Markup, html};

/// A longer table scrolls within its frame on a screen, so that the page stays short.
const MOST_ROWS_IN_VIEW: usize = 16;
/// How many cards of a short list start unfolded.
const CARDS_OPEN_AT_FIRST: usize = 3;

/// A row's heading cell. Only a long name may wrap, since a crowded table would break a short one
/// in the middle of a word.
pub fn name(text: &str) -> Markup {
    html! { th.lengthy[text.chars().count() > 36] scope="row" { (text) } }
}

/// Puts a table's contents in a frame, which scrolls if there are many `rows`.
pub fn frame(rows: usize, table: Markup) -> Markup {
    let is_long = rows > MOST_ROWS_IN_VIEW;
    html! {
        div.frame.long[is_long] tabindex=[is_long.then_some(0)] { table { (table) } }
        @if is_long { p.more { "Scroll within the table for all " (rows) " rows." } }
    }
}

/// Renders `table`, with each cell's style as a CSS class. Empty if it has no rows.
pub fn table(table: &Table) -> Markup {
    let class = |column: usize, cell: &Cell| match cell.style {
        Style::Plain => table.figures.contains(&column).then_some("figure"),
        Style::MeasuredFigure => Some("figure own"),
        Style::Good => Some("verdict good"),
        Style::Doubtful => Some("verdict doubt"),
        Style::Bad => Some("verdict bad"),
        Style::Basis { is_measured: true } => Some("basis own"),
        Style::Basis { is_measured: false } => Some("basis"),
        Style::Warnings => Some("doubts"),
    };
    let contents = html! {
        thead { tr { @for (column, title) in table.header.iter().enumerate() {
            th.figure[table.figures.contains(&column)] scope="col" { (title) }
        } } }
        tbody { @for row in &table.rows { tr { @for (column, cell) in row.iter().enumerate() {
            @if column == 0 { (name(&cell.text)) }
            @else { td class=[class(column, cell)] { (cell.text) } }
        } } } }
    };
    html! { @if !table.rows.is_empty() { (frame(table.rows.len(), contents)) } }
}

/// Renders folding cards, each from a title and a body. Those of a long list all start folded, and
/// are printed only if they were opened.
pub fn cards(cards: Vec<(Markup, Markup)>) -> Markup {
    let is_long = cards.len() > MOST_ROWS_IN_VIEW;
    html! {
        div.cards.long[is_long] { @for (at, (title, body)) in cards.iter().enumerate() {
            details.card open[at < CARDS_OPEN_AT_FIRST && !is_long] { summary { (title) } (body) }
        } }
        @if is_long {
            p.more {
                "Scroll within the list for all " (cards.len()) ", and open one for its charts."
            }
        }
    }
}

/// Renders a section's title, table, list and notes.
pub fn section(section: &Section) -> Markup {
    html! {
        h3 { (section.title) }
        (table(&section.table))
        (under_the_table(section))
    }
}

/// Renders a section's list, command and notes.
pub fn under_the_table(section: &Section) -> Markup {
    html! {
        (list("notes", &section.list))
        @if let Some(command) = &section.command {
            p.about { (printable(&command.purpose)) ": " code { (printable(&command.line)) } }
        }
        @for note in &section.notes { p.about { (note) } }
    }
}

/// Renders a bulleted list. Empty if there are no `items`.
pub fn list(class: &str, items: &[String]) -> Markup {
    html! { @if !items.is_empty() { ul class=(class) { @for item in items { li { (item) } } } } }
}
