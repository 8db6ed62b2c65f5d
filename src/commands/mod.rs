//! The subcommands. Each has its arguments, chooses its trials, and words its answer.
//!
//! A new one gets a file or a folder here, and a variant of [`Command`].
//! No command uses another: what two of them need belongs in a layer under this one.

mod check;
mod compare;
mod completions;
mod doctor;
mod estimate;
mod explain;
mod find;
mod fit;
mod models;
mod plan;
mod pytest;
mod replay;
mod report;
mod run;

#[cfg(feature = "models")]
use crate::models::{child, host_memory};
use crate::trial::{janitor, keeper};
use anyhow::Result;
use clap::Subcommand;
use find::demo;

// Every subcommand. A doc comment is its line in the help.
#[derive(Subcommand)]
pub enum Command {
    /// See what minvram does, with no GPU, network or Python
    Demo(demo::Arguments),
    /// Find the least GPU memory in which a workload does its job
    Find(Box<find::Arguments>),
    /// Estimate what a PyTorch program or a model needs, with no GPU
    Estimate(Box<estimate::Arguments>),
    /// Find the largest batch, length or other value that fits a card
    Fit(Box<fit::Arguments>),
    /// Say which lines hold the memory, and what would make it less
    Explain(Box<explain::Arguments>),
    /// Run a workload once under a cap, or several together
    Run(run::Arguments),
    /// Fail a CI job if a workload is over its budget or its baseline
    Check(Box<check::Arguments>),
    /// Show results as a table, or as a page with a plan
    Report(report::Arguments),
    /// Show how two runs differ, as after a change of driver or code
    Compare(compare::Arguments),
    /// Say which cards fit, and how many to buy
    Plan(plan::Arguments),
    /// List the presets of --model
    Models(models::Arguments),
    /// Show what works on this machine, with a self-test
    Doctor(doctor::Arguments),
    /// Print a script that completes options in your shell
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

impl Command {
    /// Runs the subcommand. `command_line` describes them all, for the one that completes them.
    pub fn run(self, command_line: fn() -> clap::Command) -> Result<()> {
        match self {
            Self::Demo(arguments) => demo::run(arguments),
            Self::Find(arguments) => find::run(*arguments),
            Self::Estimate(arguments) => estimate::run(*arguments),
            Self::Fit(arguments) => fit::run(*arguments),
            Self::Explain(arguments) => explain::run(*arguments),
            Self::Run(arguments) => run::run(arguments),
            Self::Check(arguments) => check::run(*arguments),
            Self::Report(arguments) => report::run(arguments),
            Self::Compare(arguments) => compare::run(arguments),
            Self::Plan(arguments) => plan::run(arguments),
            Self::Models(arguments) => models::run(arguments),
            Self::Doctor(arguments) => doctor::run(arguments),
            Self::Completions(arguments) => completions::run(arguments, command_line()),
            Self::Keep(arguments) => keeper::keep(arguments),
            Self::Replay(arguments) => replay::run(arguments),
            Self::Pytest => pytest::serve(),
            Self::Sweep => janitor::sweep(),
            #[cfg(feature = "models")]
            Self::Model(arguments) => child::run(arguments),
            #[cfg(feature = "models")]
            Self::HostMemory(arguments) => host_memory::run(arguments),
            Self::SelfTest => doctor::self_test_workload(),
        }
    }
}
