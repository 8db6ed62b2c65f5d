//! Observes a running trial.
//!
//! The workload's processes write what they hold to a [`LedgerFile`], and [`Counts`] and [`Usage`]
//! are read from that. [`Watch`] looks from outside through NVML, for what the processes cannot
//! report. [`Readiness`] polls a server's URL, and [`FootprintMeter`] measures what the trial takes
//! of the host.

mod footprint;
mod ledger_file;
mod readiness;
mod readings;
mod watch;

pub use footprint::{Footprint, FootprintMeter};
pub use ledger_file::LedgerFile;
pub use readiness::{Readiness, ensure_silent};
pub use readings::{Counts, PeakParts, Usage};
pub use watch::{Sample, Watch};
