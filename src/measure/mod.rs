//! Measures one case: turns trials into a typed [`Measurement`].
//!
//! `stages.rs` is the outline. It runs a control, and then for each GPU searches for the minimum,
//! searches for what a server needs to start, and verifies with ballast. `rounds.rs` drives one
//! search through an executor, `search_state.rs` decides which trials it may count, and
//! `counted.rs` holds them. `controls.rs` runs the first control, and spots a costly first run.
//! `replayed.rs` gets a prediction from that control's recording.
//!
//! `measurement.rs` is the result. `speed.rs` times it, and `partial.rs` says what was seen of a
//! partial job. `warnings.rs` finds what a reader must know of it, with the settings to pin from
//! `advice.rs`, and `summary.rs` makes its row.
//! Nothing here prints, or starts a process itself.

mod advice;
mod controls;
mod counted;
mod measurement;
mod partial;
pub mod replayed;
mod rounds;
mod search_state;
mod speed;
mod stages;
pub mod summary;
#[cfg(test)]
mod tests;
mod warnings;

pub use controls::{
    first_controls, first_run, require_a_whole_control, require_figures, require_usable_control,
};
pub use measurement::Measurement;
pub use speed::Row as SpeedRow;
pub use stages::{measure, measure_from, reject_unworkable_options};
pub use warnings::{Shortfall, Warning, highest_windows};
