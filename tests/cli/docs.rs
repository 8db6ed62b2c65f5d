//! The docs name every column and option, and nothing that is not there.

use crate::bench::{Bench, ROOT};
use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Each with its text.
pub fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "guides", "reference", "method"];
    let files = folders.iter().flat_map(|it| fs::read_dir(format!("{ROOT}/docs/{it}")).unwrap());
    let paths = files.map(|file| file.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let read = |path: PathBuf| (path.clone(), fs::read_to_string(path).unwrap());
    paths.chain([Path::new(ROOT).join("README.md")]).map(read).collect()
}

/// What the first group of `pattern` matches.
fn matches(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// The names in the first column of the first table after `lead`.
fn listed(page: &str, lead: &str) -> BTreeSet<String> {
    let lines =
        page[page.find(lead).expect(lead)..].lines().skip_while(|line| !line.starts_with("| ---"));
    let cells = lines.map_while(|line| line.strip_prefix('|')?.split('|').next());
    matches("`([a-z_]+)`", &cells.collect::<String>())
}

fn set<'a>(names: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    names.cloned().collect()
}

#[test]
fn the_documented_columns_are_those_that_are_written() {
    let (bench, page) = (Bench::new(), include_str!("../../docs/reference/results.md"));
    let summary = bench.find("--repeats 1 -- workload context");
    let trial = bench.trials().remove(0);
    let sample = bench.rows(&format!("out/{}", trial.text("timeline"))).remove(0);
    assert_eq!(listed(page, "## `summary.csv`"), set(summary.columns()));
    assert_eq!(listed(page, "## `trials.csv`"), set(trial.columns()));
    assert_eq!(
        matches("`([a-z_]+)`", page.split("## A timeline").nth(1).unwrap()),
        set(sample.columns())
    );
}

#[test]
fn the_documented_columns_and_kinds_are_those_of_an_explanation() {
    let (bench, page) = (Bench::new(), include_str!("../../docs/reference/explain.md"));
    let line = format!("explain --out out '{ROOT}/tests/fixtures/results-with-stacks'");
    bench.minvram(&line).expect(0, "");
    let rows = bench.rows("out/explain.csv");
    assert_eq!(listed(page, "| column"), set(rows[0].columns()));
    let line = format!("explain --out vllm '{ROOT}/tests/fixtures/results-on-vllm'");
    bench.minvram(&line).expect(0, "");
    let rows = rows.into_iter().chain(bench.rows("vllm/explain.csv"));
    assert_eq!(listed(page, "| kind"), rows.map(|row| row.text("kind").into()).collect());
}

#[test]
fn the_documented_columns_are_those_of_fit_and_of_a_run_together() {
    let bench = Bench::new();
    bench
        .minvram("fit --out f --cap 1GiB --param n=1..2 -- workload context alloc:{n}")
        .expect(0, "");
    bench.minvram("run --together --out t --cap 1GiB -- workload context").expect(0, "");
    let [fit, together] =
        ["f/fit.csv", "t/together.csv"].map(|it| set(bench.rows(it)[0].columns()));
    assert_eq!(listed(include_str!("../../docs/reference/fit.md"), "## `fit.csv`"), fit);
    assert_eq!(
        listed(include_str!("../../docs/reference/together.md"), "## `together.csv`"),
        together
    );
}

#[test]
fn the_documented_fields_are_those_of_a_verdict() {
    let verdict = Bench::new().check("--budget 1GiB -- workload context launch", 0);
    let documented = listed(include_str!("../../docs/reference/check.md"), "| field of `--json`");
    assert_eq!(documented, set(verdict.as_object().unwrap().keys()));
}

#[test]
fn the_documented_columns_and_fields_are_those_of_a_plan_and_a_comparison() {
    let (bench, page) = (Bench::new(), include_str!("../../docs/reference/planning.md"));
    bench.find("--repeats 1 -- workload context");
    let changes: serde_json::Value =
        serde_json::from_str(&bench.minvram("compare out out --json").stdout).unwrap();
    assert_eq!(listed(page, "## `--csv`"), set(bench.plan("out")[0].columns()));
    assert_eq!(
        listed(include_str!("../../docs/reference/reports.md"), "## Comparing two runs"),
        set(changes[0].as_object().unwrap().keys())
    );
}

#[test]
fn the_documented_commands_and_options_are_those_of_the_help() {
    let (bench, page) = (Bench::new(), include_str!("../../docs/reference/commands.md"));
    let mut commands = matches(r"(?m)^  ([a-z]+)  +[A-Z]", &bench.minvram("--help").stdout);
    assert!(commands.remove("help"));
    assert_eq!(matches("(?m)^## `minvram ([a-z]+)", page), commands);
    let help: String =
        commands.iter().map(|command| bench.minvram(&format!("{command} --help")).stdout).collect();
    let reference = page.split("## Containers").next().unwrap();
    assert_eq!(
        matches("[`\\[( ](--[a-z][a-z-]*)", reference),
        matches("(?m)^      (--[a-z-]+)", &help)
    );
}

#[test]
fn every_link_and_path_leads_somewhere() {
    let anchors = |text: &str| {
        let anchor = |title: &String| {
            title.to_lowercase().replace(['`', '\'', ',', '.', ':'], "").replace(' ', "-")
        };
        matches("(?m)^#+ (.*)", text).iter().map(anchor).collect::<Vec<_>>()
    };
    for (path, text) in pages() {
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && !dest_url.starts_with("https:")
            {
                let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
                let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
                let has_anchor =
                    || anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.into());
                assert!(
                    target.exists() && (anchor.is_empty() || has_anchor()),
                    "{path:?}: {dest_url}"
                );
            }
        }
        for named in matches(r#"[`" ]((?:src|tests|bench|scenarios|docs)/[\w./-]*)"#, &text) {
            assert!(
                Path::new(ROOT).join(named.trim_end_matches('.')).exists(),
                "{path:?}: {named}"
            );
        }
    }
}

#[test]
fn every_scenario_key_and_model_parameter_is_documented() {
    let bench = Bench::new();
    bench.write("s.toml", "unknown = 1");
    let lists = [
        ("s.toml", "allowed here are ", include_str!("../../docs/reference/scenarios.md")),
        (
            "--model resnet18 --param unknown=1",
            "model takes ",
            include_str!("../../docs/reference/models.md"),
        ),
    ];
    for (line, lead, page) in lists {
        let stderr = bench.refuses(line, 2, lead).stderr;
        for word in stderr.split(lead).nth(1).unwrap().trim().split(", ") {
            assert!(page.contains(&format!("`{word}`")), "{word}");
        }
    }
}
