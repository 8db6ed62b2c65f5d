//! The one number that a case is held to, from its budget and its baseline.

use super::{Level, Record};
use crate::io::size::Mib;
use crate::scenario::{Metric, Options, Tolerance};

const LEAST_TOLERANCE: Mib = 16;
const DEVIATIONS: f64 = 3.0;

pub struct Limit<'a> {
    pub mib: Mib,
    pub metric: Metric,
    pub budget: Option<Mib>,
    pub record: Option<&'a Record>,
    /// Over the record.
    pub tolerance: Mib,
}

impl Record {
    pub fn level(&self, metric: Metric) -> Level {
        match metric {
            Metric::Minimum => self.minimum,
            Metric::Peak => self.peak,
        }
    }

    /// Whether `cap`, of whole-process memory, is known to fail although it is above the minimum.
    pub fn fails_at(&self, cap: Mib) -> bool {
        self.framework_mib.is_none()
            && self.windows.iter().any(|&[from, to]| (from..=to).contains(&cap))
    }
}

impl<'a> Limit<'a> {
    /// The lower of the two. `None` if there is neither.
    pub fn of(options: &Options, record: Option<&'a Record>) -> Option<Self> {
        let Options { budget, tolerance, metric, .. } = *options;
        let noise = (DEVIATIONS
            * record.and_then(|record| record.level(metric).stddev).unwrap_or(0.0))
        .ceil() as Mib;
        let recorded = record.map(|record| record.level(metric).mib);
        let tolerance = tolerance
            .unwrap_or(Tolerance::Size(noise.max(LEAST_TOLERANCE)))
            .over(recorded.unwrap_or(0));
        let mib = budget.into_iter().chain(recorded.map(|mib| mib + tolerance)).min()?;
        Some(Self { mib, metric, budget, record, tolerance })
    }

    pub fn is_the_budget(&self) -> bool {
        self.budget == Some(self.mib)
    }

    /// Where to run the one trial, in the method's own caps.
    pub fn cap(&self) -> Mib {
        let Some(record) = self.record else {
            return self.mib;
        };
        match (record.framework_mib, self.budget) {
            (Some(own), _) => (Mib::from(own) + self.mib).saturating_sub(record.minimum.mib).max(1),
            // A budget stands for a card, and there the program would not run.
            (None, Some(budget)) if record.fails_at(budget) => budget,
            _ if record.fails_at(self.mib) => record.minimum.mib.min(self.mib),
            _ => self.mib,
        }
    }

    /// Such as "the budget of 3072 MiB".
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

    /// For a case that held only `held` MiB.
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
