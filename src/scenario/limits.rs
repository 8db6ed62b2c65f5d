//! What `check` holds a case to. Each option is both a flag and a key of a scenario file.

use crate::io::size::{self, Mib};
use clap::{Args, ValueEnum};
use serde::Serialize;

#[derive(Args, Clone, Copy, Default)]
pub struct Limits {
    /// The most that a case may need, on any GPU
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap)]
    pub budget: Option<Mib>,
    /// Growth to allow over the baseline, such as 2% or 64MiB [default: the larger of 16MiB and three
    /// recorded standard deviations]
    #[arg(long, value_name = "AMOUNT", value_parser = Tolerance::parse)]
    pub tolerance: Option<Tolerance>,
    /// The figure to gate [default: minimum]
    #[arg(long, value_enum)]
    pub metric: Option<Metric>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The lowest cap under which the workload passes
    #[default]
    Minimum,
    /// What the workload takes when nothing limits it
    Peak,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    Size(Mib),
    Percent(f64),
}

impl Limits {
    /// `self` outranks `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            budget: self.budget.or(other.budget),
            tolerance: self.tolerance.or(other.tolerance),
            metric: self.metric.or(other.metric),
        }
    }
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::Minimum => "minimum",
            Self::Peak => "peak",
        }
    }
}

impl Tolerance {
    pub fn parse(text: &str) -> Result<Self, String> {
        let Some(number) = text.trim().strip_suffix('%') else {
            return match text.trim().parse::<f64>() {
                Ok(0.0) => Ok(Self::Size(0)),
                Ok(_) => Err("it has no unit: write a percentage or a size, such as 2% or 64MiB".into()),
                Err(_) => size::parse_margin(text).map(Self::Size),
            };
        };
        let percent = number.trim().parse().ok().filter(|percent| (0.0..=1000.0).contains(percent));
        percent.map(Self::Percent).ok_or("write a percentage from 0 to 1000, such as 2% or 0.5%".into())
    }

    pub fn over(self, mib: Mib) -> Mib {
        match self {
            Self::Size(size) => size,
            // 0.7% of 1000 is 7, not 6.999.
            Self::Percent(percent) => (mib as f64 * percent / 100.0 + 1e-6) as Mib,
        }
    }
}
