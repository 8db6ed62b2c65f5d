//! The needs of single runs of a program whose need varies, and the cap that covers nearly all runs.

use crate::io::size::Mib;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Exp};
use statrs::statistics::Statistics;

/// The share of runs that may need more than [`Needs::covering`] gives.
const UNCOVERED: f64 = 0.01;

/// What each of several runs needed, lowest first. There is at least one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Mib>")]
pub struct Needs(Vec<Mib>);

impl Needs {
    /// `None` if there are no `needs`.
    pub fn of(needs: impl IntoIterator<Item = Mib>) -> Option<Self> {
        Some(Self(needs.into_iter().sorted().collect())).filter(|it| !it.0.is_empty())
    }

    pub fn all(&self) -> &[Mib] {
        &self.0
    }

    pub fn lowest(&self) -> Mib {
        self.0[0]
    }

    pub fn highest(&self) -> Mib {
        self.0[self.0.len() - 1]
    }

    /// The middle need. Of two, it is the higher, so that it is one that a run really had.
    pub fn median(&self) -> Mib {
        self.0[self.0.len() / 2]
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|&mib| mib as f64).mean()
    }

    /// The sample standard deviation, or zero for one run.
    pub fn stddev(&self) -> f64 {
        self.0.iter().map(|&mib| mib as f64).std_dev().max(0.0)
    }

    /// A cap that is expected to be enough for 99 runs in 100.
    ///
    /// Whatever their distribution, a new run needs more than the highest of `n` once in `n + 1`
    /// times. By how much is assumed: exponentially, with the needs' standard deviation as its mean.
    pub fn covering(&self) -> Mib {
        self.covering_after(0)
    }

    /// The least that [`Self::covering`] is likely to give, once there are at least so many `runs`.
    pub fn covering_after(&self, runs: usize) -> Mib {
        let must_cover = 1.0 - UNCOVERED * (self.0.len().max(runs) + 1) as f64;
        let excess = Exp::new(1.0).map_or(0.0, |tail| tail.inverse_cdf(must_cover.max(0.0)));
        self.highest() + (excess * self.stddev()).ceil() as Mib
    }
}

impl TryFrom<Vec<Mib>> for Needs {
    type Error = &'static str;

    fn try_from(needs: Vec<Mib>) -> Result<Self, Self::Error> {
        let is_in_range = |it: &Self| it.highest() <= crate::io::size::LARGEST_MIB;
        Self::of(needs).filter(is_in_range).ok_or("needs is a list of sizes in MiB, up to 16 TiB")
    }
}
