//! `minvram internal-replay`: prints what a recording predicts, for the benchmarks.

use crate::io::console;
use crate::recording::replay::Limited;
use crate::session::measure::replayed;
use anyhow::{Context, Result, anyhow};
use std::path::PathBuf;

pub const SUBCOMMAND: &str = "internal-replay";

#[derive(clap::Args)]
pub struct Arguments {
    recording: PathBuf,
    #[arg(default_value_t = 0)]
    gpu: u32,
}

pub fn run(Arguments { recording, gpu }: Arguments) -> Result<()> {
    let prediction = replayed::from_file(&recording, gpu, Limited::WholeProcess)
        .context("the recording has no tensor on that GPU")?
        .map_err(|reason| anyhow!("{reason}"))?;
    console::say_json(&prediction)
}
