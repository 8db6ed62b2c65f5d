//! Opens a session: prepares its cases, claims its results folder, and says what they run on.

use super::estimate;
use super::identity::identity;
use super::prepared::{Preparation, PreparedCase, prepare};
use crate::cards::{CatalogueChoice, Target};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::models::Runtime;
use crate::results::Folder;
use crate::scenario::RunPlan;
use crate::system::interrupt;
use anyhow::Result;
use itertools::Itertools;
use std::path::PathBuf;

/// A run whose cases are prepared, and whose folder is ready for their trials.
pub struct Session<'a> {
    pub plan: &'a RunPlan,
    pub folder: Folder,
    /// The preparation of each of the plan's cases, in the same order.
    pub(super) preparations: Vec<Preparation<'a>>,
}

impl<'a> Session<'a> {
    /// Prepares the cases and starts their folder in `out`. `vet` may reject them before any write.
    /// `pages` are the files that the command writes there beside its answers.
    pub fn open(
        plan: &'a RunPlan,
        out: Option<PathBuf>,
        pages: &[&str],
        vet: impl FnOnce(&[Preparation]) -> Result<(), Failure>,
    ) -> Result<Self> {
        let claim = || Folder::claim(out.clone(), &plan.title, plan.run.resume, pages);
        // Claiming now reports a bad folder before any download. The claim is given up at once, so
        // that an interrupted download leaves no folder behind.
        drop(claim()?);
        let preparations = prepare(&plan.cases)?;
        vet(&preparations)?;
        match runtime_heading(preparations.iter().flatten()) {
            Some(heading) if plan.wants_json() => console::note(heading),
            Some(heading) => console::say(heading + "\n")?,
            None => {}
        }
        if plan.cases.iter().any(|case| case.estimating.is_some() && case.model().is_none()) {
            estimate::announce();
        }
        let mut folder = claim()?;
        // Working out the identity reads the cases' files, which only a run that can be resumed
        // needs.
        let cases = if plan.can_be_resumed() { &plan.cases[..] } else { &[] };
        folder.begin(&identity(cases, &preparations))?;
        interrupt::catch()?;
        Ok(Self { plan, folder, preparations })
    }
}

/// The lines that open an answer where any model runs in the user's Python, and say why it does.
pub fn runtime_heading<'a>(cases: impl Iterator<Item = &'a PreparedCase<'a>>) -> Option<String> {
    let lines = cases.flat_map(runtime_lines).unique();
    Some(lines.map(|line| console::printable(&line)).join("\n")).filter(|lines| !lines.is_empty())
}

/// One case's lines of [`runtime_heading`]. candle gets a line only if `--python` was given in
/// vain.
fn runtime_lines(prepared: &PreparedCase) -> Vec<String> {
    let options = &prepared.case.options;
    let Some(name) = prepared.case.model() else {
        return Vec::new();
    };
    let Some(model) = prepared.in_python() else {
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

/// The sentence to append for a card whose contexts are `mib` larger. It is empty for no change.
fn context_change(mib: i64) -> String {
    let (size, effect) = match mib {
        0 => return String::new(),
        1.. => ("larger", "less"),
        _ => ("smaller", "more"),
    };
    format!(
        ". There, a context is an estimated {0} MiB {size}, which leaves each process {0} MiB \
         {effect}",
        mib.abs()
    )
}

/// Says which card `--like` stands for, and how the real one differs from it. Fails if the method
/// cannot limit a whole card.
pub fn announce_card(like: &Target, prepared: &PreparedCase) -> Result<(), Failure> {
    let (card, method) = (prepared.machine.cards.first(), prepared.case.options.method);
    let Some(card) = card.filter(|_| method.abilities().caps_whole_process) else {
        return Err(Failure::BadInput(format!(
            "--like stands for a whole card, which the {} method does not limit: use --cap",
            method.name()
        )));
    };
    let smaller = if card.total < like.usable && prepared.case.fit.is_none() {
        ", which is smaller, so only a pass means anything"
    } else {
        ""
    };
    let own = CatalogueChoice::default().open()?.card(&card.name).cloned();
    let change = own.and_then(|own| like.context_over(&own)).map_or(String::new(), context_change);
    console::note(format_args!(
        "minvram: capping at the {} MiB of {}. Contexts and kernels are still those of this \
         {}{smaller}{change}",
        like.usable,
        console::printable(&like.name),
        card.name
    ));
    Ok(())
}
