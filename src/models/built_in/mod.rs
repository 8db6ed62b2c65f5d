//! Finds, sizes and runs the built-in models.
//!
//! In minvram itself, `prepare.rs` makes a case ready. `locate.rs` turns its name into files: one
//! of `presets.rs`, a local path, or a download through `hub/`. `config.rs` reads its config, and
//! `families/` has a file for each architecture. `listing.rs` is `minvram models`.
//!
//! In each trial, `child.rs` is the workload. It loads `weights/`, takes any text from `prompt.rs`,
//! and runs `forward.rs`. On the CPU, `allocator.rs` counts its memory and holds it to the cap.

mod allocator;
pub mod child;
mod config;
mod families;
mod forward;
mod hub;
mod listing;
mod locate;
mod prepare;
mod presets;
mod prompt;
mod weights;

pub use listing::listing;
pub use prepare::ModelCache;

/// An error's message, without the backtrace that candle adds to it under `RUST_BACKTRACE`.
fn cause(error: impl std::fmt::Display) -> String {
    let text = format!("{error:#}");
    text.split("\n   0: ").next().unwrap_or_default().trim_end().to_owned()
}
