//! The steps from results folders to a printed plan, which `plan` and `report` share.

use super::{CapacityPlan, PlanChoices, Verdict, keep_cases};
use crate::cap::Device;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::words::some_of;
use crate::results::{self, Run};
use anyhow::{Result, bail};
use itertools::Itertools;
use std::path::PathBuf;

/// Reads `folders`, and keeps the cases that were chosen.
pub fn read(folders: &[PathBuf], choices: &PlanChoices) -> Result<Vec<Run>, Failure> {
    let mut runs = results::read_runs(folders)?;
    keep_cases(&mut runs, &choices.case)?;
    Ok(runs)
}

/// The files that a plan reads, which no output may overwrite.
pub fn inputs(runs: &[Run], choices: &PlanChoices) -> Vec<PathBuf> {
    runs.iter().flat_map(Run::files).chain(choices.catalogue.catalogue.clone()).collect()
}

/// Makes the plan, and warns that CPU results are left out. Fails if no case has a GPU answer.
pub fn for_gpus(runs: &[Run], choices: &PlanChoices) -> Result<CapacityPlan> {
    let rows = runs.iter().flat_map(|run| &run.rows).map(|row| (row.device, &*row.case));
    let fits = runs.iter().flat_map(|run| &run.fits).map(|row| (row.device, &*row.case));
    let on_cpu = rows.chain(fits).filter(|&(device, _)| device == Device::Cpu);
    let on_cpu = on_cpu.map(|(_, case)| case).unique().collect_vec();
    let refusal =
        format!("CPU results are host memory, and say nothing of a GPU: {}", some_of(&on_cpu));
    let plan = CapacityPlan::new(runs, choices)?;
    let has_fits = !plan.fitted.is_empty();
    match plan.demands.first() {
        None if has_fits && choices.emit.is_some() => bail!(Failure::BadInput(
            "--emit needs a cap to ask for, which fit does not give: measure the value with find"
                .into()
        )),
        _ if has_fits && on_cpu.is_empty() => {}
        None if runs.iter().any(|run| !run.together.is_empty()) => bail!(Failure::BadInput(
            "only a run together that passed on one GPU shows what each program needs. Run them \
             under a larger cap, or add the results of find"
                .into()
        )),
        None if on_cpu.is_empty() => {
            bail!(Failure::BadInput(
                "these results have no cases with an answer to plan with".into()
            ))
        }
        None if !has_fits => bail!(Failure::BadInput(format!(
            "{}. Measure on a GPU to plan for one",
            console::printable(&refusal)
        ))),
        Some(first)
            if !has_fits && plan.demands.iter().all(|demand| demand.measurements.is_empty()) =>
        {
            let case = console::printable(&first.case);
            bail!(Failure::BadInput(format!(
                "no case has an answer to plan with ({case}: {})",
                first.why_unmeasured
            )))
        }
        Some(_) if on_cpu.is_empty() => {}
        _ => console::note(format_args!(
            "minvram: warning: left out: {}",
            console::printable(&refusal)
        )),
    }
    Ok(plan)
}

/// Prints `warnings` apart from the output, which is for a program to read.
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
        Verdict::DoesNotFit => {
            bail!(Failure::OverCap("a case fits none of these cards, and has no lines".into()))
        }
        Verdict::NotMeasured => {
            bail!(Status::Error.because("a case has no answer in these results, and so no lines"))
        }
        _ => Ok(()),
    }
}
