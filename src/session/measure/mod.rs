//! Measures one case: turns trials into a typed [`Measurement`].
//!
//! `stages.rs` is the outline. It runs a control, and then for each GPU searches for the minimum,
//! and verifies with ballast. `rounds.rs` drives one
//! search through an executor, and runs what the judge asks for. `controls.rs` runs the first
//! control, and `replayed.rs` gets a prediction from its recording.
//!
//! `measurement.rs` is the result. `speed.rs` times it, `partial.rs` says what was seen of a partial
//! job, and `startup.rs` of a server's start.
//! `warnings.rs` finds what a reader must know of it, and `summary.rs` makes its row.
//! Nothing here prints, or starts a process itself.

mod controls;
mod measurement;
mod partial;
pub mod replayed;
mod rounds;
mod speed;
mod stages;
mod startup;
pub mod summary;
#[cfg(test)]
mod tests;
mod warnings;

pub use controls::{
    first_controls, first_controls_for, require_a_whole_control, require_figures,
    require_usable_control,
};
pub use measurement::Measurement;
pub use speed::SpeedRow;
pub use stages::{measure_from, reject_unworkable_options};
