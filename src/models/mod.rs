//! The built-in models: candle workloads that this binary runs as its own child.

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
mod request;
mod weights;

pub use listing::listing;
pub use prepare::ModelCache;
pub use request::{ModelRun, Network, PARAMETERS, Values, Wanted};

/// candle's message, without the backtrace that `RUST_BACKTRACE` makes part of it.
fn cause(error: impl std::fmt::Display) -> String {
    let text = format!("{error:#}");
    text.split("\n   0: ").next().unwrap_or_default().trim_end().to_owned()
}
