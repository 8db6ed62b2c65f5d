//! The arguments of `minvram find`.

use super::job;
use crate::advice::LikeChoice;
use crate::scenario::{
    CaseChoices, Choices, Request, RunChoices, RunPlan, SearchChoices, TrialChoices,
};
use anyhow::Result;
use clap::{ArgGroup, Args};

const EXAMPLES: &str = "\
Examples:
  minvram find -- python3 infer.py --batch 8
  minvram find --param batch=1,8,32 -- python3 infer.py --batch {batch}
  minvram find --model llama-3.1-8b --param sequence_length=4096
  minvram find scenario.toml --shard 1/4";

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(
    override_usage = "minvram find [OPTIONS] (SCENARIO.toml... | --model NAME | -- COMMAND...)"
)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    cases: CaseChoices,
    #[command(flatten)]
    run: RunChoices,
    /// Check the input and print the cases' names; measure and download nothing
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    like: LikeChoice,
    #[command(flatten)]
    search: SearchChoices,
    #[command(flatten)]
    trial: TrialChoices,
}

pub fn run(Arguments { cases, run, list, like, search, trial }: Arguments) -> Result<()> {
    let choices = Choices { search, trial, ..Choices::default() };
    let plan = RunPlan::new(Request { choices, run, ..cases.into() })?;
    let like = like.open()?;
    like.iter().try_for_each(|like| like.require_a_gpu(&plan.cases))?;
    if list { job::list(&plan) } else { job::measure_all(&plan, like.as_ref()) }
}
