//! Starts a run: prepares its cases and opens its results folder.

use super::identity::identity;
use super::prepared::{Preparation, prepare};
use crate::io::exit::Failure;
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
