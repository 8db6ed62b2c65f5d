//! The limit that a budget and a baseline set, and the verdict on a figure, for `check` and pytest.

use crate::io::size::Mib;
use crate::scenario::Tolerance;
use serde::Serialize;

/// The default tolerance is at least this.
const LEAST_TOLERANCE: Mib = 16;
/// The default tolerance is this many of the recorded figure's standard deviations.
const DEVIATIONS: f64 = 3.0;
/// But it is at most the larger of this size, and this share of the figure. A wider spread comes from
/// an odd run, and would let real growth through.
const MOST_TOLERANCE: Mib = 64;
const MOST_PERCENT: Mib = 5;

/// The verdict on one case or test. The worst sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Over,
    #[default]
    NotMeasured,
    /// It has no budget, and no entry in the baseline.
    NoLimit,
    /// It was recorded for the baseline, and is within any budget.
    Measured,
    Fits,
}

/// A figure in a baseline, and how far a later one may grow over it.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub recorded: Mib,
    pub tolerance: Mib,
}

/// The most memory that a case or a test may need: the lower of its budget and its allowance.
#[derive(Clone, Copy)]
pub struct Limit {
    pub mib: Mib,
    pub budget: Option<Mib>,
    pub allowance: Option<Allowance>,
}

/// Why a test fails its gate.
#[derive(Clone, Copy)]
pub enum Breach {
    /// It went without memory, and the baseline does not record that. Its figure is of a smaller job.
    WentWithout,
    /// It grew past this allowance.
    Grew(Allowance),
    /// It uses no GPU, and so fits any limit, where this allowance says that it did.
    LeftTheGpu(Allowance),
    OverBudget(Mib),
}

impl Breach {
    /// The gravest breach by a figure of `mib`, if there is one.
    pub fn of(
        mib: Mib,
        uses_gpu: bool,
        has_a_new_loss: bool,
        limit: Option<Limit>,
    ) -> Option<Self> {
        if has_a_new_loss {
            return Some(Self::WentWithout);
        }
        match limit?.allowance {
            Some(allowance) if mib > allowance.most() => Some(Self::Grew(allowance)),
            Some(it) if !uses_gpu && it.recorded > it.tolerance => Some(Self::LeftTheGpu(it)),
            _ => limit?.budget.filter(|&budget| mib > budget).map(Self::OverBudget),
        }
    }
}

impl Verdict {
    /// The verdict on a figure of `mib`. In an update of the baseline, `limit` is only the budget.
    pub fn of(mib: Mib, limit: Option<Limit>, is_an_update: bool) -> Self {
        match limit {
            Some(limit) if mib > limit.mib => Self::Over,
            _ if is_an_update => Self::Measured,
            Some(_) => Self::Fits,
            None => Self::NoLimit,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Over => "OVER",
            Self::NotMeasured => "NOT MEASURED",
            Self::NoLimit => "NO LIMIT",
            Self::Measured => "measured",
            Self::Fits => "fits",
        }
    }

    pub fn is_a_pass(self) -> bool {
        matches!(self, Self::Fits | Self::Measured)
    }
}

impl Allowance {
    /// The allowance for a `recorded` figure with this spread, if the user has `chosen` no tolerance.
    pub fn new(recorded: Mib, stddev: Option<f64>, chosen: Option<Tolerance>) -> Self {
        let noise = (DEVIATIONS * stddev.unwrap_or(0.0)).ceil() as Mib;
        let most = MOST_TOLERANCE.max(recorded * MOST_PERCENT / 100);
        let usual = noise.clamp(LEAST_TOLERANCE, most);
        Self { recorded, tolerance: chosen.map_or(usual, |chosen| chosen.over(recorded)) }
    }

    /// The highest figure that it allows.
    pub fn most(self) -> Mib {
        self.recorded + self.tolerance
    }

    /// Whether `mib` is so far under the recorded figure that the baseline should be tightened.
    pub fn is_loose_for(self, mib: Mib) -> bool {
        let noise = self.tolerance.max(LEAST_TOLERANCE).max(self.recorded / 50);
        self.recorded.saturating_sub(mib) > noise
    }
}

impl Limit {
    /// The limit of whichever are given. `None` if neither is.
    pub fn of(budget: Option<Mib>, allowance: Option<Allowance>) -> Option<Self> {
        let mib = budget.into_iter().chain(allowance.map(Allowance::most)).min()?;
        Some(Self { mib, budget, allowance })
    }

    /// The limit in words, such as "the budget of 3072 MiB".
    pub fn words(self) -> String {
        match self.allowance.filter(|_| self.budget != Some(self.mib)) {
            None => format!("the budget of {} MiB", self.mib),
            Some(Allowance { recorded, tolerance }) => {
                format!(
                    "the limit of {} MiB (the baseline's {recorded} plus {tolerance})",
                    self.mib
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_tolerance_follows_the_spread_within_bounds() {
        let tolerance = |recorded, stddev| Allowance::new(recorded, stddev, None).tolerance;
        assert_eq!(tolerance(1000, None), 16);
        assert_eq!(tolerance(1000, Some(10.0)), 30);
        assert_eq!([tolerance(1000, Some(500.0)), tolerance(10_000, Some(500.0))], [64, 500]);
    }

    #[test]
    fn a_figure_is_held_to_the_lower_of_its_budget_and_its_baseline() {
        let allowance = Some(Allowance::new(1000, None, None));
        for (budget, most) in [(None, 1016), (Some(2000), 1016), (Some(900), 900)] {
            let verdict = |mib| Verdict::of(mib, Limit::of(budget, allowance), false);
            assert_eq!([verdict(most), verdict(most + 1)], [Verdict::Fits, Verdict::Over]);
        }
        assert_eq!(Verdict::of(1, Limit::of(None, None), false), Verdict::NoLimit);
    }
}
