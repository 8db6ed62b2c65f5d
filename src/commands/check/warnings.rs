//! The warnings that `check` gives with a verdict, and their wording.

use super::baseline::MissingEntry;
use crate::io::console;
use crate::io::size::Mib;
use crate::judge::Flaw;
use crate::results::WarningCode;
use crate::session::measure::Warning;
use crate::trial::Evidence;
use serde::{Serialize, Serializer};
use std::fmt::{self, Display};

/// A warning on one case's verdict. In JSON it is its text.
#[derive(Debug)]
pub enum CheckWarning {
    /// A warning that `find` would give too.
    Measured(Warning),
    /// It exited 0 under `cap`, and that was no pass.
    Degraded { cap: Mib, flaw: Flaw },
    /// It launched no kernel with no cap, and there is no baseline to say whether that is usual.
    NoKernels,
    /// This first trial under `cap` failed, and a second passed.
    FirstTrialFailed { cap: Mib, trial: Box<Evidence> },
    /// This first run with no cap failed or went past the limit, and a second passed within it.
    FirstRunWasOver { peak: Mib, run: Box<Evidence> },
    /// Input was piped to minvram, and no trial got it.
    UnreadInput,
    /// It fits, but only a search could show that.
    NeededASearch,
    /// The baseline does not apply, so only the budget was checked.
    NotInBaseline(MissingEntry),
}

impl CheckWarning {
    /// Its code in the `warnings` column.
    pub fn code(&self) -> WarningCode {
        match self {
            Self::Measured(warning) => warning.code(),
            Self::Degraded { .. } => WarningCode::DegradedAtLimit,
            Self::NoKernels => WarningCode::NoKernels,
            Self::UnreadInput => WarningCode::UnreadInput,
            Self::FirstTrialFailed { .. } | Self::FirstRunWasOver { .. } => WarningCode::SecondTry,
            Self::NeededASearch => WarningCode::NeededASearch,
            Self::NotInBaseline(_) => WarningCode::NotInBaseline,
        }
    }
}

impl Display for CheckWarning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Measured(warning) => warning.fmt(out),
            Self::Degraded { cap, flaw } => {
                write!(out, "under {cap} MiB it exits 0, but it {flaw}. That is no pass.")
            }
            Self::NoKernels => out.write_str(
                "it launched no kernel, even with no cap. If that is meant, a baseline records it.",
            ),
            Self::UnreadInput => out.write_str(console::UNREAD_INPUT),
            Self::FirstTrialFailed { cap, trial } => write!(
                out,
                "a first trial under {cap} MiB did not pass: it {}, and {}. A second one passed.",
                if trial.counts.was_short() {
                    "was short of memory"
                } else {
                    "was refused nothing"
                },
                trial.how_it_ended()
            ),
            Self::FirstRunWasOver { peak, run } => write!(
                out,
                "a first run peaked at {peak} MiB, and {}. A second one passed within the limit. \
                 If the first filled a cache on disk, --cold or --prepare makes both first runs.",
                run.how_it_ended()
            ),
            Self::NeededASearch => out.write_str(
                "it took a search to show that it fits. If that happens each time, record a \
                 baseline with --update.",
            ),
            Self::NotInBaseline(missing) => write!(out, "only its budget was checked: {missing}."),
        }
    }
}

impl Serialize for CheckWarning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
