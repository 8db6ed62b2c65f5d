//! `minvram models`: lists the presets of `--model`.

use crate::io::console;
use anyhow::Result;
use clap::Args;

const EXAMPLES: &str = "\
Examples:
  minvram models
  minvram find --model resnet50 --device cpu";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {}

pub fn run(Arguments {}: Arguments) -> Result<()> {
    console::say(crate::models::listing()?)
}
