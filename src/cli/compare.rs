//! The arguments of `minvram compare`.

use anyhow::Result;
use clap::Args;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  minvram compare results/h100 results/l4
  minvram compare --json results/before results/after";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A results folder
    #[arg(value_name = "A")]
    before: PathBuf,
    /// Another; each difference is B minus A
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { before, after, json }: Arguments) -> Result<()> {
    crate::compare::compare(before, after, json)
}
