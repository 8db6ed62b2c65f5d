//! Gives each case its limit, has it tried, and rules on it.

use crate::cap::Method;
use crate::gate::{Baseline, Finding, Key, Limit, Record, Ruling, Verdict};
use crate::io::console;
use crate::io::exit::Status;
use crate::measure::{self, Prepared, Subject};
use crate::results::{Folder, Summary};
use crate::scenario::Case;
use crate::system::interrupt;
use anyhow::{Result, bail};
use itertools::Itertools;

pub struct Check<'a> {
    baseline: Option<&'a Baseline>,
    is_update: bool,
    pub folder: Folder,
    rows: Vec<Summary>,
    /// What an update will write.
    pub records: Vec<(Key, Record)>,
}

impl<'a> Check<'a> {
    pub fn new(baseline: Option<&'a Baseline>, is_update: bool, folder: Folder) -> Self {
        Self { baseline, is_update, folder, rows: Vec::new(), records: Vec::new() }
    }

    /// Every case gets a ruling, also after an error that ends the run.
    pub fn all(&mut self, cases: &[Case], subjects: &[Prepared]) -> (Vec<Ruling>, Result<()>) {
        let (mut rulings, mut ended) = (Vec::new(), Ok(()));
        for (number, (case, subject)) in (1..).zip(cases.iter().zip(subjects)) {
            if ended.is_ok() {
                if cases.len() > 1 && subject.is_ok() {
                    console::note(format_args!("case {number} of {}: {}", cases.len(), case.name));
                }
                ended = self.one(case, subject).map(|ruling| rulings.push(ruling));
            }
            if let Err(error) = &ended {
                rulings.push(Ruling {
                    message: format!("the run ended early: {error:#}"),
                    ..Ruling::new(case, None)
                });
            }
        }
        let written =
            if self.folder.trial_count > 0 { self.folder.write_summary(&self.rows) } else { Ok(()) };
        (rulings, ended.and(written))
    }

    fn one(&mut self, case: &Case, subject: &Prepared) -> Result<Ruling> {
        interrupt::check()?;
        match subject {
            Ok(subject) => self.try_out(subject),
            Err(failure) => {
                self.rows.push(measure::unmeasured_row(case, failure));
                Ok(Ruling { message: failure.reason(), ..Ruling::new(case, None) })
            }
        }
    }

    fn try_out(&mut self, subject: &Subject) -> Result<Ruling> {
        let Subject { case, machine, .. } = subject;
        // CUDA's first device, unless the trials show another.
        let gpu_name = machine.cards.first().map(|card| card.name.clone());
        let key = Key {
            case: case.name.clone(),
            gpu: gpu_name.clone().unwrap_or("cpu".into()),
            method: case.options.method,
        };
        let record = self.baseline.and_then(|baseline| baseline.record(&key));
        let limit = Limit::of(case.limits, record).filter(|_| !self.is_update);
        let mut ruling = Ruling {
            driver_version: gpu_name.as_ref().map(|_| machine.driver_version.clone()),
            gpu_name,
            limit_mib: limit.as_ref().map(|limit| limit.mib),
            ..Ruling::new(case, record)
        };
        let gap = self
            .baseline
            .filter(|_| record.is_none() && !self.is_update)
            .map(|baseline| gap_in(baseline, &key));
        if limit.is_none() && !self.is_update {
            let message = gap.map_or(
                "it has no limit. Give it a budget, or record a baseline with --baseline FILE --update."
                    .into(),
                |gap| format!("it has no limit: {gap}, or give it a budget."),
            );
            self.rows.push(measure::unmeasured_row(case, &Status::Error.because(&message)));
            return Ok(Ruling { verdict: Verdict::NoLimit, message, ..ruling });
        }

        let mut gated = measure::hold_to(limit.as_ref(), subject, &mut self.folder)?;
        if let Some(other) = gated.gpu_names.iter().find(|name| **name != key.gpu && self.baseline.is_some())
        {
            gated.finding = gated.finding.and(Err(Status::SeveralGpus.because(format!(
                "it used the {other}, and a baseline is kept for the first GPU's model, {}. Choose one with --gpu",
                key.gpu
            ))));
        }
        ruling.gpu_name = gated.gpu_names.into_iter().next().or(ruling.gpu_name);
        (ruling.trials, ruling.wall_s, ruling.warnings) = (gated.trials, gated.wall_s, gated.warnings);
        ruling.warnings.extend(gap.map(|gap| format!("only its budget was checked: {gap}.")));
        self.rows.extend(gated.rows);
        match (gated.finding, &limit) {
            (Err(failure), _) => ruling.message = failure.reason(),
            (Ok(finding), Some(limit)) => ruling.rule(&finding, limit),
            (Ok(Finding::Searched { record: new, .. }), None) => {
                ruling.rule_on_update(&new, record);
                self.records.push((key, new));
            }
            (Ok(_), None) => bail!("an update ended without a search"),
        }
        Ok(ruling)
    }
}

/// Why the baseline does not apply, and the fix.
fn gap_in(baseline: &Baseline, key: &Key) -> String {
    let (file, others) = (baseline.path.display(), baseline.others(&key.case));
    let entry = |(gpu, method): (&str, Method)| format!("{gpu} by {}", method.name());
    match others.into_iter().map(entry).join(" and ") {
        others if others.is_empty() => {
            format!("the baseline {file} does not have this case. Add it with --update")
        }
        others => format!(
            "the baseline {file} has it only for {others}, which does not apply to {}. Add an entry with --update \
             on this machine",
            entry((&key.gpu, key.method))
        ),
    }
}
