//! Writes Markdown for GitHub and GitLab, in which a user's text must not turn into markup. Only
//! code spans are safe there from links, mentions and emoji.

use crate::io::console::printable;
use itertools::Itertools;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// Escapes prose or a cell: any word that could be markup becomes code.
pub fn text(text: &str) -> String {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"^[(+≈]?[\p{Alphabetic}0-9]+([-',.][\p{Alphabetic}0-9]+|_[a-z]+)*[²?%]?\)?[,.:;]?$",
            r"|^[×−–●≈?]?$",
        ))
        .expect("the pattern is valid")
    });
    let is_plain = |word: &str| PLAIN.is_match(word) && !word.to_lowercase().contains("www.");
    let text = printable(text);
    // Neighbouring words that are not plain share one code span, less the punctuation at its end.
    let runs = text.split(' ').chunk_by(|word| is_plain(word));
    let run = |is_plain, words: String| match words.trim_end_matches([',', '.', ';']) {
        _ if is_plain => words,
        // A plus starts a list only at the start of a line.
        "+" if !text.trim_start().starts_with('+') => words,
        inner => code(inner) + &words[inner.len()..],
    };
    runs.into_iter().map(|(is_plain, mut words)| run(is_plain, words.join(" "))).join(" ")
}

/// A bulleted list of escaped items.
pub fn list(items: &[String]) -> String {
    items.iter().map(|item| format!("- {}\n", text(item))).collect()
}

/// `text` as inline code, whatever backticks it holds.
pub fn code(text: &str) -> String {
    let text = printable(text);
    let ticks = ticks(&text, 1);
    match &*text {
        "" => text,
        _ if ticks.len() > 1 => format!("{ticks} {text} {ticks}"),
        _ => format!("`{text}`"),
    }
}

/// `text` as a fenced block, whatever backticks it holds.
pub fn block(text: &str) -> String {
    let ticks = ticks(text, 3);
    format!("{ticks}text\n{}\n{ticks}\n", text.lines().map(printable).join("\n"))
}

/// A table's header and the rule under it. The columns in `figures` are aligned to the right.
pub fn header(names: &[impl AsRef<str>], figures: Range<usize>) -> String {
    let rules = (0..names.len()).map(|index| if figures.contains(&index) { "---:" } else { "---" });
    row(names) + &row(&rules.collect_vec())
}

/// A table's row. It escapes bars, which end a cell even within code.
pub fn row(cells: &[impl AsRef<str>]) -> String {
    format!("| {} |\n", cells.iter().map(|cell| cell.as_ref().replace('|', "\\|")).join(" | "))
}

/// A fence for `text`: more backticks than it has in a row, and at least `least`.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
