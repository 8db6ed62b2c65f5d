//! The command line. It lists the subcommands of `commands/`, and starts the one that was asked for.

mod completions;
#[cfg(test)]
mod tests;

use crate::commands::find::demo;
use crate::commands::{
    check, compare, doctor, explain, find, fit, models, plan, pytest, replay, report, run,
};
use crate::io::secrets;
#[cfg(feature = "models")]
use crate::models::{child, host_memory};
use crate::system::interrupt;
use crate::trial::{janitor, keeper};
use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  minvram demo
  minvram find -- python3 infer.py
  minvram fit --like l4 --param batch=1..512 -- python3 infer.py {batch}
  minvram check --budget 3GiB -- python3 infer.py

Exit codes: 0 measured, fits; 1 does not fit; 2 bad arguments; 125 could not measure; \
128+N signal N";

/// Finds how much GPU memory a workload really needs
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure a built-in model, on the GPU if this build and machine can, else on the CPU
    Demo(demo::Arguments),
    /// Search for the lowest cap under which a workload passes
    Find(Box<find::Arguments>),
    /// Search for the largest batch, length or other value that fits a card
    Fit(Box<fit::Arguments>),
    /// Say who holds the memory, line by line, and what would make it less
    Explain(Box<explain::Arguments>),
    /// Run a workload once under a cap, or several together
    Run(run::Arguments),
    /// Fail if a workload needs more than its budget or its baseline allows: for CI
    Check(Box<check::Arguments>),
    /// Show results folders as a table, or write them and a plan as HTML or Markdown
    Report(report::Arguments),
    /// Explain how the same cases differ between two machines, drivers or commits
    Compare(compare::Arguments),
    /// Say which cards fit, how many replicas each holds, and what to deploy
    Plan(plan::Arguments),
    /// List the presets of --model
    Models(models::Arguments),
    /// Show what works on this machine, with a self-test
    Doctor(doctor::Arguments),
    /// Print a script that completes commands and options in your shell
    Completions(completions::Arguments),

    // minvram starts these as its own child processes.
    #[command(hide = true, name = keeper::SUBCOMMAND)]
    Keep(keeper::KeepArguments),
    #[command(hide = true, name = janitor::SUBCOMMAND)]
    Sweep,
    #[cfg(feature = "models")]
    #[command(hide = true, name = child::SUBCOMMAND)]
    Model(child::ModelArguments),
    #[cfg(feature = "models")]
    #[command(hide = true, name = host_memory::SUBCOMMAND)]
    HostMemory(host_memory::RunnerArguments),
    #[command(hide = true, name = doctor::SELF_TEST)]
    SelfTest,

    // The pytest plugin starts this one, and the benchmarks the next.
    #[command(hide = true, name = pytest::SUBCOMMAND)]
    Pytest,
    #[command(hide = true, name = replay::SUBCOMMAND)]
    Replay(replay::Arguments),
}

impl Cli {
    /// Parses the arguments. Exits on bad ones, as clap does, with a tip if `--` seems missing.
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
            // This is the part of the error that quotes what was typed.
            let kind = match error.kind() {
                ErrorKind::UnknownArgument => ContextKind::InvalidArg,
                ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
                _ => ContextKind::InvalidValue,
            };
            if let Some(ContextValue::String(word)) = error.get(kind) {
                error.insert(kind, ContextValue::String(secrets::hide(word)));
            }
            error.exit()
        })
    }

    /// Runs the subcommand.
    pub fn run(self) -> Result<()> {
        interrupt::survive_file_size_limit()?;
        match self.command {
            Command::Demo(arguments) => demo::run(arguments),
            Command::Find(arguments) => find::run(*arguments),
            Command::Fit(arguments) => fit::run(*arguments),
            Command::Explain(arguments) => explain::run(*arguments),
            Command::Run(arguments) => run::run(arguments),
            Command::Check(arguments) => check::run(*arguments),
            Command::Report(arguments) => report::run(arguments),
            Command::Compare(arguments) => compare::run(arguments),
            Command::Plan(arguments) => plan::run(arguments),
            Command::Models(arguments) => models::run(arguments),
            Command::Doctor(arguments) => doctor::run(arguments),
            Command::Completions(arguments) => completions::run(arguments),
            Command::Keep(arguments) => keeper::keep(arguments),
            Command::Replay(arguments) => replay::run(arguments),
            Command::Pytest => pytest::serve(),
            Command::Sweep => janitor::sweep(),
            #[cfg(feature = "models")]
            Command::Model(arguments) => child::run(arguments),
            #[cfg(feature = "models")]
            Command::HostMemory(arguments) => host_memory::run(arguments),
            Command::SelfTest => doctor::self_test_workload(),
        }
    }
}
