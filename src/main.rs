//! minvram finds how much GPU memory a workload really needs, by running it under smaller and
//! smaller caps.
//!
//! Each folder has one job, and uses only those that come after it here. Its
//! `mod.rs` is its tour.
//!
//! | folder | job |
//! | --- | --- |
//! | `cli` | reads the command line |
//! | `commands` | the subcommands: their arguments, their choice of trials, and their words |
//! | `advice` | what could make a workload need less, and how much must go for a card |
//! | `report` | lays out results and their plan as one page |
//! | `plan` | works out which cards the measured cases fit |
//! | `session` | takes each case of a run through its trials, and saves the answers |
//! | `results` | the records of a results folder, and reading them back |
//! | `warnings` | every warning that comes with an answer, and its words |
//! | `judge` | decides which trials can be believed, and what is over a limit; pure |
//! | `trial` | starts, watches and stops one process tree |
//! | `recording` | a run's requests for memory: who holds it, and a replay under every cap |
//! | `search` | chooses the next caps; pure |
//! | `scenario` | turns flags and files into cases, and declares the options |
//! | `models` | the built-in models |
//! | `cards` | the catalogue of cards, what they can run, and the size that a run is offered |
//! | `cap` | the methods that impose a cap |
//! | `render` | tables, Markdown, HTML pages and charts |
//! | `system` | GPUs, host memory, processes and signals |
//! | `io` | the console, files, sizes and errors |
//! | `ledger` | a trial's counters, in memory that its processes share |
//!
//! `src/preload/` is a crate of its own: the library that runs inside the workload. It shares only
//! `ledger`, and its tour is its `lib.rs`.

mod advice;
mod cap;
mod cards;
mod cli;
mod commands;
mod io;
mod judge;
// The preloaded library uses the half that the binary does not.
#[allow(dead_code)]
mod ledger;
#[cfg_attr(not(feature = "models"), path = "models/absent.rs")]
mod models;
mod plan;
mod recording;
mod render;
mod report;
mod results;
mod scenario;
mod search;
mod session;
mod system;
mod trial;
mod warnings;

use io::{console, exit};
use std::process::ExitCode;

fn main() -> ExitCode {
    match cli::Cli::read().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::note(format_args!("minvram: {error:#}"));
            ExitCode::from(exit::code(&error))
        }
    }
}
