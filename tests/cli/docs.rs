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
    paths
        .chain(["README.md", "CHANGELOG.md"].map(|it| Path::new(ROOT).join(it)))
        .map(read)
        .collect()
}

/// What the first group of `pattern` matches.
fn matches(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// The names that the items of the first list after `lead` begin with.
fn listed(page: &str, lead: &str) -> BTreeSet<String> {
    let lines = page[page.find(lead).expect(lead)..].lines().skip_while(|it| !it.starts_with("- "));
    let names = lines.map_while(|line| line.strip_prefix("- ")?.split(": ").next());
    matches("`([a-z_]+)`", &names.collect::<String>())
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
    assert_eq!(listed(page, "## A timeline"), set(sample.columns()));
}

#[test]
fn the_documented_columns_and_kinds_are_those_of_an_explanation() {
    let (bench, page) = (Bench::new(), include_str!("../../docs/reference/explain.md"));
    let line = format!("explain --out out '{ROOT}/tests/fixtures/results-with-stacks'");
    bench.minvram(&line).expect(0, "");
    let rows = bench.rows("out/explain.csv");
    assert_eq!(listed(page, "## Files"), set(rows[0].columns()));
    let line = format!("explain --out vllm '{ROOT}/tests/fixtures/results-on-vllm'");
    bench.minvram(&line).expect(0, "");
    let rows = rows.into_iter().chain(bench.rows("vllm/explain.csv"));
    assert_eq!(listed(page, "## Kinds"), rows.map(|row| row.text("kind").into()).collect());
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
        listed(include_str!("../../docs/reference/planning.md"), "## Running programs together"),
        together
    );
}

#[test]
fn the_documented_fields_are_those_of_a_verdict() {
    let verdict = Bench::new().check("--budget 1GiB -- workload context launch", 0);
    let documented = listed(include_str!("../../docs/reference/check.md"), "## Outputs");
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
        listed(page, "## Reports and comparisons"),
        set(changes[0].as_object().unwrap().keys())
    );
}

#[test]
fn the_manual_is_short_and_each_guide_is_one_screen() {
    let (pages, is_a_guide) = (pages(), |path: &Path| path.parent().unwrap().ends_with("guides"));
    let words: usize = pages.iter().map(|(_, text)| text.split_whitespace().count()).sum();
    assert!(words <= 22_000, "{words} words");
    for (path, text) in pages.iter().filter(|(path, _)| is_a_guide(path)) {
        assert!(text.lines().count() <= 40, "{path:?}");
    }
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
        for named in matches(r#"[`" ]((?:src|tests|bench|scenarios|docs|python)/[\w./-]*)"#, &text)
        {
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
    let allowed = |line, lead| {
        let stderr = bench.refuses(line, 2, lead).stderr;
        Vec::from_iter(stderr.split(lead).nth(1).unwrap().trim().split(", ").map(String::from))
    };
    for key in allowed("s.toml", "allowed here are ") {
        let page = include_str!("../../docs/reference/scenarios.md");
        assert!(page.contains(&format!("`{key}`")), "{key}");
    }
    for name in allowed("--model resnet18 --param unknown=1", "model takes ") {
        assert!(
            include_str!("../../docs/reference/models.md").contains(&format!("`{name}`")),
            "{name}"
        );
    }
}
