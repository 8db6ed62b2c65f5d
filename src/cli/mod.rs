//! The command line as a whole: its help, and its errors. The subcommands are in `commands/`.
//!
//! `help.rs` lays out `-h` and `--help`, and `manual.rs` makes the reference of options from them.

mod help;
#[cfg(test)]
mod manual;
#[cfg(test)]
mod tests;

use crate::commands::Command;
use crate::io::secrets;
use crate::system::interrupt;
use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};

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
#[command(version, after_long_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

impl Cli {
    /// Every command and option, with the help laid out.
    fn described() -> clap::Command {
        help::laid_out(Self::command())
    }

    /// Parses the arguments. Exits on bad ones, as clap does, with a tip if `--` seems missing.
    pub fn read() -> Self {
        let matches = Self::described().try_get_matches();
        matches.and_then(|matches| Self::from_arg_matches(&matches)).unwrap_or_else(|mut error| {
            let is_stray_word = matches!(
                error.get(ContextKind::InvalidArg),
                Some(ContextValue::String(word)) if !word.starts_with('-')
            );
            if error.kind() == ErrorKind::UnknownArgument && is_stray_word {
                let tip = "put -- before the command to measure, as in: -- python3 infer.py";
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            } else if error.kind() == ErrorKind::UnknownArgument {
                // clap would advise passing a mistyped option on to the workload.
                error.remove(ContextKind::Suggested);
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
        self.command.run(Self::described)
    }
}
