//! `minvram completions`: prints a script that completes commands and options in a shell.

use crate::io::console;
use anyhow::Result;
use clap::{Arg, Args, Command, ValueHint};

const EXAMPLES: &str = "\
Examples:
  minvram completions bash > ~/.local/share/bash-completion/completions/minvram
  minvram completions zsh > ~/.zfunc/_minvram
  minvram completions fish > ~/.config/fish/completions/minvram.fish

Make the folder first. For zsh, it must be in fpath before compinit runs.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The shell to complete in
    #[arg(value_enum)]
    shell: clap_complete::Shell,
}

/// Prints the script for `all`, which is the whole command line.
pub fn run(Arguments { shell }: Arguments, all: Command) -> Result<()> {
    // The generators would offer the hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let shown = shown.map(|command| command.mut_args(without_file_names));
    let mut minvram = Command::new("minvram").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut minvram, "minvram", &mut script);
    console::say(String::from_utf8(script)?.trim_end())
}

/// Tells the shell that `option` takes no file, unless it may. Shells offer file names for any
/// value that has no hint.
fn without_file_names(option: Arg) -> Arg {
    let may_be_a_file =
        option.is_positional() || ["model", "load"].contains(&option.get_id().as_str());
    let takes_a_value = option.get_action().takes_values()
        && option.get_num_args().is_none_or(|count| count.takes_values());
    let has_no_hint = takes_a_value && option.get_value_hint() == ValueHint::Unknown;
    if has_no_hint && !may_be_a_file { option.value_hint(ValueHint::Other) } else { option }
}
