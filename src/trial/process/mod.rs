//! Starts and stops a trial's processes.
//!
//! A [`Program`] says what to run. [`Launch`] gives it a scratch folder, a port and its
//! environment, and starts it as a [`Tree`] under a [`keeper`] process, which makes sure that
//! nothing outlives the trial. [`Output`] keeps and searches what it prints.

pub mod keeper;
mod launch;
mod library;
mod output;
mod patterns;
mod program;
mod scratch;
mod tree;

pub use launch::Launch;
pub use library::PreloadedLibrary;
pub use output::Output;
pub use patterns::{PatternMismatch, Patterns};
pub use program::Program;
pub use tree::{Tree, TreeEvent};
