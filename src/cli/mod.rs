//! The command line.

mod examples;
#[cfg(test)]
mod tests;

use crate::gate::OutputChoices;
use crate::io::size::{self, Mib};
use crate::ledger::MAX_COPIES;
use crate::models::child::ModelArguments;
use crate::plan::{CatalogueChoice, PlanChoices};
use crate::scenario::{self, Choices, Limits, Request, RunChoices, TrialChoices, WorkloadChoices};
use crate::trial::keeper::KeepArguments;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgGroup, Args, Parser, Subcommand};
use std::path::PathBuf;

/// Finds how much GPU memory a workload really needs
#[derive(Parser)]
#[command(version, after_help = examples::MINVRAM)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Measure a built-in model, on the GPU if this build and machine can, else on the CPU
    #[command(after_help = examples::DEMO)]
    Demo(DemoArguments),
    /// Search for the lowest cap under which a workload passes
    #[command(after_help = examples::FIND)]
    Find(Box<FindArguments>),
    /// Run a workload once under a cap, with its output passed through
    #[command(after_help = examples::RUN)]
    Run(RunArguments),
    /// Fail if a workload needs more than its budget or its baseline allows: for CI
    #[command(after_help = examples::CHECK)]
    Check(Box<CheckArguments>),
    /// Show results folders as a table, or write them and a plan as HTML or Markdown
    #[command(after_help = examples::REPORT)]
    Report(ReportArguments),
    /// Explain how the same cases differ between two machines, drivers or commits
    #[command(after_help = examples::COMPARE)]
    Compare(CompareArguments),
    /// Say which cards fit, how many replicas each holds, and what to deploy
    #[command(after_help = examples::PLAN)]
    Plan(PlanArguments),
    /// List the built-in models
    #[command(after_help = examples::MODELS)]
    Models,
    /// Show what works on this machine, with a self-test
    #[command(after_help = examples::DOCTOR)]
    Doctor(GpuChoice),
    /// Print a script that completes commands and options in your shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions(CompletionsArguments),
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
#[command(override_usage = "minvram run (--cap SIZE | --like GPU) [OPTIONS] (--model NAME | -- COMMAND...)")]
pub struct RunArguments {
    /// Memory that the workload's processes may hold on a GPU, contexts included
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap, required_unless_present = "like")]
    pub cap: Option<Mib>,
    /// In place of --cap: the usable memory of this card or MIG slice, such as l4 or h100:1g.10gb
    #[arg(long, value_name = "GPU", conflicts_with = "cap")]
    pub like: Option<String>,
    #[command(flatten)]
    pub catalogue: CatalogueChoice,
    /// Run this many copies at once, all within the one cap; at most 128
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_COPIES as i64))]
    pub copies: u16,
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
    /// Write one HTML file, which needs no network
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write Markdown
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Print the rows as JSON
    #[arg(long, conflicts_with = "emit")]
    pub json: bool,
    #[command(flatten)]
    pub plan: PlanChoices,
}

#[derive(Args)]
pub struct CompareArguments {
    /// A results folder
    #[arg(value_name = "A")]
    pub before: PathBuf,
    /// Another; each difference is B less A
    #[arg(value_name = "B")]
    pub after: PathBuf,
    /// Print the differences as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct PlanArguments {
    /// Results folders, from any number of cards
    #[arg(value_name = "RESULTS", required = true)]
    pub folders: Vec<PathBuf>,
    #[command(flatten)]
    pub plan: PlanChoices,
}

#[derive(Args)]
pub struct GpuChoice {
    /// Use only this GPU: its index in nvidia-smi, or its UUID
    #[arg(long, value_name = "GPU")]
    pub gpu: Option<String>,
}

#[derive(Args)]
pub struct CompletionsArguments {
    /// The shell to complete in
    #[arg(value_enum)]
    pub shell: clap_complete::Shell,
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
