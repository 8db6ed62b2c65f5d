//! The command line.

use crate::cap::Method;
use crate::size::{self, Mib};
use crate::trial::keeper::KeepArguments;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, Parser, Subcommand};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const EXIT_CODES: &str =
    "Exit codes: 0 measured, fits; 1 does not fit; 2 bad arguments; 125 could not measure; 128+N signal N";

/// Finds how much GPU memory a workload really needs
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Search for the lowest cap under which a command passes
    #[command(after_help = "Example: minvram find -- python3 infer.py --batch 8")]
    Find(FindArguments),
    /// Run a command once under a cap, with its output passed through
    #[command(after_help = "Example: minvram run --cap 4GiB -- python3 infer.py")]
    Run(RunArguments),
    /// Show what works on this machine, with a self-test
    Doctor(GpuChoice),
    #[command(hide = true, name = crate::trial::keeper::SUBCOMMAND)]
    Keep(KeepArguments),
    #[command(hide = true, name = crate::commands::doctor::SELF_TEST)]
    SelfTest,
}

#[derive(Args)]
pub struct FindArguments {
    /// Folder for the results [default: results/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Name of the case [default: from the command]
    #[arg(long, value_parser = parse_name)]
    pub name: Option<String>,
    #[command(flatten)]
    pub search: SearchOptions,
    /// Print the summary as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub trial: TrialOptions,
}

#[derive(Args)]
pub struct SearchOptions {
    /// Distance between the caps that are tried
    #[arg(long, value_name = "SIZE", default_value = "2MiB", value_parser = size::parse_cap)]
    pub step: Mib,
    /// Runs of the control and of each end of the bracket (1 to 100)
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub repeats: u32,
    /// What to add to the safe cap, for libraries that grow
    #[arg(long, value_name = "SIZE", default_value = "200MiB", value_parser = size::parse_margin)]
    pub margin: Mib,
    /// Never let the workload take more, the control included: for a shared card
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap)]
    pub max: Option<Mib>,
    /// Confirm the bracket with ballast; needs the card to itself
    #[arg(long)]
    pub verify: bool,
}

#[derive(Args)]
pub struct RunArguments {
    /// Memory that the command's processes may hold on a GPU, contexts included
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap)]
    pub cap: Mib,
    #[command(flatten)]
    pub trial: TrialOptions,
}

#[derive(Args)]
pub struct TrialOptions {
    /// How the cap is imposed
    #[arg(long, value_enum, default_value_t)]
    pub method: Method,
    #[command(flatten)]
    pub gpu: GpuChoice,
    /// Time limit for one trial, such as 90s or 10m [default: none for run; for find, 1h for a
    /// control, and for other trials ten times the control, at least 1m]
    #[arg(long, value_name = "TIME", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// The workload: a program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct GpuChoice {
    /// Use only this GPU: its index in nvidia-smi, or its UUID
    #[arg(long, value_name = "GPU")]
    pub gpu: Option<String>,
}

impl Cli {
    /// Exits on bad arguments, as clap does, with a tip for the likeliest first mistake.
    pub fn read() -> Self {
        Self::try_parse().unwrap_or_else(|mut error| {
            let is_stray_word = matches!(
                error.get(ContextKind::InvalidArg),
                Some(ContextValue::String(word)) if !word.starts_with('-')
            );
            if error.kind() == ErrorKind::UnknownArgument && is_stray_word {
                let tip = "put -- before the command to measure, as in: -- python3 infer.py";
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            }
            error.exit()
        })
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("it must be longer than zero".into()),
        Ok(duration) => Ok(duration),
        Err(error) => Err(format!("{error} (write it like 90s or 10m)")),
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() || text.chars().count() > 200 || text.contains(char::is_control) {
        return Err("a name has 1 to 200 characters, none of them control characters");
    }
    Ok(text.to_owned())
}
