//! A recording: every request for memory that one run made, and all that is worked out from those.
//!
//! | file | job |
//! | --- | --- |
//! | `file.rs` | the log that a trial's processes write to, and the file that keeps it |
//! | `stacks.rs`, `symbols.rs` | give names to the frames of each request's stack |
//! | `notebooks.rs` | names a notebook's code by its cell |
//! | `site.rs` | picks the frames of a stack that a reader should see |
//! | `loss.rs` | says what a trial went without, whether it records or not |
//! | `steps.rs` | reads what a program did with no GPU, for an estimate |
//! | `lives.rs` | follows each tensor and block from its making to its end |
//! | `owners/` | works out who holds the memory at one moment |
//! | `replay/` | predicts what the run would do under every cap |

mod file;
pub mod lives;
mod loss;
mod notebooks;
pub mod owners;
pub mod replay;
mod site;
mod stacks;
pub mod steps;
mod symbols;

pub use file::{Detail, Recorded, Recording, SharedLog, failure_beside};
pub use loss::{Loss, Refusal, Refused};
pub use notebooks::NotebookCells;
pub use site::{Site, file_name, is_own_code};
pub use stacks::{Frame, Language, Namer, Stacks};
