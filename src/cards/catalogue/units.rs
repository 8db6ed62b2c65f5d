//! Reads a catalogue's numbers as people and nvidia-smi write them: `$0.25`, `10240 MiB`, `n/a`.

use regex::Regex;
use std::sync::LazyLock;

/// What a cell says in place of a number that is not known.
const UNKNOWN: [&str; 11] =
    ["n/a", "[n/a]", "#n/a", "na", "none", "null", "unknown", "tbd", "-", "–", "?"];
/// The names of rows that sum the others up, as [`crate::cards::target::spelling`] gives them.
pub const SUMS: [&str; 8] =
    ["total", "totals", "subtotal", "grandtotal", "sum", "average", "mean", "gesamt"];

/// A price: its number, with a currency before or after it, and then perhaps a period.
static PRICE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let currency = r"(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3})?";
    let number = r"[0-9.,](?:[0-9.,'\s]*[0-9])?";
    Regex::new(&format!(r"^({currency})\s*({number})\s*({currency})\s*(?:(?:/|per )\s*(\w+))?$"))
        .ok()
});

/// The number in the cell `text` of `column`, or the whole of any other cell.
pub fn bare<'t>(column: &str, text: &'t str) -> &'t str {
    let is_size = column.contains("mib") || column == "memory.total";
    match column {
        _ if !is_size && column != "price" => text,
        _ if UNKNOWN.iter().any(|word| word.eq_ignore_ascii_case(text)) => "",
        "price" => parts_of_price(text).map_or(text, |[_, number, ..]| number),
        _ => text.strip_suffix("MiB").unwrap_or(text).trim_end(),
    }
}

/// A price's currency, and the start of its period, so that `/h` is `per hour`. Either may be empty.
pub fn of_price(text: &str) -> [String; 2] {
    let [before, _, after, period] = parts_of_price(text).unwrap_or_default();
    let letters = if period.to_lowercase().starts_with('m') { 2 } else { 1 };
    [format!("{before}{after}"), period.to_lowercase().chars().take(letters).collect()]
}

fn parts_of_price(text: &str) -> Option<[&str; 4]> {
    let found = PRICE.as_ref()?.captures(text)?;
    Some([1, 2, 3, 4].map(|group| found.get(group).map_or("", |part| part.as_str())))
}
