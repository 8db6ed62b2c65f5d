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
pub use prepare::{Catalogue, ModelRun};
pub use presets::PRESETS;
pub use settings::PARAMETERS;
