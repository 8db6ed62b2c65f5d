//! The arguments of `minvram run`.

use crate::io::size::{self, Mib};
use crate::ledger::MAX_COPIES;
use crate::plan::CatalogueChoice;
use crate::scenario::{Choices, Request, RunPlan, TrialChoices, WorkloadChoices};
use anyhow::{Context, Result};
use clap::{ArgGroup, Args};

const EXAMPLES: &str = "\
Examples:
  minvram run --cap 4GiB -- python3 infer.py
  minvram run --like l4 --copies 3 -- python3 infer.py";

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(override_usage = "\
    minvram run (--cap SIZE | --like GPU) [OPTIONS] (--model NAME | -- COMMAND...)")]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Memory that the workload's processes may hold on a GPU, contexts included
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap)]
    #[arg(required_unless_present = "like")]
    cap: Option<Mib>,
    /// In place of --cap: the usable memory of this card or MIG slice, such as l4 or h100:1g.10gb
    #[arg(long, value_name = "GPU", conflicts_with = "cap")]
    like: Option<String>,
    #[command(flatten)]
    catalogue: CatalogueChoice,
    /// Run this many copies at once, all within the one cap; at most 128
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_COPIES as i64))]
    copies: u16,
    #[command(flatten)]
    workload: WorkloadChoices,
    #[command(flatten)]
    trial: TrialChoices,
}

pub fn run(Arguments { cap, like, catalogue, copies, workload, trial }: Arguments) -> Result<()> {
    let like = like.map(|name| catalogue.open()?.one(&name)).transpose()?;
    let cap = cap.or(like.as_ref().map(|card| card.usable)).context("run needs --cap or --like")?;
    let mut choices = Choices { trial, ..Choices::default() };
    choices.search.max = Some(cap);
    let plan = RunPlan::new(Request { workload, choices, ..Request::default() })?;
    crate::run::run(&plan, cap, like.as_ref(), copies.into())
}
