//! Reads one cell as the type that its column has, whichever locale wrote its numbers.

use crate::io::console::printable;
use regex::Regex;
use serde::de::value::Error;
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use std::borrow::Cow;

/// The largest number that a cell may hold. No figure is larger, and sums of these cannot overflow.
const LARGEST: f64 = u32::MAX as f64;
/// The thousands separators other than the point and the comma.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The decimal mark that a file uses.
#[derive(Clone, Copy, PartialEq)]
pub enum DecimalMark {
    Point,
    Comma,
    Unknown,
}

/// One cell's text, as a serde deserializer.
pub struct SheetCell<'a> {
    pub column: &'a str,
    pub text: &'a str,
    pub mark: DecimalMark,
}

impl DecimalMark {
    /// Infers the mark from a file's `text`. It settles only ambiguous numbers, such as 1,642.
    pub fn of(text: &str, delimiter: u8) -> Self {
        // With commas between cells and no quotes, no cell holds a comma. Saying so at once saves
        // compiling a pattern for each of the hundreds of files that a report may read.
        if delimiter == b',' && !text.contains('"') {
            return Self::Point;
        }
        let edge = if delimiter == b',' { "\"" } else { "[;\t|\r\n\"]" };
        // A whole cell shows which mark is the decimal one if it starts with a zero and that mark,
        // or has other than three digits after it.
        let shows = |decimal: char, group: char| {
            let number =
                format!("(0[{decimal}][0-9]+|[0-9{group}]+[{decimal}]([0-9]{{1,2}}|[0-9]{{4,}}))");
            Regex::new(&format!("{edge}{number}{edge}")).is_ok_and(|number| number.is_match(text))
        };
        if shows(',', '.') {
            Self::Comma
        } else if delimiter == b',' || shows('.', ',') {
            Self::Point
        } else {
            Self::Unknown
        }
    }
}

impl SheetCell<'_> {
    /// An error that names the column, and quotes the start of the cell.
    fn error(&self, cause: impl std::fmt::Display) -> Error {
        let start: String = printable(self.text).chars().take(60).collect();
        Error::custom(format!("{}: {start:?} {cause}", self.column))
    }

    /// The number's text with a decimal point and no thousands separators. Fails if ambiguous.
    fn plain(&self, is_whole: bool) -> Result<Cow<'_, str>, Error> {
        if self.text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(self.text.into());
        }
        // A spreadsheet puts an apostrophe before a number that it keeps as text.
        let text = self.text.trim_start_matches('\'');
        let Some(last) = text.rfind(['.', ',']) else {
            return self.ungrouped(text).map(Cow::from);
        };
        let (before, mark, after) = (&text[..last], &text[last..=last], &text[last + 1..]);
        // In 1,642 the last mark could separate thousands. In 0,642 or 1,64 it could not.
        let could_group =
            after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0');
        let other_mark = if mark == "," { DecimalMark::Point } else { DecimalMark::Comma };
        let could_be_decimal = self.mark != other_mark;
        // A whole number can have only zeros for decimals.
        let is_doubtful = if is_whole { after == "000" } else { self.mark == DecimalMark::Unknown };
        if could_group && could_be_decimal && is_doubtful {
            let small = format!("{before}.{after}");
            return Err(self.error(format!(
                "could be {} or {before}{after}: save it with no thousands separator, and not \
                 three decimals",
                small.trim_end_matches('0').trim_end_matches('.')
            )));
        }
        if before.contains(mark) || (could_group && (is_whole || !could_be_decimal)) {
            return self.ungrouped(text).map(Cow::from);
        }
        Ok(format!("{}.{after}", self.ungrouped(before)?).into())
    }

    /// `digits` without thousands separators. Fails unless each later group has three digits.
    fn ungrouped(&self, digits: &str) -> Result<String, Error> {
        let groups =
            || digits.split(|mark| GROUP_MARKS.contains(&mark) || mark == '.' || mark == ',');
        if groups().skip(1).all(|group| group.len() == 3) {
            Ok(groups().collect())
        } else {
            Err(self.error("is no number"))
        }
    }

    /// Reads a number from 0 to [`LARGEST`]. Unless it must be whole, it may be a percentage.
    fn number(&self, is_whole: bool) -> Result<f64, Error> {
        if let Some(percent) = self.text.strip_suffix('%').filter(|_| !is_whole) {
            let text = percent.trim_end_matches(['%', ' ', '\u{a0}']);
            return Ok(SheetCell { text, ..*self }.number(false)? / 100.0);
        }
        match self.plain(is_whole)?.parse::<f64>() {
            Ok(number) if !(0.0..=LARGEST).contains(&number) => Err(self.error("is out of range")),
            Ok(number) if is_whole && number.fract() != 0.0 => {
                Err(self.error("is no whole number"))
            }
            Ok(number) => Ok(number),
            Err(_) => Err(self.error("is no number")),
        }
    }
}

impl<'de> IntoDeserializer<'de> for SheetCell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for SheetCell<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.text.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.number(true)? as u64)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.number(false)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match words.iter().find(|word| word.eq_ignore_ascii_case(self.text)) {
            Some(word) => visitor.visit_enum(word.into_deserializer()),
            None => Err(self.error(format!("is none of {}", words.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 f32 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::*;

    fn read(text: &str, mark: DecimalMark, is_whole: bool) -> Result<f64, String> {
        SheetCell { column: "c", text, mark }.number(is_whole).map_err(|error| error.to_string())
    }

    #[test]
    fn a_whole_number_reads_the_same_in_every_locale() {
        for text in [
            "1642",
            "1,642",
            "1.642",
            "1 642",
            "1'642",
            "1642.0",
            "1642,00",
            "1.642,00",
            "1,642.00",
            "1.642E+03",
        ] {
            assert_eq!(
                [read(text, Point, true), read(text, Comma, true)],
                [Ok(1642.0), Ok(1642.0)],
                "{text}"
            );
        }
        assert_eq!(
            [read("2,000", Point, true), read("2.000", Comma, true)],
            [Ok(2000.0), Ok(2000.0)]
        );
    }

    #[test]
    fn the_files_own_mark_decides_a_decimal() {
        assert_eq!(
            [read("8,753", Comma, false), read("8,753", Point, false)],
            [Ok(8.753), Ok(8753.0)]
        );
        assert_eq!(
            [read("0,125", Point, false), read("12,5 %", Comma, false)],
            [Ok(0.125), Ok(0.125)]
        );
    }

    #[test]
    fn what_is_doubtful_is_refused() {
        let causes = [
            ("900.000", "900 or 900000"),
            ("16.5", "no whole"),
            ("1,6,42", "no number"),
            ("-3", "range"),
            ("inf", "range"),
            ("é.é", "no number"),
        ];
        for (text, cause) in causes {
            assert!(read(text, Point, true).unwrap_err().contains(cause), "{text}");
        }
    }
}
