//! A report shows results and their plan as one page.
//!
//! `contents.rs` has the sentences and tables that both formats share.
//! `html/` lays them out with charts, and `markdown.rs` without.

mod contents;
mod html;
mod markdown;

pub use contents::Report;
pub use html::write_html;
