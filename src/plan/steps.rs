//! The steps from results folders to a printed plan, which `plan` and `report` share.

use super::{CapacityPlan, Demand, PlanChoices, PlanVerdict};
use crate::cap::Device;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::words::some_of;
use crate::results::{self, StoredRun, TogetherVerdict};
use crate::scenario::CaseName;
use anyhow::{Result, bail};
use itertools::Itertools;
use std::path::PathBuf;

/// Reads `folders`, and keeps the cases that were chosen.
pub fn read(folders: &[PathBuf], choices: &PlanChoices) -> Result<Vec<StoredRun>, Failure> {
    let mut runs = results::read_runs(folders)?;
    keep_cases(&mut runs, &choices.case)?;
    Ok(runs)
}

/// Keeps only the rows that `--case` names, if it names any. Fails on a name that matches none.
fn keep_cases(runs: &mut [StoredRun], names: &[String]) -> Result<(), Failure> {
    let is_there =
        |name: &String| runs.iter().flat_map(StoredRun::cases).any(|case| case.is_called(name));
    if let Some(name) = names.iter().find(|name| !is_there(name)) {
        return Err(Failure::BadInput(format!(
            "--case: the results have no case or workload {name:?}"
        )));
    }
    if names.is_empty() {
        return Ok(());
    }
    for run in runs {
        let is_named = |case: &CaseName| names.iter().any(|name| case.is_called(name));
        run.rows.retain(|row| is_named(&row.case));
        run.fits.retain(|row| is_named(&row.case));
        // A failure of several programs together says nothing about only some of them.
        let is_whole = run.together.iter().all(|row| is_named(&row.case));
        run.together.retain(|row| {
            is_whole || (row.verdict == TogetherVerdict::Fits && is_named(&row.case))
        });
    }
    Ok(())
}

/// The files that a plan reads, which no output may overwrite.
pub fn inputs(runs: &[StoredRun], choices: &PlanChoices) -> Vec<PathBuf> {
    runs.iter().flat_map(StoredRun::files).chain(choices.catalogue.catalogue.clone()).collect()
}

/// Makes the plan, and warns that CPU results are left out. Fails if no case has a GPU answer.
pub fn for_gpus(runs: &[StoredRun], choices: &PlanChoices) -> Result<CapacityPlan> {
    let rows = runs.iter().flat_map(|run| &run.rows).map(|row| (row.device, &*row.case));
    let fits = runs.iter().flat_map(|run| &run.fits).map(|row| (row.device, &*row.case));
    let on_cpu = rows.chain(fits).filter(|&(device, _)| device == Device::Cpu);
    let on_cpu = on_cpu.map(|(_, case)| case).unique().collect_vec();
    let cpu_note = console::printable(&format!(
        "CPU results are host memory, and say nothing of a GPU: {}",
        some_of(&on_cpu)
    ));
    let cpu_note = (!on_cpu.is_empty()).then_some(cpu_note);
    let plan = CapacityPlan::new(runs, choices)?;
    if let Some(reason) = why_there_is_no_plan(&plan, runs, choices, cpu_note.as_deref()) {
        bail!(Failure::BadInput(reason));
    }
    if let Some(note) = cpu_note {
        console::note(format_args!("minvram: warning: left out: {note}"));
    }
    Ok(plan)
}

/// Why `plan` has nothing to say, if that is so. `cpu_note` names the CPU results, if there are
/// any.
fn why_there_is_no_plan(
    plan: &CapacityPlan,
    runs: &[StoredRun],
    choices: &PlanChoices,
    cpu_note: Option<&str>,
) -> Option<String> {
    let has_fits = !plan.fitted.is_empty();
    if let Some(first) = plan.demands.first() {
        if has_fits || plan.demands.iter().any(Demand::is_measured) {
            return None;
        }
        let case = console::printable(&first.case);
        return Some(format!(
            "no case has an answer to plan with ({case}: {})",
            first.why_unmeasured
        ));
    }
    if has_fits && choices.emit.is_some() {
        return Some(
            "--emit needs a cap to ask for, which fit does not give: measure the value with find"
                .into(),
        );
    }
    if has_fits && cpu_note.is_none() {
        return None;
    }
    if runs.iter().any(|run| !run.together.is_empty()) {
        return Some(
            "only a run together that passed on one GPU shows what each program needs. Run them \
                 under a larger cap, or add the results of find"
                .into(),
        );
    }
    match cpu_note {
        None => Some("these results have no cases with an answer to plan with".into()),
        Some(_) if has_fits => None,
        Some(note) => Some(format!("{note}. Measure on a GPU to plan for one")),
    }
}

/// Prints `warnings` to standard error, since a program may be reading the output.
pub fn warn_of(warnings: &[String]) {
    warnings.iter().for_each(|warning| console::note(console::printable(warning)));
}

/// Prints the plan, or the lines of `--emit`. Fails if those lines leave out a case.
pub fn print(plan: &CapacityPlan, choices: &PlanChoices) -> Result<()> {
    let Some(lines) = plan.emit(choices) else {
        return console::say(plan.text());
    };
    console::say(lines.text)?;
    warn_of(&plan.gaps);
    match lines.verdict {
        PlanVerdict::DoesNotFit => {
            bail!(Failure::OverCap("a case fits none of these cards, and has no lines".into()))
        }
        PlanVerdict::NotMeasured => {
            bail!(Status::Error.because("a case has no answer in these results, and so no lines"))
        }
        _ => Ok(()),
    }
}
