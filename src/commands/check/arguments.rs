//! The arguments of `minvram check`.

use super::job;
use super::outputs::OutputChoices;
use crate::advice::LikeChoice;
use crate::scenario::{
    CaseChoices, Choices, EstimateChoice, LimitChoices, Request, RunChoices, SearchChoices,
    TrialChoices,
};
use anyhow::Result;
use clap::{ArgGroup, Args};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  minvram check --budget 3GiB -- python3 infer.py
  minvram check --baseline vram.toml --update -- python3 infer.py
  minvram check scenario.toml --baseline vram.toml --junit minvram.xml
  git bisect run minvram check --budget 3GiB -- python3 infer.py";

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(
    override_usage = "minvram check [OPTIONS] (SCENARIO.toml... | --model NAME | -- COMMAND...)"
)]
#[command(mut_arg("out", |out| {
    out.help("Folder for the results [default: a temporary one, kept if the check fails]")
}))]
#[command(mut_arg("like", |like| {
    like.help("Take this card, such as l4, as the budget")
}))]
#[command(mut_arg("resume", |resume| resume.hide(true)))]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    cases: CaseChoices,
    #[command(flatten)]
    limit: LimitChoices,
    #[command(flatten)]
    like: LikeChoice,
    #[command(flatten)]
    estimate: EstimateChoice,
    /// A committed file of earlier figures. A case may exceed them only by the tolerance
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Measure, and write the baseline
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    outputs: OutputChoices,
    #[command(flatten)]
    run: RunChoices,
    #[command(flatten)]
    search: SearchChoices,
    #[command(flatten)]
    trial: TrialChoices,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { cases, limit, like, estimate, baseline, update, outputs, run, search, trial } =
        arguments;
    let choices = Choices { search, trial, limit };
    job::check(Request { choices, run, baseline, ..cases.into() }, like, estimate, update, outputs)
}
