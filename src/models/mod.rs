//! `--model`: workloads that minvram brings itself, on candle or on the user's transformers.
//!
//! `request.rs` has the types that the rest of the program uses. A build without the `models` feature
//! gets `absent.rs` in place of this file.
//!
//! In minvram itself, `prepare.rs` makes a case ready, with `candle.rs` or with `transformers/`.
//! Where neither can run it, `no_runtime.rs` says why. `origin.rs` tells what a name stands for: one of
//! `presets.rs`, a local path, or a repository of `hub/`. `settings.rs` checks the parameters, and
//! `weights_fit.rs` that the weights fit. `listing.rs` is `minvram models`.
//!
//! For candle, `candle_model.rs` finds the files, `config.rs` reads the config, and `families/` has a file
//! for each architecture. In each trial, `child.rs` is the workload. It loads `weights/`, takes any
//! text from `prompt.rs`, and runs `forward.rs`. On the CPU, `system/allocator.rs` counts its
//! memory and holds it to the cap.

mod candle;
mod candle_error;
mod candle_model;
pub mod child;
mod config;
mod families;
mod forward;
mod hub;
mod listing;
mod no_runtime;
mod origin;
mod prepare;
mod presets;
mod prompt;
mod request;
mod settings;
mod transformers;
mod weights;
mod weights_fit;

pub use listing::listing;
pub use prepare::ModelCache;
pub use request::{ModelRun, Network, PARAMETERS, Python, Runtime, Values, Wanted};
pub use transformers::host_memory;
