//! `minvram completions`: a script that completes commands and options in a shell.

use crate::cli::{Cli, CompletionsArguments};
use crate::io::console;
use anyhow::Result;
use clap::{Arg, Command, CommandFactory, ValueHint};

pub fn completions(CompletionsArguments { shell }: CompletionsArguments) -> Result<()> {
    // The generators would offer the hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let shown = shown.map(|command| command.mut_args(without_file_names));
    let mut minvram = Command::new("minvram").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut minvram, "minvram", &mut script);
    console::say(String::from_utf8(script)?.trim_end())
}

/// Shells offer file names for any value that has no hint.
fn without_file_names(option: Arg) -> Arg {
    let may_be_a_file = option.is_positional() || ["model", "load"].contains(&option.get_id().as_str());
    let takes_a_value =
        option.get_action().takes_values() && option.get_num_args().is_none_or(|count| count.takes_values());
    let has_no_hint = takes_a_value && option.get_value_hint() == ValueHint::Unknown;
    if has_no_hint && !may_be_a_file { option.value_hint(ValueHint::Other) } else { option }
}
