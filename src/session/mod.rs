//! A session: one command's way through its cases, into one results folder.
//!
//! `find`, `fit`, `check` and `explain` each say what to do with one case, as a [`CaseWork`]. The
//! steps before, between and after the cases are here, so they are the same for every command.
//!
//! | file | job |
//! | --- | --- |
//! | `cases.rs` | the loop over the cases: headings, saving, the offer to resume, and the exit code |
//! | `opening.rs` | claims the folder, and says what the cases will run on |
//! | `prepared.rs` | makes a case ready: its program, its model's files and its GPU |
//! | `vllm.rs` | sizes a vLLM's cache for that, and gives it its clients |
//! | `identity.rs` | sums up a run, so that `--resume` refuses a different one |
//! | `beyond.rs` | runs a control, with host memory behind the card if it runs out |
//! | `estimate.rs` | estimates one case with no GPU |
//! | `retyped.rs` | builds the command that runs a case again |
//! | `measure/` | takes one case through the stages of a search for its minimum |
//! | `executor/` | runs one case's trials in rounds, and records each |

pub mod beyond;
mod cases;
pub mod estimate;
pub mod executor;
mod identity;
pub mod measure;
mod opening;
mod prepared;
pub mod retyped;
mod vllm;

pub use cases::{CaseOutcome, CaseWork, SessionOutcome};
pub use opening::{Session, announce_card, reject_common_failure, runtime_heading};
pub use prepared::{Preparation, PreparedCase, check_models, prepare, spare_host_memory};
