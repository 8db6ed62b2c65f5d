//! The arguments of `minvram doctor`.

use anyhow::Result;
use clap::Args;

const EXAMPLES: &str = "\
Examples:
  minvram doctor
  minvram doctor --gpu 1";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Use only this GPU: its index in nvidia-smi, or its UUID
    #[arg(long, value_name = "GPU")]
    gpu: Option<String>,
}

pub fn run(Arguments { gpu }: Arguments) -> Result<()> {
    crate::doctor::doctor(gpu.as_deref())
}
