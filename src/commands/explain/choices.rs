//! The options that only `explain` has.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct ExplainChoices {
    /// Write the page to this file. It needs no network
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write folded stacks, for speedscope or flamegraph.pl
    #[arg(long, value_name = "FILE")]
    pub folded: Option<PathBuf>,
    /// Explain the run's peak, even where a replay predicts its minimum
    #[arg(long)]
    pub peak: bool,
    /// Measure each setting that could help
    #[arg(long = "try")]
    pub try_settings: bool,
}
