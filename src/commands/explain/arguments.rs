//! The arguments of `minvram explain`.

use super::{ExplainChoices, job};
use crate::advice::LikeChoice;
use crate::io::exit::Failure;
use crate::scenario::{
    CaseChoices, Choices, EstimateChoice, Options, Request, RunChoices, SearchChoices, TrialChoices,
};
use anyhow::Result;
use clap::{ArgGroup, Args};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  minvram explain -- python3 infer.py
  minvram explain --like t4 -- python3 train.py
  minvram explain --try -- python3 infer.py
  minvram explain results/first --html memory.html";

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(override_usage = "\
    minvram explain [OPTIONS]\n           (SCENARIO.toml... | RESULTS... | --model NAME | -- COMMAND...)")]
#[command(mut_args(|it| match it.get_id().as_str() {
    "scenarios" => it.help("Files of workloads, or results folders"),
    "estimate" => it.conflicts_with_all(["peak", "try_settings"]),
    _ => it,
}))]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    cases: CaseChoices,
    /// Folder for the results [default: results/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the rows as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choices: ExplainChoices,
    #[command(flatten)]
    like: LikeChoice,
    #[command(flatten)]
    estimate: EstimateChoice,
    #[command(flatten)]
    trial: TrialChoices,
    #[command(flatten)]
    search: SearchChoices,
}

pub fn run(
    Arguments { cases, out, json, choices, like, estimate, trial, search }: Arguments,
) -> Result<()> {
    let (request, like) = (Request::from(cases), like.open()?);
    if request.scenarios.iter().any(|path| path.is_dir()) {
        let options = Options::of(&[&Choices { search, ..Choices::default() }], false);
        let margin = options.map_err(Failure::BadInput)?.margin;
        let like = like.as_ref().map(|card| (card, margin));
        return job::from_results(&request.scenarios, out.as_deref(), json, &choices, like);
    }
    let run = RunChoices { out, json: json.then_some(true), ..RunChoices::default() };
    let options = Choices { search, trial, ..Choices::default() };
    let estimating = estimate.on(like.as_ref().map(|it| &it.card))?;
    job::from_a_run(
        Request { choices: options, run, estimating, ..request },
        &choices,
        like.as_ref(),
    )
}
