//! `--model`: workloads that minvram brings itself, on candle or on the user's transformers.
//!
//! `request.rs` has the types that the rest of the program uses. A build without the `models` feature
//! gets `absent.rs` in place of this file.
//!
//! In minvram itself, `prepare.rs` makes a case ready, with `candle.rs` or with `transformers/`.
//! Where neither can run it, `neither.rs` says why. `origin.rs` tells what a name stands for: one of
//! `presets.rs`, a local path, or a repository of `hub/`. `settings.rs` checks the parameters, and
//! `room.rs` that the weights fit. `listing.rs` is `minvram models`.
//!
//! For candle, `locate.rs` finds the files, `config.rs` reads the config, and `families/` has a file
//! for each architecture. In each trial, `child.rs` is the workload. It loads `weights/`, takes any
//! text from `prompt.rs`, and runs `forward.rs`. On the CPU, `system/allocator.rs` counts its
//! memory and holds it to the cap.

mod candle;
pub mod child;
mod config;
mod families;
mod forward;
mod hub;
mod listing;
mod locate;
mod neither;
mod origin;
mod prepare;
mod presets;
mod prompt;
mod request;
mod room;
mod settings;
mod transformers;
mod weights;

pub use listing::listing;
pub use prepare::ModelCache;
pub use request::{ModelRun, Network, PARAMETERS, Python, Runtime, Values, Wanted};
pub use transformers::host_memory;

/// An error's message, without the backtrace that candle adds to it under `RUST_BACKTRACE`.
fn cause(error: impl std::fmt::Display) -> String {
    let text = format!("{error:#}");
    text.split("\n   0: ").next().unwrap_or_default().trim_end().to_owned()
}
