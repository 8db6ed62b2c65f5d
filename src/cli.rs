//! The command line.

use crate::gate::OutputChoices;
use crate::models::child::ModelArguments;
use crate::scenario::{self, Choices, Limits, Request, RunChoices, TrialChoices, WorkloadChoices};
use crate::size::{self, Mib};
use crate::trial::keeper::KeepArguments;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgGroup, Args, Parser, Subcommand};
use std::path::PathBuf;

const FIND_EXAMPLES: &str = "\
Examples:
  minvram find -- python3 infer.py --batch 8
  minvram find --param batch=1,8,32 -- python3 infer.py --batch {batch}
  minvram find --model llama-3.1-8b --param sequence_length=4096
  minvram find scenarios/example.toml --shard 1/4";
const CHECK_EXAMPLES: &str = "\
Examples:
  minvram check --budget 3GiB -- python3 infer.py
  minvram check scenario.toml --baseline baseline.toml --update
  minvram check scenario.toml --baseline baseline.toml --junit minvram.xml
  git bisect run minvram check --budget 3GiB -- python3 infer.py";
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
    /// Measure a built-in model, on the GPU if this build and machine can, else on the CPU
    Demo(DemoArguments),
    /// Search for the lowest cap under which a workload passes
    #[command(after_help = FIND_EXAMPLES)]
    Find(Box<FindArguments>),
    /// Run a workload once under a cap, with its output passed through
    #[command(after_help = "Example: minvram run --cap 4GiB -- python3 infer.py")]
    Run(RunArguments),
    /// Fail if a workload needs more than its budget or its baseline allows: for CI
    #[command(after_help = CHECK_EXAMPLES)]
    Check(Box<CheckArguments>),
    /// Show the answers in results folders as one table
    #[command(after_help = "Example: minvram report results/nightly/shard-*")]
    Report(ReportArguments),
    /// List the built-in models
    Models,
    /// Show what works on this machine, with a self-test
    Doctor(GpuChoice),
    #[command(hide = true, name = crate::trial::keeper::SUBCOMMAND)]
    Keep(KeepArguments),
    #[command(hide = true, name = crate::models::child::SUBCOMMAND)]
    Model(ModelArguments),
    #[command(hide = true, name = crate::commands::doctor::SELF_TEST)]
    SelfTest,
}

#[derive(Args)]
pub struct DemoArguments {
    /// Folder for the results [default: results/demo-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(override_usage = "minvram find [OPTIONS] (SCENARIO.toml... | --model NAME | -- COMMAND...)")]
pub struct FindArguments {
    #[command(flatten)]
    pub cases: CaseChoices,
    #[command(flatten)]
    pub run: RunChoices,
    /// Check the input and print the cases' names; measure and download nothing
    #[arg(long)]
    pub list: bool,
    #[command(flatten)]
    pub choices: Choices,
}

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(override_usage = "minvram check [OPTIONS] (SCENARIO.toml... | --model NAME | -- COMMAND...)")]
#[command(mut_arg("out", |out| out.help("Folder for the results [default: a temporary one, kept if the check fails]")))]
#[command(mut_arg("json", |json| json.help("Print the verdicts as JSON")))]
#[command(mut_arg("resume", |resume| resume.hide(true)))]
pub struct CheckArguments {
    #[command(flatten)]
    pub cases: CaseChoices,
    #[command(flatten)]
    pub limits: Limits,
    /// A committed file of earlier figures, which a case may exceed only by the tolerance
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Search for each case's minimum, and write it to the baseline
    #[arg(long)]
    pub update: bool,
    #[command(flatten)]
    pub outputs: OutputChoices,
    #[command(flatten)]
    pub run: RunChoices,
    #[command(flatten)]
    pub choices: Choices,
}

#[derive(Args)]
pub struct CaseChoices {
    /// Files of workloads
    #[arg(value_name = "SCENARIO.toml", group = "workload")]
    pub scenarios: Vec<PathBuf>,
    #[command(flatten)]
    pub workload: WorkloadChoices,
    /// Name of the workload [default: from the command or model]
    #[arg(long, value_parser = scenario::parse_name)]
    pub name: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(override_usage = "minvram run --cap SIZE [OPTIONS] (--model NAME | -- COMMAND...)")]
pub struct RunArguments {
    /// Memory that the workload's processes may hold on a GPU, contexts included
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap)]
    pub cap: Mib,
    #[command(flatten)]
    pub workload: WorkloadChoices,
    #[command(flatten)]
    pub trial: TrialChoices,
}

#[derive(Args)]
pub struct ReportArguments {
    /// Results folders, such as the shards of one run
    #[arg(value_name = "RESULTS", required = true)]
    pub folders: Vec<PathBuf>,
    /// Print the rows as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct GpuChoice {
    /// Use only this GPU: its index in nvidia-smi, or its UUID
    #[arg(long, value_name = "GPU")]
    pub gpu: Option<String>,
}

impl From<CaseChoices> for Request {
    fn from(CaseChoices { scenarios, workload, name }: CaseChoices) -> Self {
        Self { scenarios, workload, name, ..Self::default() }
    }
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
