//! A plan in words and tables, for the terminal and the reports.
//!
//! | file | words |
//! | --- | --- |
//! | `cells.rs` | the cells and phrases that several tables share |
//! | `command.rs` | the commands that would replace an estimate with a measurement |
//! | `case.rs` | how each case fits each card, and which card to take for it |
//! | `mix.rs`, `sweep.rs` | the mix, and a sweep |
//! | `largest_values.rs` | what the answers of `fit` say of each card |
//! | `lead.rs`, `notes.rs` | the answer above the tables, and the notes under them |
//! | `text.rs` | puts all of those together for the terminal |

mod case;
mod cells;
mod command;
mod largest_values;
mod lead;
mod mix;
mod notes;
mod sweep;
mod text;

pub use case::MATRIX_KEY;
pub use cells::money;
pub use mix::LAYOUT_ON_A_PAGE;
pub use notes::warning_notes;
