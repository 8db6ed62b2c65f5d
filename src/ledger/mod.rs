//! The ledger: a trial's counters, in memory that the runner and the workload's processes share.
//!
//! The *runner* is the minvram process that runs the trial. The *tree* is all of the workload's
//! processes, and a *level* is what they hold together at one moment. Where several programs share
//! a cap, each is a *copy*, numbered from 1. A program that has its cap to itself is number zero.
//!
//! | file | job |
//! | --- | --- |
//! | `counters.rs` | the [`Ledger`] itself, and the test of a level against the cap |
//! | `figure.rs`, `lines.rs` | a number and a list of lines that processes can share |
//! | `constants.rs` | the sizes, bounds and variables that both sides must agree on |
//! | `limit.rs` | a cap, and the levels that were compared with it |
//! | `account.rs` | what each process holds on one GPU |
//! | `host_memory.rs` | how much host memory may stand in for a GPU's, and how much did |
//! | `work.rs` | what a program asked for, launched and copied |
//! | `unmet.rs` | the requests that were refused and never granted |
//! | `growth.rs` | spots a leak |
//! | `frameworks.rs` | tells which frameworks are loaded |
//! | `events.rs`, `stacks.rs` | the log of a control's memory, and who asked for it |
//! | `mapping.rs` | maps the file of a ledger or a log |
//!
//! Both the binary and the preloaded library compile this module. All zeroes is a valid, empty
//! ledger. Counters may be bumped at any time; accounts change only under a POSIX lock on
//! the ledger's file, which orders the relaxed accesses.

mod account;
mod constants;
mod counters;
mod events;
mod figure;
mod frameworks;
mod growth;
mod host_memory;
mod limit;
mod lines;
mod mapping;
mod stacks;
mod unmet;
mod work;

pub use account::*;
pub use constants::*;
pub use counters::{Fault, Ledger};
pub use events::*;
pub use figure::Figure;
pub use frameworks::Framework;
pub use growth::Growth;
pub use host_memory::HostMemoryAccount;
pub use limit::{CapLevels, HeapAccount};
pub use lines::Lines;
pub use mapping::Mapping;
pub use stacks::*;
pub use unmet::*;
pub use work::{Copied, Work};
