//! Decides which trials can be believed. It is pure: evidence in, verdicts and next steps out.
//!
//! `find`, `fit`, `check` and `run` all ask it, and none has a rule of its own. Start with
//! `standard.rs`, which is the rule of a pass.
//!
//! | file | job |
//! | --- | --- |
//! | `standard.rs` | judges one trial, and says when that takes more controls |
//! | `outcome.rs` | the outcomes, and the ways in which a trial that exits 0 can fall short |
//! | `reference.rs` | sums up the controls, and holds a trial's work against theirs |
//! | `traffic.rs` | compares the bytes that runs copied |
//! | `controls.rs` | says which runs with no cap can serve as controls |
//! | `variation.rs` | says whether a program's work varies from run to run |
//! | `beyond.rs` | says how large a card to offer after a control has run out of memory |
//! | `recorded.rs` | says when a baseline's record can stand in for a control |
//! | `trial.rs` | a judged trial: whether it needs a recheck, or a retry after a shortage |
//! | `bounds.rs` | works out what a trial shows about other caps |
//! | `one_cap.rs` | weighs a job's trials under one cap, for `check`, `fit` and `run` |
//! | `memory_drop.rs` | doubts a value of `fit` that took less memory than a smaller one |
//! | `search_state.rs`, `counted.rs` | weigh the trials of a search over many caps |
//! | `limit.rs` | holds a figure to a budget and a baseline, for `check` and pytest |
//! | `together.rs` | judges programs that shared one cap |

pub mod beyond;
mod bounds;
pub mod controls;
mod counted;
mod limit;
mod memory_drop;
mod one_cap;
mod outcome;
mod recorded;
mod reference;
mod search_state;
mod standard;
#[cfg(test)]
mod tests;
pub mod together;
mod traffic;
mod trial;
pub mod variation;

pub use counted::{Anomalies, Counted, Probe};
pub use limit::{Allowance, Breach, Limit, Verdict};
pub use memory_drop::values_in_doubt;
pub use one_cap::{CapTrials, FailedControl, NextRun, Question};
pub use outcome::{Flaw, Outcome, card_ran_out, no_gpu_use};
pub use recorded::RecordedWork;
pub use reference::{Reference, median_figures};
pub use search_state::{Goal, Recheck, SearchState};
pub use standard::Standard;
pub use traffic::Direction;
pub use trial::{JudgedTrial, Purpose, Shortages, Standing, Surroundings};
