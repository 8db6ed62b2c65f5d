//! The built-in models: candle workloads that this binary runs as its own child.

pub mod child;
mod config;
mod families;
mod forward;
mod hub;
mod locate;
mod prepare;
mod presets;
mod prompt;
mod settings;
mod weights;

pub use locate::Network;
pub use prepare::{ModelCache, ModelRun, Wanted};
pub use presets::PRESETS;
pub use settings::PARAMETERS;

/// candle's message, without the backtrace that `RUST_BACKTRACE` makes part of it.
fn cause(error: impl std::fmt::Display) -> String {
    let text = format!("{error:#}");
    text.split("\n   0: ").next().unwrap_or_default().trim_end().to_owned()
}
