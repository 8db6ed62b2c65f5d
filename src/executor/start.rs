//! Starts a run: prepares its cases and opens its results folder.

use super::identity::identity;
use super::prepared::{Preparation, prepare};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::results::Folder;
use crate::scenario::RunPlan;
use crate::system::interrupt;
use anyhow::Result;
use std::path::PathBuf;

/// Prepares the cases and starts their folder in `out`. `vet` may reject them before any write.
pub fn open_run(
    plan: &RunPlan,
    out: Option<PathBuf>,
    vet: impl FnOnce(&[Preparation]) -> Result<(), Failure>,
) -> Result<(Folder, Vec<Preparation<'_>>)> {
    let claim = || Folder::claim(out.clone(), &plan.title, plan.run.resume);
    // A bad folder is named before any download, and none is left behind if that is interrupted.
    drop(claim()?);
    let preparations = prepare(&plan.cases)?;
    vet(&preparations)?;
    let mut folder = claim()?;
    // Summing a run up reads its files, which one that cannot be resumed need not pay for.
    let cases = if plan.run.resume == Some(false) { &[] } else { &plan.cases[..] };
    folder.begin(&identity(cases, &preparations))?;
    interrupt::catch()?;
    Ok((folder, preparations))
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
