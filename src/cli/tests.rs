//! The parser accepts every command that the docs and `--help` show.

use super::Cli;
use clap::{CommandFactory, Parser};
use itertools::Itertools;
use std::fs;
use std::path::Path;

/// The arguments of each line that runs minvram, up to a comment, a pipe or a redirection.
fn commands_in(script: &str) -> Vec<Vec<String>> {
    let command = |line: &str| {
        let words = shlex::split(line)?.into_iter();
        let is_before = |word: &String| word != "minvram";
        let is_its_own = |word: &String| !["|", ">", "&&"].contains(&word.as_str());
        Some(words.skip_while(is_before).take_while(is_its_own).collect_vec())
    };
    let script = script.replace("\\\n", " ");
    let runs_it = |line: &&str| {
        let starts = [
            "minvram ",
            "$ minvram ",
            "- minvram ",
            "run: minvram ",
            "- run: minvram ",
            "git bisect run ",
        ];
        starts.iter().any(|start| line.starts_with(start)) || line.contains("&& minvram ")
    };
    script.lines().map(str::trim).filter(runs_it).map(|line| command(line).expect(line)).collect()
}

fn assert_accepted(command: &[String]) {
    if let Err(error) = Cli::try_parse_from(command) {
        panic!("{}\n{error}", command.join(" "));
    }
}

#[test]
fn every_command_has_examples_that_it_accepts() {
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let examples =
            commands_in(&command.get_after_help().map(ToString::to_string).unwrap_or_default());
        assert!(
            examples.iter().any(|words| words[1] == command.get_name()),
            "{}",
            command.get_name()
        );
        examples.iter().for_each(|words| assert_accepted(words));
    }
}

#[test]
fn every_command_in_the_docs_is_accepted() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = ["docs", "docs/ci", "docs/guides", "docs/method", "docs/reference"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(root.join(folder)).unwrap());
    let mut commands = Vec::new();
    for path in files.map(|file| file.unwrap().path()).chain([root.join("README.md")]) {
        let text = || fs::read_to_string(&path).unwrap();
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("md") => {
                commands.extend(text().split("```").skip(1).step_by(2).flat_map(commands_in))
            }
            Some("yml") => commands.extend(commands_in(&text())),
            _ => {}
        }
    }
    assert!(commands.len() > 30, "only {} were found", commands.len());
    commands.iter().for_each(|words| assert_accepted(words));
}
