//! The arguments of `minvram report`.

use crate::plan::PlanChoices;
use crate::report::ReportChoices;
use anyhow::Result;
use clap::Args;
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
    #[command(flatten)]
    report: ReportChoices,
    #[command(flatten)]
    plan: PlanChoices,
}

pub fn run(Arguments { folders, report, plan }: Arguments) -> Result<()> {
    crate::report::report(&folders, report, plan)
}
