//! One whole `minvram explain`: of cases that it runs, or of a results folder.

use super::case::ExplainCase;
use super::{ExplainChoices, Explanation, folded, page, rows, words};
use crate::advice::LikeCard;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::output_file::{Meanwhile, Output};
use crate::io::size::Mib;
use crate::io::words::or_empty;
use crate::results::{self, EXPLAIN_FILES, History};
use crate::scenario::{Case, Request, RunPlan};
use crate::session::{self, Session};
use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Renders the explanations as one file's text.
type Renderer = fn(&[&Explanation]) -> Result<String>;

/// The format of each of [`EXPLAIN_FILES`].
const FORMATS: [Renderer; 3] = [page::text, rows::csv, folded::text];

/// Runs and explains the cases of `request`.
pub fn from_a_run(
    mut request: Request,
    choices: &ExplainChoices,
    like: Option<&LikeCard>,
) -> Result<()> {
    request.run.resume = Some(false);
    let scenarios = request.scenarios.clone();
    let plan = RunPlan::new(request)?;
    if let Some(case) = plan.cases.iter().find(|it| it.options.method.measures_host_memory()) {
        bail!(case.place.error(
            "explain follows requests to a GPU's driver, and a model on the CPU makes none. find \
             measures its host memory"
        ));
    }
    let mut session = Session::open(&plan, plan.run.out.clone(), EXPLAIN_FILES, |preparations| {
        session::reject_common_failure(&plan, preparations)
    })?;
    let inputs = scenarios.into_iter().chain(plan.cases.iter().flat_map(Case::files));
    let inputs = inputs.chain(like.and_then(LikeCard::catalogue_file));
    let own_files = results::StoredRun::files_in(session.path());
    let named = open_named(choices, &inputs.chain(own_files).collect_vec())?;

    session.run_cases(&ExplainCase { choices, like }).conclude(|outcome| {
        let is_whole = outcome.cases.iter().all(|case| {
            case.failure.is_none() || case.answer.iter().flatten().any(|it| it.has_failed)
        });
        let named = to_write(named, is_whole);
        let explanations =
            outcome.cases.iter().flat_map(|case| &case.answer).flatten().collect_vec();
        if !explanations.is_empty() {
            write(&explanations, named, Some(session.path()), plan.wants_json())?;
            let page = session.path().join(EXPLAIN_FILES[0]);
            console::note(format_args!("the flame graph is in {}", page.display()));
        }
        Ok(())
    })
}

/// Explains the recordings in results `folders`, and runs nothing. Only `out` gets the usual files.
/// `like` is the card of `--like`, with the margin for a case that was not searched.
pub fn from_results(
    folders: &[PathBuf],
    out: Option<&Path>,
    is_json: bool,
    choices: &ExplainChoices,
    like: Option<(&LikeCard, Mib)>,
) -> Result<()> {
    if choices.try_settings {
        bail!(Failure::BadInput(
            "--try runs the workload, so give it the command or the scenario in place of a results \
             folder"
                .into()
        ));
    }
    out.iter().try_for_each(|folder| results::require_own(folder, EXPLAIN_FILES))?;
    let (runs, mut explanations, mut lacking) =
        (results::read_runs(folders)?, Vec::new(), Vec::new());
    for run in &runs {
        let history = History::of(run)?;
        for row in &run.rows {
            let explained = match history.recording(&row.case) {
                Some(recording) => {
                    Explanation::of_pass(row.clone(), &recording, &history, choices.peak)
                }
                None if row.method.is_an_estimate() => Err(anyhow!(
                    "an estimate keeps no recording. Give the command or the scenario to explain --estimate"
                )),
                None if row.status == Status::Ok => Err(anyhow!(
                    "it has no recording. Give explain the command or the scenario, and it records \
                     a run"
                )),
                None => Explanation::of_failure(row, &history).unwrap_or_else(|| {
                    Err(anyhow!(
                        "{}, so no run was recorded{}",
                        row.status.words(),
                        or_empty(
                            history.last_log(&row.case).map(|it| format!(". See {}", it.display()))
                        )
                    ))
                }),
            };
            match explained {
                Ok(explanation) => explanations.push(explanation),
                Err(error) => lacking.push(console::printable(&format!("{}: {error:#}", row.case))),
            }
        }
    }
    if explanations.is_empty() {
        bail!(Failure::BadInput(format!(
            "there is nothing to explain: {}",
            lacking.first().map_or("no case has finished", String::as_str)
        )));
    }
    if let Some((card, margin)) = like {
        explanations.iter_mut().for_each(|it| it.hold_against(card, margin));
    }
    let catalogue = like.and_then(|(card, _)| card.catalogue_file());
    let inputs = runs.iter().flat_map(results::StoredRun::files).chain(catalogue).collect_vec();
    write(
        &explanations.iter().collect_vec(),
        to_write(open_named(choices, &inputs)?, lacking.is_empty()),
        out,
        is_json,
    )?;
    lacking.iter().for_each(|why| console::note(format_args!("minvram: warning: left out {why}")));
    results::gap_warnings(&runs).iter().for_each(|gap| console::note(console::printable(gap)));
    Ok(())
}

/// Keeps those of the `named` files that may be written. A file with contents is replaced only if
/// every case was explained, which `is_whole` says.
fn to_write(mut named: Vec<(Output, Renderer)>, is_whole: bool) -> Vec<(Output, Renderer)> {
    for (output, _) in named.extract_if(.., |(output, _)| !is_whole && output.has_contents()) {
        console::note(format_args!("{} is left as it was", output.path.display()));
    }
    named
}

/// Opens the files that flags name.
fn open_named(
    choices: &ExplainChoices,
    inputs: &[PathBuf],
) -> Result<Vec<(Output, Renderer)>, Failure> {
    let named: [(_, Renderer); 2] = [(&choices.html, page::text), (&choices.folded, folded::text)];
    Output::open_each(
        named.into_iter().filter_map(|(path, format)| Some((path.clone()?, format))),
        inputs,
        Meanwhile::Kept,
    )
}

/// Prints the explanations, and writes them to the `named` files and the usual ones in `folder`.
fn write(
    explanations: &[&Explanation],
    named: Vec<(Output, Renderer)>,
    folder: Option<&Path>,
    is_json: bool,
) -> Result<()> {
    if is_json {
        results::print_json(explanations.iter().flat_map(|it| rows::for_json(it)), folder)?;
        explanations
            .iter()
            .flat_map(|each| words::tried(each).into_iter().chain(words::on_card(each)))
            .for_each(|section| console::note(section.text()));
    } else {
        console::say(explanations.iter().map(|each| words::screen(each)).join("\n\n\n"))?;
    }
    let fill = |(output, format): (Output, Renderer)| output.write(&format(explanations)?);
    // The workload may have written a file of such a name since the folder was claimed.
    let is_free = folder.map_or(Ok(()), |folder| results::require_own(folder, EXPLAIN_FILES));
    named.into_iter().try_for_each(fill)?;
    is_free?;
    // These are opened only now, since a flag may have named one of them.
    let paths = folder.into_iter().flat_map(|it| EXPLAIN_FILES.map(|name| it.join(name)));
    Output::open_each(paths.zip(FORMATS), &[], Meanwhile::Kept)?.into_iter().try_for_each(fill)
}
