//! One whole `minvram check`: its inputs, cases, baseline update, outputs and exit code.

use super::cases::{Check, Checked};
use super::outputs::{OutputChoices, Outputs};
use super::{Baseline, CheckResult, Verdict};
use crate::executor;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::scenario::{Case, Request, RunPlan};
use crate::system::interrupt;
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tempfile::TempDir;

/// Checks the cases of `request`, or under `update` searches them and writes the baseline.
pub fn check(mut request: Request, update: bool, outputs: OutputChoices) -> Result<()> {
    if request.run.resume.is_some() {
        bail!(Failure::BadInput(
            "check never resumes: the code may have changed since an earlier trial".into()
        ));
    }
    request.run.resume = Some(false);
    let (scenarios, has_tolerance) =
        (request.scenarios.clone(), request.choices.limit.tolerance.is_some());
    let plan = RunPlan::new(request)?;
    let baseline_path = plan.baseline.clone()?;
    let inputs = scenarios
        .into_iter()
        .chain(baseline_path.clone())
        .chain(plan.cases.iter().flat_map(Case::files));
    let outputs =
        Outputs::open(outputs, plan.run.json == Some(true), &inputs.unique().collect_vec())?;
    if baseline_path.is_none() {
        require_budgets(&plan, update, has_tolerance)?;
    }
    let baseline = baseline_path.as_ref().map(|path| Baseline::open(path, update)).transpose()?;

    // A check that passes leaves nothing behind: it runs in other people's working trees.
    let scratch = plan.run.out.is_none().then(|| TempDir::with_prefix("minvram-check-"));
    let scratch = scratch.transpose().context("cannot make a temporary folder; give --out one")?;
    let out = scratch.as_ref().map(|scratch| scratch.path().to_owned()).or(plan.run.out.clone());
    let (mut folder, preparations) = executor::open_run(&plan, out, |_| Ok(()))?;
    let Checked { results, records, ended } =
        Check::new(baseline.as_ref(), update, &mut folder).all(&plan.cases, &preparations);
    let verdict = conclusion(&results);
    let updated = match &baseline {
        Some(baseline) if update && ended.is_ok() && verdict.is_ok() => {
            baseline.update(&records).map(|()| true)
        }
        _ => Ok(false),
    };
    let written = outputs.write(&results);
    if let Some(Baseline { path, .. }) = baseline.as_ref().filter(|_| update) {
        let state = if matches!(updated, Ok(true)) { "is up to date" } else { "was not changed" };
        console::note(format_args!("the baseline {} {state}", path.display()));
    }
    if folder.trial_count > 0 && (scratch.is_none() || verdict.is_err() || updated.is_err()) {
        console::note(format_args!("the trials and their logs are in {}", folder.path.display()));
        let _kept = scratch.map(TempDir::keep);
    }
    interrupt::check()?;
    let other_error = ended.and(updated).and(written);
    match (verdict, other_error) {
        (Err(over @ Failure::OverCap(_)), Err(other_error)) => {
            console::note(format_args!("minvram: {other_error:#}"));
            bail!(over)
        }
        (verdict, other_error) => other_error.and(verdict.map_err(Into::into)),
    }
}

/// Rejects a run with no baseline, unless it has a budget to check.
fn require_budgets(plan: &RunPlan, is_update: bool, has_tolerance: bool) -> Result<(), Failure> {
    let mistake = if is_update {
        "--update needs --baseline FILE, the file to write"
    } else if has_tolerance {
        "--tolerance is counted from a baseline: add --baseline FILE"
    } else if plan.run.shard.is_some()
        || plan.cases.iter().any(|case| case.options.budget.is_some())
    {
        return Ok(());
    } else {
        "there is no limit to check against. Give --budget SIZE, or record a baseline with \
         --baseline FILE --update and then check with --baseline FILE"
    };
    Err(Failure::BadInput(mistake.into()))
}

/// Fails if any case did not pass, with the error that gives the exit code. A case that is over its
/// limit outranks one that was not measured.
fn conclusion(results: &[CheckResult]) -> Result<(), Failure> {
    let Some(worst) =
        results.iter().min_by_key(|result| result.verdict).filter(|it| !it.verdict.is_a_pass())
    else {
        return Ok(());
    };
    let others = match results.iter().filter(|result| result.verdict == worst.verdict).count() - 1 {
        0 => String::new(),
        more => format!(" (and {more} more)"),
    };
    let reason = format!("{}{others}: {}", worst.case, worst.message.headline());
    Err(if worst.verdict == Verdict::Over {
        Failure::OverCap(reason)
    } else {
        Status::Error.because(reason)
    })
}
