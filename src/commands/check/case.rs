//! Checks one case: works out its limit, runs its trials, and gives its verdict.

use super::trials::{estimate_case, try_case};
use super::{Baseline, CaseLimit, CaseTrials, CheckResult, Finding, Key, Record};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::judge::Verdict;
use crate::results::{Folder, Summary, rounded};
use crate::scenario::Case;
use crate::session::executor::Executor;
use crate::session::measure::summary;
use crate::session::{CaseOutcome, CaseWork, PreparedCase};
use crate::warnings::Warning;
use anyhow::{Result, bail};
use itertools::Itertools;

/// The work of `check` on one case. Every case gets a verdict, even one that could not run, so its
/// outcome never carries a failure.
pub struct CheckCase<'a> {
    pub baseline: Option<&'a Baseline>,
    pub is_update: bool,
}

/// What `check` keeps of one case.
pub struct Checked {
    pub result: CheckResult,
    /// The entry that an update will write to the baseline.
    pub new_entry: Option<(Key, Record)>,
}

impl CaseWork for CheckCase<'_> {
    type Row = Summary;
    type Answer = Checked;
    const WARNS_OF_INPUT: bool = true;

    fn run(
        &self,
        prepared: &PreparedCase,
        folder: &mut Folder,
    ) -> Result<CaseOutcome<Summary, Checked>> {
        let PreparedCase { case, machine, .. } = prepared;
        // Assume that the case uses CUDA's first device, until the trials show another.
        let gpu_name = prepared.card().map(|(name, _)| name.to_owned());
        let key = Key {
            case: case.name.to_string(),
            former_case: case.former_name.clone(),
            gpu: gpu_name.clone().unwrap_or("cpu".into()),
            method: case.options.method,
            runtime: prepared.in_python().map(|model| model.runtime),
            for_s: case
                .options
                .r#for
                .filter(|_| case.estimating.is_none())
                .map(|it| it.as_secs_f64()),
        };
        let record = self.baseline.and_then(|baseline| baseline.record(&key, case.options.metric));
        let limit = CaseLimit::of(&case.options, record).filter(|_| !self.is_update);
        let mut result = CheckResult {
            driver_version: machine.cards.first().map(|_| machine.driver_version.clone()),
            gpu_name,
            tolerance_mib: limit.as_ref().and_then(|limit| Some(limit.allowance?.tolerance)),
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
            return Ok(without_trials(
                case,
                &failure,
                CheckResult { verdict: Verdict::NoLimit, ..result },
            ));
        }

        let CaseTrials { mut finding, warnings, mut rows, cost, owners } = match case.estimating {
            Some(_) => estimate_case(prepared, folder)?,
            None => try_case(Executor::new(prepared, folder)?, limit.as_ref())?,
        };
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
        result.warnings.extend(missing.map(|why| Warning::NotInBaseline { why: why.to_string() }));
        result.warnings.extend(console::has_unread_input().then_some(Warning::UnreadInput));
        let mut new_entry = None;
        match (finding, &limit) {
            (Err(failure), _) => result.message = failure.reason(),
            (Ok(finding), Some(limit)) => result.decide(&finding, limit),
            (
                Ok(Finding::Searched { record: new, .. } | Finding::Estimated { record: new, .. }),
                None,
            ) => {
                result.decide_update(&new, record, &case.options);
                new_entry = Some((key, *new));
            }
            (Ok(_), None) => bail!("an update ended without a search"),
        }
        // The owners are those of one run, which says little where runs differ.
        if let Some(record) =
            record.filter(|_| result.verdict == Verdict::Over && !result.is_sampled)
        {
            result.grown = owners.grown_since(&record.owners(), case.options.metric);
            result.shrunk = record.owners().grown_since(&owners, case.options.metric);
        }
        add_to_rows(&result.warnings, &mut rows);
        Ok(CaseOutcome::answered(rows, Checked { result, new_entry }))
    }

    fn untried(&self, case: &Case, failure: &Failure) -> CaseOutcome<Summary, Checked> {
        without_trials(case, failure, CheckResult::new(case, None))
    }
}

/// The outcome of a case that `failure` kept from any trial.
fn without_trials(
    case: &Case,
    failure: &Failure,
    result: CheckResult,
) -> CaseOutcome<Summary, Checked> {
    let result = CheckResult { message: failure.reason(), ..result };
    let row = summary::of_untried_case(case, failure);
    CaseOutcome::answered(vec![row], Checked { result, new_entry: None })
}

/// Adds the codes of `warnings` to every row. A code that some row already has came from the search
/// of one GPU, and stays only in that GPU's row.
fn add_to_rows(warnings: &[Warning], rows: &mut [Summary]) {
    let stored = rows.iter().flat_map(Summary::warning_codes).cloned().collect_vec();
    let new = warnings.iter().filter(|warning| !stored.contains(&warning.code().into()));
    for row in rows {
        row.warnings = row.warnings.clone().with(new.clone());
    }
}
