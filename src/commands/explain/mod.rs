//! `minvram explain`: says who holds the memory, and what would make it less.
//!
//! | file | job |
//! | --- | --- |
//! | `arguments.rs`, `choices.rs` | the arguments |
//! | `job.rs` | the whole command: from a run, or from a results folder |
//! | `case.rs` | runs and records one case |
//! | `explanation.rs` | all that is said of one case on one GPU |
//! | `trying.rs` | measures the advice that is only a setting, for `--try` |
//! | `paths.rs` | turns stacks into the paths of a flame graph |
//! | `over_time.rs` | sums the run's memory by owner, moment by moment |
//! | `words.rs`, `rows.rs`, `page/`, `folded.rs` | the terminal's text; CSV and JSON; HTML; folded stacks |

mod arguments;
mod case;
mod choices;
mod explanation;
mod folded;
mod job;
mod over_time;
mod page;
mod paths;
mod rows;
mod trying;
mod words;

pub use arguments::{Arguments, run};

use choices::ExplainChoices;
use explanation::Explanation;
