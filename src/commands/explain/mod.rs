//! `minvram explain`: says who holds the memory, and what would make it less.
//!
//! | file | job |
//! | --- | --- |
//! | `job.rs` | the whole command: from a run, or from a results folder |
//! | `cases.rs` | runs and records each case |
//! | `explanation.rs` | all that is said of one case on one GPU |
//! | `advice.rs` | finds what could help |
//! | `trying.rs` | measures the advice that is only a setting, for `--try` |
//! | `paths.rs` | turns stacks into the paths of a flame graph, and folded stacks |
//! | `over_time.rs` | sums the run's memory by owner, moment by moment |
//! | `words.rs`, `rows.rs`, `page/` | the terminal's text; CSV and JSON; HTML |

mod advice;
mod arguments;
mod cases;
mod explanation;
mod job;
mod over_time;
mod page;
mod paths;
mod rows;
mod trying;
mod words;

pub use arguments::{Arguments, run};

use explanation::Explanation;
use job::ExplainChoices;
