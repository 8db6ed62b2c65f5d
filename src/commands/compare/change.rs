//! One case's difference. The fields are those of `--json`: add to them, but never rename one.

use super::circumstances;
use crate::io::exit::Status;
use crate::io::size::Mib;
use crate::recording::owners::Grown;
use crate::results::{Summary, noise_between, rounded};
use serde::Serialize;

/// How one case's figures compare between A and B.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeVerdict {
    Same,
    /// The figures differ by no more than they do from run to run.
    WithinSpread,
    ExceedsSpread,
    /// The figures differ, but a side has only one control, and so no spread.
    SpreadUnknown,
    /// The figures differ, and at least one side is an estimate.
    Estimated,
    /// One side has no figure or only an upper bound, or one measured host memory and the other GPU memory.
    #[default]
    NotComparable,
    OnlyInA,
    OnlyInB,
}

/// One case in A and in B. Each change is B minus A.
#[derive(Default, Serialize)]
pub struct Change {
    pub case: String,
    pub verdict: ChangeVerdict,
    pub a_minimum_mib: Option<Mib>,
    pub b_minimum_mib: Option<Mib>,
    pub minimum_change_mib: Option<i64>,
    pub safe_change_mib: Option<i64>,
    pub peak_change_mib: Option<i64>,
    pub context_change_mib: Option<i64>,
    /// The change in memory for kernels and stacks.
    pub implicit_change_mib: Option<i64>,
    pub allocations_change_mib: Option<i64>,
    /// How far apart the mean peaks could lie by chance.
    pub spread_mib: Option<f64>,
    /// What differed in how the two sides were measured, a line each.
    pub differences: Vec<String>,
    /// The owners that hold more in B, and those that hold more in A, where both were recorded.
    pub grown: Vec<Grown>,
    pub shrunk: Vec<Grown>,
}

impl Change {
    /// Compares a case's row in A with its row in B. Either may be missing.
    pub fn of(case: String, before: Option<&Summary>, after: Option<&Summary>) -> Self {
        let minimum = |row: Option<&Summary>| row?.minimum_mib;
        let bare = Self {
            case,
            a_minimum_mib: minimum(before),
            b_minimum_mib: minimum(after),
            ..Self::default()
        };
        let (Some(before), Some(after)) = (before, after) else {
            return Self {
                verdict: if before.is_some() {
                    ChangeVerdict::OnlyInA
                } else {
                    ChangeVerdict::OnlyInB
                },
                ..bare
            };
        };
        let bare = Self { differences: circumstances::differences(before, after), ..bare };
        if before.device != after.device
            || [before, after].iter().any(|row| row.status != Status::Ok || row.is_an_upper_bound())
        {
            return bare;
        }
        let change =
            |pick: fn(&Summary) -> Option<Mib>| Some(pick(after)? as i64 - pick(before)? as i64);
        let side = |row: &Summary| Some((row.peak_stddev_mib?, row.repeats));
        let spread = side(before).zip(side(after)).and_then(|sides| noise_between(sides.into()));
        let mut change = Self {
            minimum_change_mib: change(|row| row.minimum_mib),
            safe_change_mib: change(|row| row.safe_mib),
            peak_change_mib: change(|row| row.peak_mib),
            context_change_mib: change(|row| row.context_mib),
            implicit_change_mib: change(|row| row.implicit_mib),
            allocations_change_mib: change(|row| row.allocations_mib),
            spread_mib: spread.map(|spread| rounded(spread, 1)),
            ..bare
        };
        change.verdict = change.judge([before, after], spread);
        change
    }

    /// Decides whether the changes are more than noise. `spread` is the noise of the mean peaks.
    fn judge(&self, sides: [&Summary; 2], spread: Option<f64>) -> ChangeVerdict {
        let caps = [self.minimum_change_mib, self.safe_change_mib];
        let parts =
            [self.context_change_mib, self.implicit_change_mib, self.allocations_change_mib];
        let largest = |changes: &[Option<i64>]| {
            changes.iter().flatten().map(|change| change.abs() as f64).fold(0.0, f64::max)
        };
        let spread = match spread {
            _ if self.minimum_change_mib.or(self.peak_change_mib).is_none() => {
                return ChangeVerdict::NotComparable;
            }
            _ if largest(&caps) + largest(&parts) + largest(&[self.peak_change_mib]) == 0.0 => {
                return ChangeVerdict::Same;
            }
            _ if sides.iter().any(|row| row.method.is_an_estimate()) => {
                return ChangeVerdict::Estimated;
            }
            None => return ChangeVerdict::SpreadUnknown,
            Some(spread) => spread,
        };
        let mean = |row: &Summary| row.peak_mean_mib.or(row.peak_mib.map(|mib| mib as f64));
        let peak_has_moved =
            mean(sides[0]).zip(mean(sides[1])).is_some_and(|(a, b)| (b - a).abs() > spread);
        // A minimum far under its peaks does not move with them: their spread comes from a cache.
        let follows_the_peak =
            sides.iter().any(|row| row.minimum_mib.map(|mib| mib as f64) >= mean(row));
        let unsteady = sides.iter().filter_map(|row| row.unsteady_mib).max().unwrap_or(0) as f64;
        let noise = if follows_the_peak { unsteady.max(spread) } else { unsteady };
        // What one part gained and another lost does not show in the peak.
        let shifted = largest(&parts) - largest(&[self.peak_change_mib]);
        if peak_has_moved || largest(&caps) > noise || shifted > spread {
            ChangeVerdict::ExceedsSpread
        } else {
            ChangeVerdict::WithinSpread
        }
    }

    /// The verdict as the table shows it.
    pub fn words(&self) -> String {
        let spread = self.spread_mib.map(|mib| format!(" (±{mib:.0})")).unwrap_or_default();
        match self.verdict {
            ChangeVerdict::Same => "the same".into(),
            ChangeVerdict::WithinSpread => format!("within the run-to-run spread{spread}"),
            ChangeVerdict::ExceedsSpread => format!("exceeds the run-to-run spread{spread}"),
            ChangeVerdict::SpreadUnknown => {
                "spread unknown: it takes find --repeats 2 or more".into()
            }
            ChangeVerdict::Estimated => "differs, by an estimate".into(),
            ChangeVerdict::NotComparable => "not comparable".into(),
            ChangeVerdict::OnlyInA => "only in A".into(),
            ChangeVerdict::OnlyInB => "only in B".into(),
        }
    }
}
