//! `--model`: workloads that minvram brings itself, on candle or on the user's transformers.
//!
//! `request.rs` has the types that the rest of the program uses. `built_in/` does the work, and is
//! the `models` feature. A build without that gets `absent.rs` in its place.

#[cfg(not(feature = "models"))]
mod absent;
#[cfg(feature = "models")]
mod built_in;
#[cfg_attr(not(feature = "models"), allow(dead_code))]
mod request;

#[cfg(not(feature = "models"))]
pub use absent::{ModelCache, listing};
#[cfg(feature = "models")]
pub use built_in::{ModelCache, child, host_memory, listing};
pub use request::{ModelRun, Network, PARAMETERS, Python, Runtime, Values, Wanted};
