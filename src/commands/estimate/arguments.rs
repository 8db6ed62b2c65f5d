//! The arguments of `minvram estimate`.

use crate::advice::LikeChoice;
use crate::io::size::{self, Mib};
use crate::models::Runtime;
use crate::scenario::{
    self, CaseChoices, Choices, EstimateChoice, Request, RunChoices, RunPlan, SearchChoices,
    TrialChoices,
};
use anyhow::Result;
use clap::{Arg, ArgGroup, Args};
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  minvram estimate -- python3 train.py --batch 8
  minvram estimate --like l4 --model llama-3.1-8b --param sequence_length=4096
  minvram estimate scenario.toml";

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(
    override_usage = "minvram estimate [OPTIONS] (SCENARIO.toml... | --model NAME | -- COMMAND...)"
)]
#[command(mut_args(reworded))]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    cases: CaseChoices,
    #[command(flatten)]
    like: LikeChoice,
    #[command(flatten)]
    run: RunChoices,
    /// What to add, besides an allowance for error [default: 200MiB]
    #[arg(long, value_name = "SIZE", value_parser = size::parse_margin)]
    margin: Option<Mib>,
    /// What a model is estimated on. Only transformers can be
    #[arg(long, hide = true)]
    runtime: Option<Runtime>,
    /// The Python that runs a model [default: python3, or else the one beside minvram]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<String>,
    /// Time limit for one case [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = scenario::parse_timeout)]
    timeout: Option<Duration>,
    /// Estimate a command even where its writes cannot be kept from your files
    #[arg(long)]
    allow_writes: bool,
}

fn reworded(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "like" => option.help("The card to estimate for, such as l4 [default: h100]"),
        "resume" => option.hide(true),
        _ => option,
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { cases, like, run, margin, runtime, python, timeout, allow_writes } = arguments;
    let like = like.open()?;
    let estimating =
        EstimateChoice { estimate: true, allow_writes }.on(like.as_ref().map(|it| &it.card))?;
    let choices = Choices {
        search: SearchChoices { margin, ..SearchChoices::default() },
        trial: TrialChoices { runtime, python, timeout, ..TrialChoices::default() },
        ..Choices::default()
    };
    let plan = RunPlan::new(Request { choices, run, estimating, ..cases.into() })?;
    super::job::estimate_all(&plan, like.as_ref())
}
