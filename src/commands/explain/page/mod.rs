//! The explanations as one HTML file, with no script and nothing to fetch.
//!
//! This file lays out the page. `flame.rs` draws the flame graph, `bands.rs` the memory over time,
//! and `style.css` has their looks.

mod bands;
mod flame;

use super::{Explanation, words};
use crate::advice::table_of_roles;
use crate::io::words::counted;
use crate::render::{Page, html_parts};
use anyhow::Result;
use maud::{Markup, html};

/// How many rows of the program's own memory the table has.
const MOST_ROWS: usize = 200;
/// The most cases that are drawn. With more, a browser slows down and nobody reads on.
const MOST_CASES: usize = 50;

pub fn text(explanations: &[&Explanation]) -> Result<String> {
    let (headline, top, main) = match explanations {
        [only] => {
            let top =
                html! { p.lead { (words::subject(only)) ". " (words::notes(only).join(" ")) } };
            let parts = parts(only);
            let main = html! { @for (title, body) in parts { section { h2 { (title) } (body) } } };
            (words::headline(only), top, main)
        }
        _ => {
            let card = |each| {
                let title = html! { span.name { (words::subject(each)) } span.aside { (words::headline(each)) } };
                let body = html! {
                    p.about { (words::notes(each).join(" ")) }
                    @for (title, body) in parts(each) { h3 { (title) } (body) }
                };
                (title, body)
            };
            let main = html! {
                (html_parts::cards(explanations.iter().copied().take(MOST_CASES).map(card).collect()))
                @if explanations.len() > MOST_CASES {
                    p.about { (explanations.len() - MOST_CASES) " more are only in explain.csv." }
                }
            };
            let count = counted(explanations.len() as u64, "case");
            (format!("Who holds the memory in {count}"), html! {}, main)
        }
    };
    let more_style = include_str!("style.css");
    Ok(Page { headline: &headline, more_style, links: html! {}, top, main }.text())
}

/// The titled parts of one explanation.
fn parts(explanation: &Explanation) -> Vec<(String, Markup)> {
    let table = html_parts::table(&words::table(explanation, MOST_ROWS));
    let roles = html! {
        @if let Some(refusal) = words::refusal(explanation) { p.about { (refusal) } }
        div.owners.roles { (html_parts::table(&table_of_roles(&explanation.breakdown))) }
    };
    let mut parts = vec![
        ("What it is for".into(), roles),
        (
            "Who holds it".into(),
            html! { (flame::graph(&explanation.paths)) div.owners { (table) } },
        ),
        ("Over time".into(), bands::chart(explanation)),
    ];
    if let Some(tried) = words::tried(explanation) {
        let body = html! {
            (html_parts::table(&tried.table))
            @if !tried.list.is_empty() { pre { (tried.list.join("\n")) } }
            @for note in &tried.notes { p.about { (note) } }
        };
        parts.push((tried.title, body));
    }
    if let Some(on_card) = words::on_card(explanation) {
        let body = html! {
            @if !on_card.table.rows.is_empty() { (html_parts::table(&on_card.table)) }
            (html_parts::under_the_table(&on_card))
        };
        parts.push((on_card.title, body));
    }
    let advice = words::untried_advice(explanation);
    if !advice.is_empty() {
        parts.push((words::advice_title(explanation).into(), html_parts::list("notes", &advice)));
    }
    parts
}
