//! Starts and stops a trial's processes.
//!
//! | file | job |
//! | --- | --- |
//! | `program.rs` | what to run: the command, its environment, and any server |
//! | `launch.rs` | fills in the placeholders, environment and streams for one trial |
//! | `scratch.rs` | the trial's own folder and port |
//! | `janitor.rs` | a process that removes those folders if minvram is killed |
//! | `caches.rs` | the empty caches of `--cold` |
//! | `prepare.rs` | runs `--prepare` |
//! | `library.rs` | the preloaded library, as a file for `LD_PRELOAD` |
//! | `tree.rs` | starts a command under a keeper, waits for it, and stops it |
//! | `keeper.rs` | that keeper process, which makes sure that nothing outlives the trial |
//! | `output.rs`, `patterns.rs` | keep what the trial prints, and search it |

mod caches;
pub mod janitor;
pub mod keeper;
mod launch;
mod library;
mod output;
mod patterns;
mod prepare;
mod program;
mod scratch;
mod tree;

pub use launch::Launch;
pub use library::PreloadedLibrary;
pub use output::OutputCapture;
pub use patterns::{Figures, PatternMismatch, PatternResults, Patterns};
pub use prepare::{prepare, wait_for};
pub use program::Program;
pub use scratch::Scratch;
pub use tree::{Tree, TreeEvent};
