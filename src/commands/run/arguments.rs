//! The arguments of `minvram run`.

use super::job::{self, Sharing};
use crate::cards::CapChoice;
use crate::ledger::MAX_COPIES;
use crate::scenario::{Choices, Request, RunPlan, TrialChoices, WorkloadChoices};
use anyhow::Result;
use clap::{ArgGroup, Args};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  minvram run --cap 4GiB -- python3 infer.py
  minvram run --like l4 --copies 3 -- python3 infer.py
  minvram run services.toml --together --like l4";

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(override_usage = "\
    minvram run (--cap SIZE | --like GPU) [OPTIONS]\n           \
    (SCENARIO.toml... | --model NAME | -- COMMAND...)")]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    cap: CapChoice,
    /// Run this many copies within the one cap. The most is 128
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_COPIES as i64))]
    copies: u16,
    /// Run all the cases at once within the one cap
    #[arg(long)]
    together: bool,
    /// Folder for the results of --together
    #[arg(long, value_name = "DIR", requires = "together")]
    out: Option<PathBuf>,
    /// Files of workloads
    #[arg(value_name = "SCENARIO.toml", group = "workload")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    workload: WorkloadChoices,
    #[command(flatten)]
    trial: TrialChoices,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { cap, copies, together, out, scenarios, workload, trial } = arguments;
    let (cap, like) = cap.open()?;
    let mut choices = Choices { trial, ..Choices::default() };
    (choices.search.max, choices.search.host_memory) = (Some(cap), Some(0));
    let plan = RunPlan::new(Request { scenarios, workload, choices, ..Request::default() })?;
    let sharing = Sharing { copies: copies.into(), is_together: together, out };
    job::run(&plan, cap, like.as_ref(), sharing)
}
