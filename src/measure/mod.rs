//! Measures one case: turns trials into a typed [`Measurement`].
//!
//! `stages.rs` is the outline: a control, then for each GPU the search, a server's start, and
//! ballast. `rounds.rs` drives one search through an executor, and `search_state.rs` decides which
//! trials it may count. `warnings.rs` finds what a reader must know of the answer, and `summary.rs`
//! makes its row. Nothing here prints, or starts a process itself.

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
