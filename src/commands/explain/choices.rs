//! The options that only `explain` has.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct ExplainChoices {
    /// Also write the page with the flame graph to this file. It needs no network
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Also write folded stacks, for speedscope or flamegraph.pl, to this file
    #[arg(long, value_name = "FILE")]
    pub folded: Option<PathBuf>,
    /// Explain the run's peak, even where a replay predicts its minimum
    #[arg(long)]
    pub peak: bool,
    /// Measure the minimum and the time with each setting that could help
    #[arg(long = "try")]
    pub try_settings: bool,
}
