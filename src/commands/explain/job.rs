//! One whole `minvram explain`: of cases that it runs, or of a results folder.

use super::cases::Explained;
use super::{Explanation, page, paths, rows, words};
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::output_file::{Meanwhile, Output};
use crate::io::words::or_empty;
use crate::results::{self, EXPLAIN_FILES, History};
use crate::scenario::{Case, Request, RunPlan};
use crate::session::executor;
use crate::system::interrupt;
use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Renders the explanations as one file's text.
type Format = fn(&[Explanation]) -> Result<String>;

/// The format of each of [`EXPLAIN_FILES`].
const FORMATS: [Format; 3] = [page::text, rows::csv, paths::folded];

#[derive(clap::Args)]
pub struct ExplainChoices {
    /// Also write the page with the flame graph to this file. It needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write folded stacks, for speedscope or flamegraph.pl, to this file
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,
    /// Explain the run's peak, even where a replay predicts its minimum
    #[arg(long)]
    pub peak: bool,
    /// Measure the minimum and the time with each setting that could help
    #[arg(long = "try")]
    pub try_settings: bool,
}

/// Runs and explains the cases of `request`.
pub fn from_a_run(mut request: Request, choices: &ExplainChoices) -> Result<()> {
    request.run.resume = Some(false);
    let scenarios = request.scenarios.clone();
    let plan = RunPlan::new(request)?;
    if let Some(case) = plan.cases.iter().find(|it| it.options.method.measures_host_memory()) {
        bail!(case.place.error(
            "explain follows requests to a GPU's driver, and a model on the CPU makes none. find \
             measures its host memory"
        ));
    }
    let (mut folder, preparations) =
        executor::open_run(&plan, plan.run.out.clone(), EXPLAIN_FILES, |_| Ok(()))?;
    let inputs = scenarios.into_iter().chain(plan.cases.iter().flat_map(Case::files));
    let own_files = results::Run::files_in(&folder.path);
    let named = open_named(choices, &inputs.chain(own_files).collect_vec())?;

    let (mut explained, mut failures) = (Explained::default(), Vec::new());
    for (number, (case, preparation)) in (1..).zip(plan.cases.iter().zip(&preparations)) {
        interrupt::check()?;
        if plan.cases.len() > 1 {
            console::note(format_args!("case {number} of {}: {}", plan.cases.len(), case.name));
        }
        let outcome = explained.add(case, preparation, &mut folder, choices)?;
        failures.extend(outcome.err().map(|failure| (&case.name, failure)));
        if folder.trial_count > 0 {
            folder.write_rows(&explained.rows)?;
        }
    }
    let named = to_write(named, failures.is_empty());
    if !explained.explanations.is_empty() {
        write(&explained.explanations, named, Some(&folder.path), plan.run.json == Some(true))?;
        console::note(format_args!(
            "the flame graph is in {}",
            folder.path.join(EXPLAIN_FILES[0]).display()
        ));
    }
    match &failures[..] {
        [] => Ok(()),
        [(_, only)] if plan.cases.len() == 1 => bail!(only.clone()),
        _ => {
            failures
                .iter()
                .for_each(|(case, why)| console::note(format_args!("minvram: {case}: {why}")));
            bail!(Status::Error.because(format!(
                "{} of {} cases; see above for why",
                failures.len(),
                plan.cases.len()
            )))
        }
    }
}

/// Explains the recordings in results `folders`, and runs nothing. Only `out` gets the usual files.
pub fn from_results(
    folders: &[PathBuf],
    out: Option<&Path>,
    is_json: bool,
    choices: &ExplainChoices,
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
                Some(recording) => Explanation::new(row.clone(), &recording, choices.peak),
                None if row.status == Status::Ok => Err(anyhow!(
                    "it has no recording. Give explain the command or the scenario, and it records \
                     a run"
                )),
                None => Err(anyhow!(
                    "{}, so no run was recorded{}",
                    row.status.words(),
                    or_empty(
                        history.last_log(&row.case).map(|it| format!(". See {}", it.display()))
                    )
                )),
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
    let inputs = runs.iter().flat_map(results::Run::files).collect_vec();
    write(
        &explanations,
        to_write(open_named(choices, &inputs)?, lacking.is_empty()),
        out,
        is_json,
    )?;
    lacking.iter().for_each(|why| console::note(format_args!("minvram: warning: left out {why}")));
    results::gap_warnings(&runs).iter().for_each(|gap| console::note(console::printable(gap)));
    Ok(())
}

/// Those of the `named` files that may be written. One with contents is replaced only by a whole answer.
fn to_write(mut named: Vec<(Output, Format)>, is_whole: bool) -> Vec<(Output, Format)> {
    for (output, _) in named.extract_if(.., |(output, _)| !is_whole && output.has_contents()) {
        console::note(format_args!("{} is left as it was", output.path.display()));
    }
    named
}

/// Opens the files that flags name.
fn open_named(
    choices: &ExplainChoices,
    inputs: &[PathBuf],
) -> Result<Vec<(Output, Format)>, Failure> {
    let named: [(_, Format); 2] = [(&choices.html, page::text), (&choices.folded, paths::folded)];
    Output::open_each(
        named.into_iter().filter_map(|(path, format)| Some((path.clone()?, format))),
        inputs,
        Meanwhile::Kept,
    )
}

/// Prints the explanations, and writes them to the `named` files and the usual ones in `folder`.
fn write(
    explanations: &[Explanation],
    named: Vec<(Output, Format)>,
    folder: Option<&Path>,
    is_json: bool,
) -> Result<()> {
    if is_json {
        console::say_json(&rows::all(explanations))?;
        explanations
            .iter()
            .flat_map(words::tried)
            .for_each(|section| console::note(section.text()));
    } else {
        console::say(explanations.iter().map(words::screen).join("\n\n\n"))?;
    }
    let fill = |(output, format): (Output, Format)| output.write(&format(explanations)?);
    // The workload may have written a file of such a name since the folder was claimed.
    let is_free = folder.map_or(Ok(()), |folder| results::require_own(folder, EXPLAIN_FILES));
    named.into_iter().try_for_each(fill)?;
    is_free?;
    // These are opened only now, since a flag may have named one of them.
    let paths = folder.into_iter().flat_map(|it| EXPLAIN_FILES.map(|name| it.join(name)));
    Output::open_each(paths.zip(FORMATS), &[], Meanwhile::Kept)?.into_iter().try_for_each(fill)
}
