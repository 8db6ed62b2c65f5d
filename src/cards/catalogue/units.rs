//! Takes the units off a catalogue's numbers, as people and nvidia-smi write them: `$0.25/h`,
//! `10240 MiB`. A cell that this file does not recognise is left whole, and its error then quotes it.

use regex::Regex;
use std::sync::LazyLock;

/// The ways to write a period of time. Any other word is compared as it is written.
const PERIODS: [&[&str]; 7] = [
    &["second", "seconds", "sec", "s"],
    &["minute", "minutes", "min"],
    &["hour", "hours", "hr", "hrs", "h"],
    &["day", "days", "d"],
    &["week", "weeks", "wk", "w"],
    &["month", "months", "mo"],
    &["year", "years", "yr", "y"],
];

/// Matches a price: its number, with a currency before or after it, and then perhaps a period.
static PRICE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let currency = r"(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3})?";
    let number = r"[0-9.,](?:[0-9.,'\s]*[0-9])?";
    Regex::new(&format!(r"^({currency})\s*({number})\s*({currency})\s*(?:(?:/|per )\s*(\w+))?$"))
        .ok()
});

/// The parts of a price such as `$0.25/h`. One that is not written is empty.
#[derive(Default)]
struct WrittenPrice<'a> {
    number: &'a str,
    currency: String,
    /// The period in lower case, by its first name in [`PERIODS`] if it is there.
    period: String,
}

impl<'a> WrittenPrice<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let found = PRICE.as_ref()?.captures(text)?;
        let [currency_before, number, currency_after, period] =
            [1, 2, 3, 4].map(|group| found.get(group).map_or("", |part| part.as_str()));
        let period = period.to_lowercase();
        let known_period = PERIODS.into_iter().find(|names| names.contains(&&*period));
        Some(Self {
            number,
            currency: format!("{currency_before}{currency_after}"),
            period: known_period.map_or(period, |names| names[0].to_owned()),
        })
    }
}

/// The currency and the period of a file's prices. Each is empty until a price has shown it.
#[derive(Default)]
pub struct PriceUnits {
    currency: String,
    period: String,
}

impl PriceUnits {
    /// Takes in the next price cell. Fails on a word in place of a price, and on a currency or a
    /// period that differs from an earlier one, since such prices cannot be compared.
    pub fn admit(&mut self, text: &str) -> Result<(), String> {
        if !text.is_empty() && !text.contains(char::is_numeric) && !says_not_available(text) {
            return Err(format!(
                "the price {text:?} is not a number. If it is not known, leave it empty or write n/a"
            ));
        }
        let price = WrittenPrice::parse(text).unwrap_or_default();
        for (earlier, unit, how) in
            [(&mut self.currency, price.currency, "in"), (&mut self.period, price.period, "per")]
        {
            if earlier.is_empty() {
                *earlier = unit;
            } else if !unit.is_empty() && unit != *earlier {
                return Err(format!(
                    "the price {text:?} is {how} {unit}, and those above it are {how} {earlier}. \
                     Write all prices in one currency, and for one period"
                ));
            }
        }
        Ok(())
    }
}

/// The number in the cell `text`, if `column` has sizes or prices. Any other cell is left whole.
pub fn without_unit<'t>(column: &str, text: &'t str) -> &'t str {
    let is_size = column.contains("mib") || column == "memory.total";
    match column {
        _ if !is_size && column != "price" => text,
        _ if says_not_available(text) => "",
        "price" => WrittenPrice::parse(text).map_or(text, |price| price.number),
        _ => text.strip_suffix("MiB").unwrap_or(text).trim_end(),
    }
}

/// Whether `text` is `n/a`, in any case and punctuation: nvidia-smi writes `[N/A]`, a spreadsheet
/// `#N/A`, and R `NA`.
fn says_not_available(text: &str) -> bool {
    text.replace(|character: char| !character.is_alphanumeric(), "").eq_ignore_ascii_case("na")
}
