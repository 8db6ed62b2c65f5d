//! The one number that a case is held to, from its budget and its baseline.

use super::{Level, Record};
use crate::io::size::Mib;
use crate::scenario::{Metric, Options, Tolerance};

/// The default tolerance is at least this.
const LEAST_TOLERANCE: Mib = 16;
/// The default tolerance is this many of the recorded figure's standard deviations.
const DEVIATIONS: f64 = 3.0;
/// But it is at most the larger of this size, and this share of the figure. A wider spread comes from
/// an odd run, and would let real growth through.
const MOST_TOLERANCE: Mib = 64;
const MOST_PERCENT: Mib = 5;

/// The most memory that a case may need, and what that number came from.
pub struct Limit<'a> {
    pub mib: Mib,
    pub metric: Metric,
    pub budget: Option<Mib>,
    /// The case's entry in the baseline.
    pub record: Option<&'a Record>,
    /// How far the case may grow over its recorded figure.
    pub tolerance: Mib,
}

impl Record {
    /// The recorded figure for `metric`.
    pub fn level(&self, metric: Metric) -> Level {
        match metric {
            Metric::Minimum => self.minimum,
            Metric::Peak => self.peak,
        }
    }

    /// The recorded peak of a first run, if it is over `most`.
    pub fn first_run_over(&self, most: Mib) -> Option<Mib> {
        self.first_run_mib.map(Mib::from).filter(|&mib| mib > most)
    }

    /// Whether `cap` lies in a recorded window of failures above the minimum. `cap` is of the whole
    /// process, so windows of a framework's own limit never count.
    pub fn fails_at(&self, cap: Mib) -> bool {
        self.framework_mib.is_none()
            && self.windows.iter().any(|&[from, to]| (from..=to).contains(&cap))
    }
}

impl Level {
    /// How far a case may grow over this recorded figure, if the user has `chosen` that or not.
    pub fn tolerance(self, chosen: Option<Tolerance>) -> Mib {
        let noise = (DEVIATIONS * self.stddev.unwrap_or(0.0)).ceil() as Mib;
        let most = MOST_TOLERANCE.max(self.mib * MOST_PERCENT / 100);
        chosen.map_or(noise.clamp(LEAST_TOLERANCE, most), |chosen| chosen.over(self.mib))
    }
}

impl<'a> Limit<'a> {
    /// Takes the lower of the budget and the recorded figure plus its tolerance. `None` if the case
    /// has neither a budget nor a record.
    pub fn of(options: &Options, record: Option<&'a Record>) -> Option<Self> {
        let Options { budget, tolerance, metric, .. } = *options;
        let recorded = record.map(|record| record.level(metric).mib);
        let tolerance = record.map_or(0, |record| record.level(metric).tolerance(tolerance));
        let mib = budget.into_iter().chain(recorded.map(|mib| mib + tolerance)).min()?;
        Some(Self { mib, metric, budget, record, tolerance })
    }

    /// The limit for a first run, which is higher if the baseline records that one needs more.
    pub fn for_a_first_run(&self) -> Mib {
        let recorded = self.record.and_then(|record| record.first_run_mib);
        let allowed = recorded.map_or(0, |mib| Mib::from(mib) + self.tolerance);
        allowed.min(self.budget.unwrap_or(Mib::MAX)).max(self.mib)
    }

    /// Whether the budget, rather than the baseline, sets the limit.
    pub fn is_the_budget(&self) -> bool {
        self.budget == Some(self.mib)
    }

    /// The cap for the first trial. It is the limit, unless the method sets a framework's own limit
    /// or the record has a failing window there.
    pub fn cap(&self) -> Mib {
        let Some(record) = self.record else {
            return self.mib;
        };
        match (record.framework_mib, self.budget) {
            (Some(own), _) => (Mib::from(own) + self.mib).saturating_sub(record.minimum.mib).max(1),
            // A budget stands for a card, so a failure known at that size must be tried.
            (None, Some(budget)) if record.fails_at(budget) => budget,
            _ if record.fails_at(self.mib) => record.minimum.mib.min(self.mib),
            _ => self.mib,
        }
    }

    /// The limit in words, such as "the budget of 3072 MiB".
    pub fn words(&self) -> String {
        match self.record.filter(|_| !self.is_the_budget()) {
            None => format!("the budget of {} MiB", self.mib),
            Some(record) => format!(
                "the limit of {} MiB (the baseline's {} plus {})",
                self.mib,
                record.level(self.metric).mib,
                self.tolerance
            ),
        }
    }

    /// A hint to lower the limit, if the `held` MiB are well under the baseline's or the budget.
    pub fn hint_to_tighten(&self, held: Mib) -> Option<String> {
        let was = self.record.map(|record| record.level(self.metric).held());
        match (was, self.budget) {
            (Some(was), _)
                if was.saturating_sub(held) > self.tolerance.max(was / 50).max(LEAST_TOLERANCE) =>
            {
                Some(format!(
                    "it held {} MiB less than the baseline's run. Tighten the limit with \
                     --update, or it can grow back unnoticed.",
                    was - held
                ))
            }
            (None, Some(budget)) if budget.saturating_sub(held) > (budget / 4).max(64) => {
                Some(format!(
                    "it is {} MiB under its budget. Tighten the budget, or record a baseline with \
                     --update.",
                    budget - held
                ))
            }
            _ => None,
        }
    }
}
