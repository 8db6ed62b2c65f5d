//! Observes a running trial.
//!
//! The workload's processes write what they hold to the ledger in `ledger_file.rs`, and
//! `readings.rs` turns that into [`Counts`] and [`Usage`]. `watch.rs` looks from outside through
//! NVML, for what the processes cannot report. `readiness.rs` polls a server's URL, and
//! `footprint.rs` measures what the trial takes of the host. `stopping.rs` stops a long job for `--for`,
//! and `trend.rs` says whether its memory had levelled off.

mod footprint;
mod ledger_file;
mod readiness;
mod readings;
mod stopping;
mod trend;
mod watch;

pub use footprint::{Footprint, FootprintMeter};
pub use ledger_file::LedgerFile;
pub use readiness::{Readiness, ensure_url_is_free};
pub use readings::{Counts, PeakParts, StandIn, Traffic, Usage};
pub use stopping::{Stop, WorkClock};
pub use trend::{Part, Trend};
pub use watch::{Sample, Watch, fault_in_words};
