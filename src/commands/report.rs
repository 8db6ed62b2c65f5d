//! `minvram report`: shows results folders as a table, or with their plan as HTML and Markdown.

use crate::io::console;
use crate::io::output_file::{Meanwhile, Output};
use crate::io::words::natural_order;
use crate::plan::{CapacityPlan, PlanChoices, steps};
use crate::report::Report;
use crate::results::tables::frontier;
use crate::results::tables::together::shares;
use crate::results::{self, FitRow, StoredRun, Summary, TogetherRow};
use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  minvram report results/nightly/shard-*
  minvram report results/first --html report.html --gpus l4,h100 --replicas 8";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Results folders, such as the shards of one run
    #[arg(value_name = "RESULTS", required = true)]
    folders: Vec<PathBuf>,
    /// Write the page to this file. It needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Print the rows as JSON
    #[arg(long, conflicts_with = "emit")]
    json: bool,
    #[command(flatten)]
    plan: PlanChoices,
}

/// Prints the rows of the folders, and writes the pages that were asked for.
pub fn run(Arguments { folders, html, markdown, json, plan: choices }: Arguments) -> Result<()> {
    let runs = steps::read(&folders, &choices)?;
    let asks_for_a_plan =
        choices != PlanChoices { case: choices.case.clone(), ..PlanChoices::default() };
    let has_pages = html.is_some() || markdown.is_some();
    let capacity = if asks_for_a_plan {
        Some(steps::for_gpus(&runs, &choices)?)
    } else if has_pages {
        Some(CapacityPlan::new(&runs, &choices)?)
    } else {
        None
    };
    let mut files = Vec::new();
    if let Some(capacity) = &capacity {
        let report = Report::new(&runs, capacity, &choices);
        if let Some(path) = html {
            files.push((path, report.html()?));
        }
        if let Some(path) = markdown {
            files.push((path, report.markdown()));
        }
        if let Some(path) = choices.csv.clone() {
            files.push((path, capacity.csv()?));
        }
    }
    let paths = files.iter().map(|(path, _)| path.clone()).collect_vec();
    for (output, text) in
        Output::open_each(files, &steps::inputs(&runs, &choices), Meanwhile::Kept)?
    {
        output.write(&text)?;
    }

    // Rows are sorted, since shards hold their cases in no useful order.
    let rows =
        results::labelled_by_folder(&runs).map(|(_, row, folder)| match folder.filter(|_| !json) {
            Some(folder) => {
                Summary { case: format!("{} ({folder})", row.case).into(), ..row.clone() }
            }
            None => row.clone(),
        });
    let rows = rows.sorted_by_cached_key(|row| natural_order(&row.case)).collect_vec();
    print_rows(&rows, &runs, json)?;
    paths.iter().for_each(|path| console::note(format_args!("wrote {}", path.display())));
    match capacity {
        Some(capacity) if !has_pages && !json => {
            console::say("").and_then(|()| steps::print(&capacity, &choices))
        }
        _ => {
            steps::warn_of(&results::gap_warnings(&runs));
            Ok(())
        }
    }
}

/// Prints the summaries' `rows`, and then those that `fit` and `run --together` left in `runs`.
fn print_rows(rows: &[Summary], runs: &[StoredRun], json: bool) -> Result<()> {
    let fits = runs.iter().flat_map(|run| &run.fits).collect_vec();
    let together =
        runs.iter().map(|run| &run.together[..]).filter(|it| !it.is_empty()).collect_vec();
    if json {
        #[derive(serde::Serialize)]
        #[serde(untagged)]
        enum AnyRow<'a> {
            Summary(&'a Summary),
            Fit(&'a FitRow),
            Together(&'a TogetherRow),
        }
        let others = fits
            .into_iter()
            .map(AnyRow::Fit)
            .chain(together.into_iter().flatten().map(AnyRow::Together));
        return console::say_json(&rows.iter().map(AnyRow::Summary).chain(others).collect_vec());
    }
    let has_others = !fits.is_empty() || !together.is_empty();
    let summaries = (!rows.is_empty() || !has_others).then(|| results::table(rows));
    let frontiers = frontier::all(fits).into_iter().map(|it| it.section_with_bars().text());
    let together = together.into_iter().map(|rows| shares(rows).text());
    console::say(summaries.into_iter().chain(frontiers).chain(together).join("\n\n"))
}
