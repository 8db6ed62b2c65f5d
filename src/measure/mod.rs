//! Measures one case: turns trials into a typed [`Measurement`].
//!
//! `stages.rs` is the outline. It runs a control, and then for each GPU searches for the minimum,
//! searches for what a server needs to start, and verifies with ballast. `rounds.rs` drives one
//! search through an executor, `search_state.rs` decides which trials it may count, and
//! `controls.rs` says why a control is of no use.
//!
//! `measurement.rs` is the result. `warnings.rs` finds what a reader must know of it, and
//! `summary.rs` makes its row. Nothing here prints, or starts a process itself.

mod controls;
mod measurement;
mod rounds;
mod search_state;
mod stages;
pub mod summary;
#[cfg(test)]
mod tests;
mod warnings;

pub use controls::require_usable_control;
pub use measurement::Measurement;
pub use stages::{first_control, measure, measure_from};
pub use warnings::{Shortfall, Warning};
