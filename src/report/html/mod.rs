//! The report as one HTML file, with no script and nothing to fetch.
//!
//! `page.rs` lays out the page. `decision.rs` draws its top for several cases, and `frontier.rs`
//! the answers of `fit`. `bars.rs` draws a bar for each case, `trials.rs` one case's charts, with
//! its prediction from `predicted.rs`, and `growth.rs` a sweep's chart.

mod bars;
mod decision;
mod frontier;
mod growth;
mod needs;
mod page;
mod predicted;
mod trials;

pub use page::write_html;
