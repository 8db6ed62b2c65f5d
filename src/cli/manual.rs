//! Writes the parts of the manual that the code already has: the options, and the warnings.
//!
//! The tests fail if a page is out of date. With `INSTA_UPDATE=always` they rewrite it, as they do a snapshot.

use super::{Cli, help};
use crate::warnings::WarningCode;
use clap::{Arg, Command};
use itertools::Itertools;
use std::fs;
use strum::{EnumMessage, IntoEnumIterator};

const START: &str = "<!-- generated -->\n";
const END: &str = "<!-- /generated -->";

fn require_up_to_date(page: &str, generated: &str) {
    let path = format!("{}/docs/reference/{page}", env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(&path).unwrap();
    let (before, after) = (text.split_once(START).unwrap().0, text.split_once(END).unwrap().1);
    let wanted = format!("{before}{START}{generated}{END}{after}");
    if std::env::var("INSTA_UPDATE").is_ok_and(|value| value == "always") {
        fs::write(&path, &wanted).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == wanted,
        "run: INSTA_UPDATE=always cargo test manual"
    );
}

/// Escapes the help's text for Markdown.
fn escaped(text: &str) -> String {
    text.replace('<', "\\<").replace('[', "\\[").replace('*', "\\*").replace('$', "\\$")
}

/// An option as it is typed, such as `--search guided|blind`.
fn usage(option: &Arg) -> String {
    let words = option.get_possible_values().into_iter().filter(|it| !it.is_hide_set());
    let value = match words.map(|it| it.get_name().to_owned()).join("|") {
        _ if !option.get_num_args().unwrap().takes_values() => String::new(),
        words if words.is_empty() => format!(" {}", option.get_value_names().unwrap()[0]),
        words => format!(" {words}"),
    };
    format!("`--{}{value}`", option.get_long().unwrap())
}

/// One option's line, from each command that `takes` it. Its first wording serves most of them.
fn option_line(takes: &[(&Command, &Arg)]) -> String {
    let wording = |it: &Arg| escaped(&it.get_long_help().or(it.get_help()).unwrap().to_string());
    let mut wordings = takes.iter().map(|(_, option)| wording(option)).unique();
    let names = |wanted: &dyn Fn(&Arg) -> bool| {
        takes.iter().filter(|it| wanted(it.1)).map(|it| it.0.get_name()).join(", ")
    };
    // Most options are for all four commands that search.
    let all = names(&|_| true).replace("find, fit, explain, check", "searches");
    let first = format!("- {} ({all}): {}.", usage(takes[0].1), wordings.next().unwrap());
    let others = wordings.map(|own| format!(" For {}: {own}.", names(&|it| wording(it) == own)));
    first + &others.format("").to_string() + "\n"
}

#[test]
fn the_reference_of_commands_and_options_is_that_of_the_help() {
    let mut cli = Cli::described();
    cli.build();
    let is_listed = |command: &&Command| !command.is_hide_set() && command.get_name() != "help";
    let commands = cli.get_subcommands().filter(is_listed).collect_vec();
    let line = |it: &&Command| format!("- `{}`: {}.\n", it.get_name(), it.get_about().unwrap());
    let mut page = commands.iter().map(line).join("");

    let order = |command: &&&Command| {
        ["find", "fit", "explain", "check"]
            .iter()
            .position(|it| *it == command.get_name())
            .unwrap_or(4)
    };
    let options = (commands.iter().sorted_by_key(order))
        .flat_map(|&command| command.get_arguments().map(move |option| (command, option)))
        .filter(|(_, it)| !it.is_hide_set() && it.get_long().is_some_and(|name| name != "help"))
        .into_group_map_by(|(_, it)| {
            help::place_of(it).unwrap_or_else(|| panic!("{it} has no heading"))
        });
    for ((heading, position), takes) in options.iter().sorted_by_key(|it| it.0) {
        if *position == 0 {
            page += &format!("\n## {}\n\n", help::HEADINGS[*heading].0);
        }
        page += &option_line(takes);
    }
    require_up_to_date("commands.md", &page);
}

#[test]
fn the_list_of_warnings_is_that_of_the_code() {
    let line = |code: WarningCode| format!("- `{code}`: {}.\n", code.meaning());
    assert!(WarningCode::iter().all(|code| code.get_message().is_some()), "each needs a title");
    assert!(WarningCode::iter().all(|code| !code.meaning().is_empty()), "each needs a meaning");
    let lines = WarningCode::iter().map(line).sorted().join("");
    require_up_to_date("results.md", &lines);
}
