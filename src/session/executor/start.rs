//! Starts a run: prepares its cases and opens its results folder.

use super::identity::identity;
use super::prepared::{Preparation, PreparedCase, prepare};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::models::Runtime;
use crate::results::Folder;
use crate::scenario::RunPlan;
use crate::system::interrupt;
use anyhow::Result;
use itertools::Itertools;
use std::path::PathBuf;

/// Prepares the cases and starts their folder in `out`. `vet` may reject them before any write.
/// `pages` are the files that the command writes there beside its answers.
pub fn open_run<'a>(
    plan: &'a RunPlan,
    out: Option<PathBuf>,
    pages: &[&str],
    vet: impl FnOnce(&[Preparation]) -> Result<(), Failure>,
) -> Result<(Folder, Vec<Preparation<'a>>)> {
    let claim = || Folder::claim(out.clone(), &plan.title, plan.run.resume, pages);
    // A bad folder is named before any download, and none is left behind if that is interrupted.
    drop(claim()?);
    let preparations = prepare(&plan.cases)?;
    vet(&preparations)?;
    match runtime_heading(preparations.iter().flatten()) {
        Some(heading) if plan.run.json == Some(true) => console::note(heading),
        Some(heading) => console::say(heading + "\n")?,
        None => {}
    }
    let mut folder = claim()?;
    // Summing a run up reads its files, which one that cannot be resumed need not pay for.
    let cases = if plan.run.resume == Some(false) { &[] } else { &plan.cases[..] };
    folder.begin(&identity(cases, &preparations))?;
    interrupt::catch()?;
    Ok((folder, preparations))
}

/// The lines that open an answer where any model runs on transformers, and say why it does.
pub fn runtime_heading<'a>(cases: impl Iterator<Item = &'a PreparedCase<'a>>) -> Option<String> {
    let lines = cases.flat_map(runtime_lines).unique();
    Some(lines.map(|line| console::printable(&line)).join("\n")).filter(|lines| !lines.is_empty())
}

/// One case's part of that heading. candle has a line only where `--python` goes unused.
fn runtime_lines(prepared: &PreparedCase) -> Vec<String> {
    let options = &prepared.case.options;
    let Some(name) = prepared.case.model() else {
        return Vec::new();
    };
    let Some(model) = prepared.on_transformers() else {
        let unused =
            "Runtime: candle, which needs no --python. For that, add --runtime transformers.";
        return Vec::from_iter(options.python.as_ref().map(|_| unused.into()));
    };
    let why = match options.runtime {
        Some(_) => String::new(),
        None if !Runtime::has_candle_for(options.device) => {
            ", since this build has candle only for the CPU".into()
        }
        None => format!(", since candle cannot run {name}"),
    };
    let caveats = model.caveats.iter().map(|caveat| format!("Note: {name} {caveat}."));
    [format!("Runtime: {}{why}.", model.runtime_label)].into_iter().chain(caveats).collect()
}

/// Fails if one error stops every case alike, such as having no GPU, so that it is said only once.
/// A shard goes on regardless, since its rows are expected.
pub fn reject_common_failure(plan: &RunPlan, preparations: &[Preparation]) -> Result<(), Failure> {
    match preparations.first() {
        Some(Err(failure @ Failure::Unmeasured(Status::Error, _)))
            if plan.run.shard.is_none()
                && preparations
                    .iter()
                    .all(|other| other.as_ref().is_err_and(|other| other == failure)) =>
        {
            Err(failure.clone())
        }
        _ => Ok(()),
    }
}

/// Says how to go on, if the run in `folder` was interrupted.
pub fn offer_to_resume(plan: &RunPlan, folder: &Folder) {
    if interrupt::check().is_err() && folder.trial_count > 0 && plan.run.resume != Some(false) {
        console::note(format_args!(
            "what has finished is in {0}; to go on, add --resume --out {0}",
            folder.path.display()
        ));
    }
}
