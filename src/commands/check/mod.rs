//! `minvram check`: hold each case to its budget and its baseline.

mod cases;

use crate::cli::CheckArguments;
use crate::gate::{Baseline, Outputs, Ruling, Verdict};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::measure;
use crate::scenario::{Case, Plan, Request};
use crate::system::interrupt;
use anyhow::{Context, Result, bail};
use cases::Check;
use itertools::Itertools;
use tempfile::TempDir;

pub fn check(arguments: CheckArguments) -> Result<()> {
    let CheckArguments { cases, limits, baseline, update, mut run, choices, outputs } = arguments;
    if run.resume.is_some() {
        bail!(Failure::BadInput(
            "check never resumes: an earlier trial cannot speak for today's code".into()
        ));
    }
    run.resume = Some(false);
    let scenarios = cases.scenarios.clone();
    let plan = Plan::new(Request { limits, baseline, run, choices, ..cases.into() })?;
    let baseline_path = plan.baseline.clone()?;
    let inputs =
        scenarios.into_iter().chain(baseline_path.clone()).chain(plan.cases.iter().flat_map(Case::files));
    let outputs = Outputs::open(outputs, plan.run.json == Some(true), &inputs.unique().collect_vec())?;
    if baseline_path.is_none() {
        require_budgets(&plan, update, limits.tolerance.is_some())?;
    }
    let baseline = baseline_path.as_ref().map(|path| Baseline::open(path, update)).transpose()?;

    // A check that passes leaves nothing behind: it runs in other people's working trees.
    let scratch = plan.run.out.is_none().then(|| TempDir::with_prefix("minvram-check-"));
    let scratch = scratch.transpose().context("cannot make a temporary folder; give --out one")?;
    let out = scratch.as_ref().map(|scratch| scratch.path().to_owned()).or(plan.run.out.clone());
    let (folder, subjects) = measure::open_run(&plan, out, |_| Ok(()))?;
    let mut check = Check::new(baseline.as_ref(), update, folder);
    let (rulings, ended) = check.all(&plan.cases, &subjects);
    let verdict = conclusion(&rulings);
    let updated = match &baseline {
        Some(baseline) if update && ended.is_ok() && verdict.is_ok() => {
            baseline.update(&check.records).map(|()| true)
        }
        _ => Ok(false),
    };
    let written = outputs.write(&rulings);
    if let Some(Baseline { path, .. }) = baseline.as_ref().filter(|_| update) {
        let state = if matches!(updated, Ok(true)) { "is up to date" } else { "was not changed" };
        console::note(format_args!("the baseline {} {state}", path.display()));
    }
    if check.folder.trial_count > 0 && (scratch.is_none() || verdict.is_err() || updated.is_err()) {
        console::note(format_args!("the trials and their logs are in {}", check.folder.path.display()));
        let _kept = scratch.map(TempDir::keep);
    }
    interrupt::check()?;
    let mishap = ended.and(updated).and(written);
    match (verdict, mishap) {
        (Err(over @ Failure::OverCap(_)), Err(mishap)) => {
            console::note(format_args!("minvram: {mishap:#}"));
            bail!(over)
        }
        (verdict, mishap) => mishap.and(verdict.map_err(Into::into)),
    }
}

/// For a run with no baseline.
fn require_budgets(plan: &Plan, is_update: bool, has_tolerance: bool) -> Result<(), Failure> {
    let mistake = if is_update {
        "--update needs --baseline FILE, the file to write"
    } else if has_tolerance {
        "--tolerance is counted from a baseline: add --baseline FILE"
    } else if plan.run.shard.is_some() || plan.cases.iter().any(|case| case.limits.budget.is_some()) {
        return Ok(());
    } else {
        "there is no limit to check against. Give --budget SIZE, or record a baseline with --baseline FILE \
         --update and then check with --baseline FILE"
    };
    Err(Failure::BadInput(mistake.into()))
}

/// A case that is over outranks one that could not be measured.
fn conclusion(rulings: &[Ruling]) -> Result<(), Failure> {
    let Some(worst) = rulings.iter().min_by_key(|ruling| ruling.verdict).filter(|it| !it.verdict.is_a_pass())
    else {
        return Ok(());
    };
    let others = match rulings.iter().filter(|ruling| ruling.verdict == worst.verdict).count() - 1 {
        0 => String::new(),
        more => format!(" (and {more} more)"),
    };
    let reason = format!("{}{others}: {}", worst.case, worst.headline());
    Err(if worst.verdict == Verdict::Over { Failure::OverCap(reason) } else { Status::Error.because(reason) })
}
