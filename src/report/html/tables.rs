//! Tables, lists and folding cards.

use crate::io::table::{Grid, Section};
use maud::{Markup, html};

/// A longer table scrolls within its frame on a screen, so that the page stays short.
const MOST_ROWS_IN_VIEW: usize = 16;
const CARDS_OPEN_AT_FIRST: usize = 3;

/// Only a long name may wrap: a crowded table would break a short one in the middle of a word.
pub fn name(text: &str) -> Markup {
    html! { th.lengthy[text.chars().count() > 36] scope="row" { (text) } }
}

pub fn frame(rows: usize, table: Markup) -> Markup {
    let is_long = rows > MOST_ROWS_IN_VIEW;
    html! {
        div.frame.long[is_long] tabindex=[is_long.then_some(0)] { table { (table) } }
        @if is_long { p.more { "Scroll within the table for all " (rows) " rows." } }
    }
}

pub fn table(grid: &Grid) -> Markup {
    let class = |column: usize, text: &str| match grid.header[column].as_str() {
        _ if text.starts_with('●') && grid.figures.contains(&column) => Some("figure own"),
        _ if grid.figures.contains(&column) => Some("figure"),
        "Verdict" | "Range" if text.starts_with("fits") || text.starts_with("within") => Some("verdict good"),
        "Verdict" | "Range" if text.starts_with("too close") || text.starts_with("outside") => {
            Some("verdict doubt")
        }
        "Verdict" | "Range" if text.contains("not ") => Some("verdict bad"),
        "Basis" if text == "measured" => Some("basis own"),
        "Basis" => Some("basis"),
        "Warnings" => Some("codes"),
        _ => None,
    };
    let table = html! {
        thead { tr { @for (column, title) in grid.header.iter().enumerate() {
            th.figure[grid.figures.contains(&column)] scope="col" { (title) }
        } } }
        tbody { @for row in &grid.rows { tr { @for (column, text) in row.iter().enumerate() {
            @if column == 0 { (name(text)) } @else { td class=[class(column, text)] { (text) } }
        } } } }
    };
    if grid.rows.is_empty() {
        html! {}
    } else {
        frame(grid.rows.len(), table)
    }
}

/// Each is a title and a body. Those of a long list start folded, and are printed only if they were opened.
pub fn cards(cards: Vec<(Markup, Markup)>) -> Markup {
    let is_long = cards.len() > MOST_ROWS_IN_VIEW;
    html! {
        div.cards.long[is_long] { @for (at, (title, body)) in cards.iter().enumerate() {
            details.card open[at < CARDS_OPEN_AT_FIRST && !is_long] { summary { (title) } (body) }
        } }
        @if is_long { p.more { "Scroll within the list for all " (cards.len()) ", and open one for its charts." } }
    }
}

pub fn section(section: &Section) -> Markup {
    html! {
        h3 { (section.title) }
        (table(&section.grid))
        (list("notes", &section.list))
        @for note in &section.notes { p.about { (note) } }
    }
}

pub fn list(class: &str, items: &[String]) -> Markup {
    html! { @if !items.is_empty() { ul class=(class) { @for item in items { li { (item) } } } } }
}
