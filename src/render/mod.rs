//! Draws tables, Markdown, HTML pages and charts. It knows nothing of what they show.
//!
//! | file | job |
//! | --- | --- |
//! | `table.rs` | tables and sections that read the same in every form of output |
//! | `markdown.rs` | keeps a user's text as text in Markdown |
//! | `page.rs`, `style.css` | the frame of an HTML page, and its looks |
//! | `html_parts.rs` | tables, lists and folding cards in HTML |
//! | `chart.rs` | axes, lines and marks in SVG |

pub mod chart;
pub mod html_parts;
pub mod markdown;
mod page;
pub mod table;

pub use page::{PAGE_MARK, Page};
