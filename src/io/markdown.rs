//! Keeps text as text in GitHub's and GitLab's Markdown. Only code is safe there from links,
//! mentions and emoji.

use super::console::printable;
use itertools::Itertools;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// Prose or a cell. Any word that could be markup becomes code.
pub fn text(text: &str) -> String {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"^[(+≈]?[\p{Alphabetic}0-9]+([-',.][\p{Alphabetic}0-9]+|_[a-z]+)*[²?%]?\)?[,.:;]?$|^[×−–●≈?]?$",
        )
        .expect("the pattern is valid")
    });
    let is_plain = |word: &str| PLAIN.is_match(word) && !word.to_lowercase().contains("www.");
    let text = printable(text);
    let runs = text.split(' ').chunk_by(|word| is_plain(word));
    let run = |is_plain, words: String| match words.trim_end_matches([',', '.', ';']) {
        _ if is_plain => words,
        // A plus starts a list only at the start of a line.
        "+" if !text.trim_start().starts_with('+') => words,
        inner => code(inner) + &words[inner.len()..],
    };
    runs.into_iter().map(|(is_plain, mut words)| run(is_plain, words.join(" "))).join(" ")
}

pub fn list(items: &[String]) -> String {
    items.iter().map(|item| format!("- {}\n", text(item))).collect()
}

pub fn code(text: &str) -> String {
    let text = printable(text);
    let ticks = ticks(&text, 1);
    match &*text {
        "" => text,
        _ if ticks.len() > 1 => format!("{ticks} {text} {ticks}"),
        _ => format!("`{text}`"),
    }
}

pub fn block(text: &str) -> String {
    let ticks = ticks(text, 3);
    format!("{ticks}text\n{}\n{ticks}\n", text.lines().map(printable).join("\n"))
}

/// `figures` are the columns to align to the right.
pub fn header(names: &[impl AsRef<str>], figures: Range<usize>) -> String {
    let rules = (0..names.len()).map(|index| if figures.contains(&index) { "---:" } else { "---" });
    row(names) + &row(&rules.collect_vec())
}

/// A bar ends a cell even within code.
pub fn row(cells: &[impl AsRef<str>]) -> String {
    format!("| {} |\n", cells.iter().map(|cell| cell.as_ref().replace('|', "\\|")).join(" | "))
}

/// More backticks than `text` has in a row.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
