//! The warnings that come with an answer, for every command.
//!
//! `warning.rs` declares and words each one. `pinning.rs` has the advice for each framework, and
//! `stored.rs` is the `warnings` column. A warning is raised by the code that sees its cause.

pub mod pinning;
mod stored;
mod warning;

pub use stored::{StoredCode, StoredCodes, titles};
pub use warning::{BallastFinding, Disagreeing, Warning, WarningCode};
