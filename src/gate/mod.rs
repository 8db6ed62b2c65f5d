//! What `check` holds a case to, what it rules, and how that is written. Nothing here runs a trial.

mod baseline;
mod limit;
mod outputs;
mod record;
mod ruling;

pub use baseline::{Baseline, Key};
pub use limit::Limit;
pub use outputs::{OutputChoices, Outputs};
pub use record::{Control, Level, Record};
pub use ruling::{Finding, Ruling, Verdict};
