//! `minvram plan`: says which cards the cases of results folders fit. It needs no GPU.

use crate::io::output_file::{Meanwhile, Output};
use crate::plan::{PlanChoices, steps};
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  minvram plan results/first
  minvram plan results/first --replicas 40 --price l4=0.80 --price h100=4.50
  minvram plan results/first --emit hami";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Results folders, from any number of cards
    #[arg(value_name = "RESULTS", required = true)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    plan: PlanChoices,
}

pub fn run(Arguments { folders, plan: choices }: Arguments) -> Result<()> {
    let runs = steps::read(&folders, &choices)?;
    let plan = steps::for_gpus(&runs, &choices)?;
    let csv = choices.csv.clone().map(|path| (path, ()));
    for (output, ()) in Output::open_each(csv, &steps::inputs(&runs, &choices), Meanwhile::Kept)? {
        output.write(&plan.csv()?)?;
    }
    steps::print(&plan, &choices)
}
