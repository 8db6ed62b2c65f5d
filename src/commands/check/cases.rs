//! Takes each case through a check: works out its limit, runs its trials, and gives its verdict.

use super::trials::{Tried, try_case};
use super::{Baseline, CheckResult, CheckWarning, Finding, Key, Limit, Record, Verdict};
use crate::io::console;
use crate::io::exit::Status;
use crate::results::{Folder, Summary, WarningCodes, rounded};
use crate::scenario::Case;
use crate::session::executor::{Executor, Preparation, PreparedCase};
use crate::session::measure::summary;
use crate::system::interrupt;
use anyhow::{Result, bail};
use itertools::Itertools;

/// A check of a run's cases, while it is under way.
pub struct Check<'a> {
    baseline: Option<&'a Baseline>,
    is_update: bool,
    folder: &'a mut Folder,
    /// The rows of the summary so far.
    rows: Vec<Summary>,
    /// The entries that an update will write.
    records: Vec<(Key, Record)>,
}

/// The outcome of checking all the cases.
pub struct Checked {
    /// A result for every case, also for those that the run did not reach.
    pub results: Vec<CheckResult>,
    /// Under `--update`, the new entries of the baseline.
    pub records: Vec<(Key, Record)>,
    /// The error that ended the run early, if one did.
    pub ended: Result<()>,
}

impl<'a> Check<'a> {
    pub fn new(baseline: Option<&'a Baseline>, is_update: bool, folder: &'a mut Folder) -> Self {
        Self { baseline, is_update, folder, rows: Vec::new(), records: Vec::new() }
    }

    /// Checks `cases` in turn, and writes their summary.
    pub fn all(mut self, cases: &[Case], preparations: &[Preparation]) -> Checked {
        let (mut results, mut ended) = (Vec::new(), Ok(()));
        for (number, (case, preparation)) in (1..).zip(cases.iter().zip(preparations)) {
            if ended.is_ok() {
                if cases.len() > 1 && preparation.is_ok() {
                    console::note(format_args!("case {number} of {}: {}", cases.len(), case.name));
                }
                ended = self.one(case, preparation).map(|result| results.push(result));
            }
            if let Err(error) = &ended {
                let message = format!("the run ended early: {error:#}").into();
                results.push(CheckResult { message, ..CheckResult::new(case, None) });
            }
        }
        let written =
            if self.folder.trial_count > 0 { self.folder.write_rows(&self.rows) } else { Ok(()) };
        Checked { results, records: self.records, ended: ended.and(written) }
    }

    /// Checks one case. One that could not be prepared is not measured; an error ends the run.
    fn one(&mut self, case: &Case, preparation: &Preparation) -> Result<CheckResult> {
        interrupt::check()?;
        match preparation {
            Ok(prepared) => self.try_out(prepared),
            Err(failure) => {
                self.rows.push(summary::of_untried_case(case, failure));
                Ok(CheckResult { message: failure.reason(), ..CheckResult::new(case, None) })
            }
        }
    }

    /// Checks a case that this machine can run.
    fn try_out(&mut self, prepared: &PreparedCase) -> Result<CheckResult> {
        let PreparedCase { case, machine, .. } = prepared;
        // Assume that the case uses CUDA's first device, until the trials show another.
        let gpu_name = machine.cards.first().map(|card| card.name.clone());
        let key = Key {
            case: case.name.to_string(),
            former_case: case.former_name.clone(),
            gpu: gpu_name.clone().unwrap_or("cpu".into()),
            method: case.options.method,
            runtime: prepared.on_transformers().map(|model| model.runtime),
        };
        let record = self.baseline.and_then(|baseline| baseline.record(&key, case.options.metric));
        let limit = Limit::of(&case.options, record).filter(|_| !self.is_update);
        let mut result = CheckResult {
            driver_version: gpu_name.as_ref().map(|_| machine.driver_version.clone()),
            gpu_name,
            tolerance_mib: limit.as_ref().and_then(|limit| limit.record.map(|_| limit.tolerance)),
            limit_mib: limit.as_ref().map(|limit| limit.mib),
            ..CheckResult::new(case, record)
        };
        let missing = self
            .baseline
            .filter(|_| !self.is_update)
            .and_then(|baseline| baseline.missing_entry(&key, case.options.metric));
        if limit.is_none() && !self.is_update {
            let failure = Status::Error.because(match missing {
                Some(missing) => format!("it has no limit: {missing}, or give it a budget."),
                None => "it has no limit. Give it a budget, or record a baseline with --baseline \
                         FILE --update."
                    .into(),
            });
            self.rows.push(summary::of_untried_case(case, &failure));
            return Ok(CheckResult {
                verdict: Verdict::NoLimit,
                message: failure.reason(),
                ..result
            });
        }

        let Tried { mut finding, warnings, mut rows, cost, owners } =
            try_case(Executor::new(prepared, self.folder)?, limit.as_ref())?;
        let gpu_names = || rows.iter().filter_map(|row| row.gpu_name.as_ref());
        if let Some(other) = gpu_names().find(|name| **name != key.gpu && self.baseline.is_some()) {
            finding = finding.and(Err(Status::SeveralGpus.because(format!(
                "it used the {other}, and a baseline is kept for the first GPU's model, {}. \
                 Choose one with --gpu",
                key.gpu
            ))));
        }
        result.gpu_name = gpu_names().next().cloned().or(result.gpu_name);
        (result.trials, result.wall_s) = (cost.trials, rounded(cost.time.as_secs_f64(), 3));
        result.warnings = warnings;
        result.warnings.extend(missing.map(CheckWarning::NotInBaseline));
        result.warnings.extend(console::has_unread_input().then_some(CheckWarning::UnreadInput));
        match (finding, &limit) {
            (Err(failure), _) => result.message = failure.reason(),
            (Ok(finding), Some(limit)) => result.decide(&finding, limit),
            (Ok(Finding::Searched { record: new, .. }), None) => {
                result.decide_update(&new, record, &case.options);
                self.records.push((key, *new));
            }
            (Ok(_), None) => bail!("an update ended without a search"),
        }
        if let Some(record) = record.filter(|_| result.verdict == Verdict::Over) {
            result.grown = owners.grown_since(&record.owners(), case.options.metric);
            result.shrunk = record.owners().grown_since(&owners, case.options.metric);
        }
        // A search's own warnings are in its rows already, each with its GPU.
        let was_searched = rows.iter().any(|row| row.minimum_mib.is_some());
        let is_new =
            |it: &&CheckWarning| !(was_searched && matches!(it, CheckWarning::Measured(_)));
        for WarningCodes(codes) in rows.iter_mut().map(|row| &mut row.warnings) {
            let own = result.warnings.iter().filter(is_new).map(CheckWarning::code);
            *codes = codes.drain(..).chain(own).unique().collect();
        }
        self.rows.extend(rows);
        Ok(result)
    }
}
