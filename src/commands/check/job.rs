//! One whole `minvram check`: its inputs, cases, baseline update, outputs and exit code.

use super::case::{CheckCase, Checked};
use super::like::CheckOnCard;
use super::outputs::{OutputChoices, Outputs};
use super::{Baseline, CheckResult};
use crate::advice::{LikeCard, LikeChoice};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::judge::Verdict;
use crate::scenario::{Case, EstimateChoice, Request, RunPlan};
use crate::session::{Session, SessionOutcome};
use crate::system::interrupt;
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use std::path::PathBuf;
use tempfile::TempDir;

/// Checks the cases of `request`, or under `update` searches them and writes the baseline.
pub fn check(
    request: Request,
    like: LikeChoice,
    estimate: EstimateChoice,
    update: bool,
    outputs: OutputChoices,
) -> Result<()> {
    let has_tolerance = request.choices.limit.tolerance.is_some();
    let mut inputs = request.scenarios.clone();
    inputs.extend(request.baseline.clone());
    inputs.extend(request.workload.command.iter().map(PathBuf::from).filter(|it| it.is_file()));
    inputs.extend(like.catalogue_file());
    let (plan, baseline_path, like) = match read_plan(request, like, estimate) {
        Ok(read) => read,
        Err(mistake) => {
            // An earlier run's verdicts must not stand for this one's.
            let _ = Outputs::open(outputs.that_exist(), false, &inputs);
            bail!(mistake)
        }
    };
    inputs.extend(baseline_path.iter().cloned().chain(plan.cases.iter().flat_map(Case::files)));
    let inputs = inputs.into_iter().unique().collect_vec();
    let outputs = Outputs::open(outputs, plan.wants_json(), &inputs)?;
    if baseline_path.is_none() {
        require_budgets(&plan, like.is_some(), update, has_tolerance)?;
    }
    let baseline = baseline_path.as_ref().map(|path| Baseline::open(path, update)).transpose()?;

    // A check that passes leaves nothing behind: it runs in other people's working trees.
    let scratch = plan.run.out.is_none().then(|| TempDir::with_prefix("minvram-check-"));
    let scratch = scratch.transpose().context("cannot make a temporary folder; give --out one")?;
    let out = scratch.as_ref().map(|scratch| scratch.path().to_owned()).or(plan.run.out.clone());
    // Even with no GPU the cases go on, so that every output has their verdicts.
    let mut session = Session::open(&plan, out, &[], |_| Ok(()))?;
    let usual = CheckCase { baseline: baseline.as_ref(), is_update: update };
    let SessionOutcome { cases, ended, .. } =
        session.run_cases(&CheckOnCard { usual, like: like.as_ref() });
    let (mut results, mut records) = (Vec::new(), Vec::new());
    for Checked { result, new_entry } in cases.into_iter().flat_map(|case| case.answer) {
        results.push(result);
        records.extend(new_entry);
    }
    if let Err(error) = &ended {
        for case in &plan.cases[results.len()..] {
            let message = format!("the run ended early: {error:#}").into();
            results.push(CheckResult { message, ..CheckResult::new(case, None) });
        }
    }
    let verdict = conclusion(&results);
    let updated = match &baseline {
        Some(baseline) if update && ended.is_ok() && verdict.is_ok() => {
            baseline.update(&records).map(|()| true)
        }
        _ => Ok(false),
    };
    let written = outputs.write(&results);
    if let Some(path) = baseline.as_ref().filter(|_| update).map(Baseline::path) {
        let state =
            if matches!(updated, Ok(true)) { "now has these figures" } else { "was not changed" };
        console::note(format_args!("the baseline {} {state}", path.display()));
    }
    if session.folder.trial_count > 0 && (scratch.is_none() || verdict.is_err() || updated.is_err())
    {
        console::note(format_args!(
            "the trials and their logs are in {}",
            session.path().display()
        ));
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

/// Reads the cases of `request`, the path of their baseline, and the card of `--like`.
fn read_plan(
    mut request: Request,
    like: LikeChoice,
    estimate: EstimateChoice,
) -> Result<(RunPlan, Option<PathBuf>, Option<LikeCard>), Failure> {
    if request.run.resume.replace(false).is_some() {
        return Err(Failure::BadInput(
            "check never resumes: the code may have changed since an earlier trial".into(),
        ));
    }
    let like = like.open()?;
    request.estimating = estimate.on(like.as_ref().map(|it| &it.card))?;
    let plan = RunPlan::new(request)?;
    let baseline = plan.baseline.clone()?;
    like.iter().try_for_each(|like| like.require_a_gpu(&plan.cases))?;
    Ok((plan, baseline, like))
}

/// Rejects a run with no baseline, unless it has a budget to check.
fn require_budgets(
    plan: &RunPlan,
    has_a_card: bool,
    is_update: bool,
    has_tolerance: bool,
) -> Result<(), Failure> {
    let mistake = if is_update {
        "--update needs --baseline FILE, the file to write"
    } else if has_tolerance {
        "--tolerance is counted from a baseline: add --baseline FILE"
    } else if has_a_card
        || plan.run.shard.is_some()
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
