//! `minvram check`: hold each case to its budget and its baseline.

use crate::cap::Method;
use crate::cli::CheckArguments;
use crate::exit::{Failure, Status};
use crate::gate::{Baseline, Finding, Key, Limit, Outputs, Record, Ruling, Verdict};
use crate::measure::{self, Prepared, Subject};
use crate::results::{Folder, Summary};
use crate::scenario::{Case, Plan, Request};
use crate::{console, interrupt};
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tempfile::TempDir;

struct Check<'a> {
    baseline: Option<&'a Baseline>,
    is_update: bool,
    folder: Folder,
    rows: Vec<Summary>,
    /// What an update will write.
    records: Vec<(Key, Record)>,
}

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
    let claim = || Folder::claim(out.clone(), &plan.title, false);
    drop(claim()?);
    let subjects = measure::prepare(&plan.cases)?;
    let mut folder = claim()?;
    folder.begin(&measure::identity(&plan.cases, &subjects))?;
    interrupt::catch()?;

    let mut check = Check {
        baseline: baseline.as_ref(),
        is_update: update,
        folder,
        rows: Vec::new(),
        records: Vec::new(),
    };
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

impl Check<'_> {
    /// Every case gets a ruling, also after an error that ends the run.
    fn all(&mut self, cases: &[Case], subjects: &[Prepared]) -> (Vec<Ruling>, Result<()>) {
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
