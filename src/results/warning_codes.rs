//! The codes of the `warnings` column, and what each means to somebody who plans with the figure.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// A warning as it is stored: its name in snake case. Released names never change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum WarningCode {
    Adapted,
    LessWork,
    Rising,
    WholeCard,
    PeakCapped,
    PeakVaries,
    FailingWindow,
    Unsteady,
    Collided,
    Flaky,
    Timeouts,
    RecommendedUntried,
    LeftRunning,
    Unobserved,
    BallastDisagrees,
    NotSearched,
    FirstRun,
    Slower,
    OtherTraffic,
    FollowsTheCap,
    SqueezedControl,
    DegradedAtLimit,
    NoKernels,
    DidWithout,
    UnreadInput,
    NoControl,
    SecondTry,
    NeededASearch,
    NotInBaseline,
    SmallerFailed,
    NotVerified,
    MayHaveAdapted,
    /// A code that a later version wrote.
    #[strum(default)]
    Unknown(String),
}

/// The cell of the `warnings` column.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct WarningCodes(pub Vec<WarningCode>);

impl WarningCode {
    /// What it means, in a phrase about the case.
    pub fn meaning(&self) -> &'static str {
        match self {
            Self::Adapted => "it asks for less on a smaller card, and for more on a larger one",
            Self::LessWork => "at its minimum it did less on the GPU, and may have skipped work",
            Self::Rising => "its memory was still rising at the end, so a longer run needs more",
            Self::WholeCard => {
                "it was measured by the whole card's usage, which a neighbour can move"
            }
            Self::PeakCapped => "--max held its peak down, so what it takes with no cap is unknown",
            Self::PeakVaries => {
                "its peaks are far apart from run to run, so some runs may need more"
            }
            Self::FailingWindow => {
                "it also fails above its minimum; the cap to ask for is above those failures"
            }
            Self::Unsteady => "runs disagreed, and the answer is the cautious end",
            Self::Collided => "a copy failed beside others, so copies may share a file or a port",
            Self::Flaky => "it failed once with no sign that memory was the cause",
            Self::Timeouts => "some caps count as too small only because they timed out",
            Self::RecommendedUntried => "the cap to ask for was above what could be tried",
            Self::LeftRunning => "it left a process running, whose need may be missing",
            Self::Unobserved => "its peak was only sampled, and may be higher",
            Self::BallastDisagrees => {
                "with the rest of the card really held, its answer was another"
            }
            Self::NotSearched => "it was run only once, so it has a peak and no minimum",
            Self::FirstRun => {
                "a first run needs more than later ones; the cap to ask for covers it"
            }
            Self::Slower => "under the cap to ask for, it is slower than with no cap",
            Self::OtherTraffic => "at its minimum it copied another amount, and may do other work",
            Self::FollowsTheCap => "its work grows with the cap, and may grow on a larger card",
            Self::SqueezedControl => "a neighbour may have kept its control from the whole job",
            Self::DegradedAtLimit => "under a check's limit it exited 0, and that was no pass",
            Self::NoKernels => "it launched no kernel, even with no cap",
            Self::DidWithout => "under a check's limit it did without memory that it asked for",
            Self::UnreadInput => "input was piped in, and it ran without that",
            Self::NoControl => "there was no room for a control, so it may have done only a part",
            Self::SecondTry => "it passed a check only at the second try",
            Self::NeededASearch => "only a search showed that it is within a check's limit",
            Self::NotInBaseline => "a check's baseline did not apply, so only its budget held",
            Self::SmallerFailed => "a value under the largest was seen to fail",
            Self::NotVerified => "the card had no room for ballast, so --verify did not run",
            Self::MayHaveAdapted => {
                "it or a program beside it asked how much memory is free, and may have done less \
                 to fit. Hold its share against what minvram find gives for it alone"
            }
            Self::Unknown(_) => "see the documentation of the minvram that wrote it",
        }
    }
}

impl From<String> for WarningCodes {
    fn from(cell: String) -> Self {
        let codes = cell.split(';').map(str::trim).filter(|code| !code.is_empty());
        Self(codes.flat_map(str::parse).collect())
    }
}

impl From<WarningCodes> for String {
    fn from(codes: WarningCodes) -> Self {
        codes.to_string()
    }
}

impl Display for WarningCodes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().format(";").fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_versions_code_is_kept() {
        let codes = WarningCodes::from("less_work; brand_new;".to_owned());
        assert_eq!(codes.0, [WarningCode::LessWork, WarningCode::Unknown("brand_new".into())]);
        assert_eq!(codes.to_string(), "less_work;brand_new");
    }
}
