//! Finds how much GPU memory a workload really needs.

mod cap;
mod cli;
mod commands;
mod compare;
mod gate;
mod io;
// The preloaded library uses the half that the binary does not.
#[allow(dead_code)]
mod ledger;
mod measure;
mod models;
mod plan;
mod report;
mod results;
mod scenario;
mod search;
mod system;
mod trial;

use cli::{Cli, Command};
use io::{console, exit};
use std::process::ExitCode;

fn main() -> ExitCode {
    let result = match Cli::read().command {
        Command::Demo(arguments) => commands::demo::demo(arguments),
        Command::Find(arguments) => commands::find::find(*arguments),
        Command::Run(arguments) => commands::run::run(arguments),
        Command::Check(arguments) => commands::check::check(*arguments),
        Command::Report(arguments) => commands::report::report(arguments),
        Command::Compare(arguments) => commands::compare::compare(arguments),
        Command::Plan(arguments) => commands::plan::plan(arguments),
        Command::Models => commands::models::models(),
        Command::Doctor(arguments) => commands::doctor::doctor(arguments),
        Command::Completions(arguments) => commands::completions::completions(arguments),
        Command::Keep(arguments) => trial::keeper::keep(arguments),
        Command::Model(arguments) => models::child::run(arguments),
        Command::SelfTest => commands::doctor::self_test_workload(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::note(format_args!("minvram: {error:#}"));
            ExitCode::from(exit::code(&error))
        }
    }
}
