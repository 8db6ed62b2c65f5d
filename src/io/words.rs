//! Small helpers for putting values into sentences and lists.

use textwrap::{Options, WordSplitter};

/// How many names [`some_of`] spells out.
const MOST_NAMED: usize = 3;

/// `value` as text, or an empty string if there is none.
pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A number with its noun, such as "1 card" and "2 cards".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The start of a list, such as "a, b, c and 4 more".
pub fn some_of(names: &[&str]) -> String {
    match names.len().saturating_sub(MOST_NAMED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..MOST_NAMED].join(", ")),
    }
}

/// `text` in lines of `width` columns. Lines end only at spaces, so that a path or a flag can be
/// copied whole.
pub fn wrapped(text: &str, width: usize) -> String {
    let options = Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(text, options)
}

/// A sort key that puts `batch=8` before `batch=32`.
pub fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs =
        name.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    // Of two numbers, the one with fewer digits is the smaller.
    let digits_in = |run: &[u8]| if run[0].is_ascii_digit() { run.len() } else { 0 };
    runs.map(|run| (digits_in(run), run.to_vec())).collect()
}

/// A workload's own figure, to five significant digits, but with all of its whole part.
pub fn figure(value: f64) -> String {
    let short = format!("{value:.4e}").parse().unwrap_or(value);
    if value.abs() < 1e5 { short } else { value.round() }.to_string()
}

/// An amount of copied data. It is in MB, so that it is not taken for memory that is held.
pub fn copied(bytes: u64) -> String {
    if bytes < 100_000 { counted(bytes, "byte") } else { format!("{:.1} MB", bytes as f64 / 1e6) }
}

#[cfg(test)]
mod tests {
    use super::wrapped;

    #[test]
    fn paths_and_flags_are_never_split() {
        assert_eq!(wrapped("add --allow-partial to it", 15), "add\n--allow-partial\nto it");
        assert_eq!(wrapped("see logs/trial-001.log", 10), "see\nlogs/trial-001.log");
    }
}
