//! `minvram completions`: a script that completes commands and options in a shell.

use crate::cli::{Cli, CompletionsArguments};
use crate::console;
use anyhow::Result;
use clap::{Command, CommandFactory};

pub fn completions(CompletionsArguments { shell }: CompletionsArguments) -> Result<()> {
    // The generators would offer the hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut minvram = Command::new("minvram").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut minvram, "minvram", &mut script);
    console::say(String::from_utf8(script)?.trim_end())
}
