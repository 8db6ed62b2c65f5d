//! Lays out the help: `-h` is one screen, and `--help` has every option under a heading.
//!
//! An option is worded once, where it is declared. `-h` shows only the first sentence of that.

use clap::{Arg, Command};

/// The options that most people need, which `-h` shows. A command that is not here shows them all.
const USUAL: [(&str, &str); 8] = [
    ("find", "model param like out json for repeats jobs host-memory runtime"),
    ("estimate", "model param like out json python"),
    ("fit", "like cap param model estimate out json for jobs runtime"),
    ("explain", "model param like try estimate html out json for"),
    ("run", "cap like copies together model param"),
    ("check", "budget baseline update tolerance metric like estimate junit model for"),
    ("report", "html markdown json gpus replicas price"),
    ("plan", "gpus replicas price enforced case emit csv"),
];

/// The headings of `--help` and of the manual, in their order, each with its options.
pub const HEADINGS: [(&str, &str); 9] = [
    ("What to measure", "model param name runtime python engine-args device shard list estimate"),
    ("Limits and cards", "cap like catalogue budget baseline update tolerance metric margin"),
    ("Explaining and running", "try peak copies together"),
    ("Planning", "gpus replicas price enforced case emit shards-per-gpu"),
    ("Output", "out resume json html markdown csv folded junit bencher github-benchmark"),
    ("The search", "for repeats jobs step max host-memory verify search no-replay thorough"),
    ("What counts as a pass", "allow-partial expect reject max-slowdown measure require"),
    ("Servers", "ready-url load settle"),
    ("How a trial runs", "method gpu timeout cold prepare allow-writes"),
];

/// How many of a command's examples `-h` shows.
const USUAL_EXAMPLES: usize = 2;

/// `command` with the help of each of its subcommands laid out.
pub fn laid_out(command: Command) -> Command {
    command.mut_subcommands(|command| {
        match USUAL.iter().find(|(name, _)| *name == command.get_name()) {
            Some((_, usual)) => with_few_examples(command).mut_args(|it| shortened(it, usual)),
            None => command,
        }
    })
}

/// The position in [`HEADINGS`] of `option`'s heading, and its own position under that.
pub fn place_of(option: &Arg) -> Option<(usize, usize)> {
    let position = |names: &str| names.split(' ').position(|it| Some(it) == option.get_long());
    HEADINGS.iter().enumerate().find_map(|(at, (_, names))| Some((at, position(names)?)))
}

/// Gives `option` its first sentence for `-h`, or hides it there unless it is among the `usual`.
fn shortened(option: Arg, usual: &str) -> Arg {
    let whole = option.get_help().cloned().unwrap_or_default().to_string();
    let first = whole.split(". ").next().and_then(|it| it.split(" [default").next());
    let is_usual = usual.split(' ').any(|name| Some(name) == option.get_long());
    let option = option.help(first.unwrap_or_default().to_owned()).long_help(whole);
    match place_of(&option).filter(|_| !is_usual) {
        Some((heading, order)) => {
            option.hide_short_help(true).help_heading(HEADINGS[heading].0).display_order(order)
        }
        None => option.hide_short_help(!is_usual),
    }
}

fn with_few_examples(command: Command) -> Command {
    let all = command.get_after_help().cloned().unwrap_or_default().to_string();
    let end = all.match_indices("\n  minvram ").nth(USUAL_EXAMPLES).map_or(all.len(), |it| it.0);
    command.after_help(all[..end].to_owned()).after_long_help(all)
}
