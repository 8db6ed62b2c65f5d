//! One case's limit, adjusted for what its entry in the baseline says of first runs and of caps
//! that fail.

use super::{Record, RecordedFigure};
use crate::io::size::Mib;
use crate::judge::{Allowance, Limit};
use crate::scenario::{Metric, Options, Tolerance};
use crate::search::Needs;
use std::ops::Deref;

/// The judge's limit on one case, with the entry that it came from.
pub struct CaseLimit<'a> {
    limit: Limit,
    pub metric: Metric,
    pub record: Option<&'a Record>,
    /// Whether the entry's need varies by more than the tolerance, so that one run shows too little.
    pub takes_samples: bool,
}

impl Deref for CaseLimit<'_> {
    type Target = Limit;

    fn deref(&self) -> &Limit {
        &self.limit
    }
}

impl Record {
    /// The recorded figure for `metric`.
    pub fn level(&self, metric: Metric) -> RecordedFigure {
        match metric {
            Metric::Minimum => self.minimum,
            Metric::Peak => self.peak,
        }
    }

    /// The recorded samples for `metric`, if the need varies.
    pub fn samples(&self, metric: Metric) -> Option<&Needs> {
        match metric {
            Metric::Minimum => self.needs.as_ref(),
            Metric::Peak => self.peaks.as_ref(),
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

impl RecordedFigure {
    /// How far a case may grow over this recorded figure. `chosen` is the user's `--tolerance`, if
    /// any.
    pub fn allowance(self, chosen: Option<Tolerance>) -> Allowance {
        Allowance::new(self.mib, self.stddev, chosen)
    }
}

impl<'a> CaseLimit<'a> {
    /// The limit from the case's budget and its `record`, or `None` if it has neither.
    pub fn of(options: &Options, record: Option<&'a Record>) -> Option<Self> {
        let mut allowance = record.map(|it| it.level(options.metric).allowance(options.tolerance));
        let needs = record.and_then(|it| it.samples(options.metric));
        let mut takes_samples = false;
        if let Some((needs, allowance)) = needs.zip(allowance.as_mut())
            && needs.highest() - needs.lowest() > allowance.tolerance
        {
            (allowance.recorded, takes_samples) = (allowance.recorded.max(needs.covering()), true);
        }
        Some(Self {
            limit: Limit::of(options.budget, allowance)?,
            metric: options.metric,
            record,
            takes_samples,
        })
    }

    /// The limit for a first run, which is higher if the baseline records that one needs more.
    pub fn for_a_first_run(&self) -> Mib {
        let recorded = self.record.and_then(|record| record.first_run_mib).zip(self.allowance);
        let allowed = recorded.map_or(0, |(mib, allowance)| Mib::from(mib) + allowance.tolerance);
        allowed.min(self.budget.unwrap_or(Mib::MAX)).max(self.mib)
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

    /// A hint to lower the limit, if the `held` MiB are well under the baseline's or the budget.
    pub fn hint_to_tighten(&self, held: Mib) -> Option<String> {
        // What a run holds is compared with what the recorded one held, and not with its minimum.
        let held_before = self.record.zip(self.allowance).map(|(record, allowance)| Allowance {
            recorded: record.level(self.metric).held(),
            ..allowance
        });
        match (held_before, self.budget) {
            (Some(before), _) if before.is_loose_for(held) => Some(format!(
                "it held {} MiB less than the baseline's run. Tighten the limit with --update, or \
                 it can grow back unnoticed.",
                before.recorded - held
            )),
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
