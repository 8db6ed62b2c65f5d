//! Works out from a recording who holds the memory at one moment. It runs nothing.
//!
//! | file | job |
//! | --- | --- |
//! | `holdings.rs` | lists each tensor and block with its lifetime |
//! | `roles.rs` | the rule that says which part of a model some memory is |
//! | `training.rs` | finds each backward pass's line and gradients, and each loss's input |
//! | `callers.rs` | splits a helper function by its callers |
//! | `recorded_run.rs` | reads a recording, and finds its peak |
//! | `breakdown.rs` | accounts for every MiB at the moment, in rows that add up |
//! | `growth.rs` | keeps the largest owners, and says which have grown since |

mod breakdown;
mod callers;
mod growth;
mod holdings;
mod recorded_run;
mod roles;
mod training;

pub use breakdown::{Breakdown, MemoryKind, SiteShare, StackShare, WhichMoment};
pub use growth::{Grown, LEAST_GROWTH, Owner, Owners, as_toml};
pub use holdings::Use;
pub use recorded_run::RecordedRun;
pub use roles::Role;
