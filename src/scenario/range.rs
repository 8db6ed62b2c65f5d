//! The range of values that `fit` searches, and what they must fit.

use super::params::Param;
use crate::io::size::Mib;
use std::fmt::{self, Display};

/// What `fit` asks of a case: the largest value of `parameter` that fits `cap`, less the margin.
#[derive(Clone, Debug)]
pub struct FitGoal {
    pub parameter: String,
    pub range: ValueRange,
    pub cap: Mib,
}

/// The whole numbers from `low` to `high`, `step` apart. Both ends are among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueRange {
    pub low: u64,
    pub high: u64,
    pub step: u64,
}

impl ValueRange {
    /// Reads `LOW..HIGH` or `LOW..HIGH:STEP`. A high end between two steps is rounded down.
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "write LOW..HIGH or LOW..HIGH:STEP, such as 1..512";
        let (ends, step) = text.split_once(':').unwrap_or((text, "1"));
        let (low, high) = ends.split_once("..").ok_or(FORM)?;
        let number = |text: &str| match text.trim() {
            "" => Err(format!("a number is missing: {FORM}")),
            text => (text.parse::<u32>().map(u64::from))
                .map_err(|_| format!("{text:?} is no whole number from 0 to {}", u32::MAX)),
        };
        match (number(low)?, number(high)?, number(step)?) {
            (low, high, _) if low > high => {
                Err(format!("the range is reversed: write {high}..{low}"))
            }
            (.., 0) => Err("the step must be at least 1".into()),
            (low, high, step) => Ok(Self { low, high: high - (high - low) % step, step }),
        }
    }

    /// The same range without its values above `most`. It always keeps its lowest.
    pub fn up_to(self, most: u64) -> Self {
        let high = most.clamp(self.low, self.high);
        Self { high: high - (high - self.low) % self.step, ..self }
    }

    /// How many values it has.
    pub fn count(self) -> u64 {
        (self.high - self.low) / self.step + 1
    }
}

impl Display for ValueRange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}..{}", self.low, self.high)?;
        if self.step > 1 { write!(out, ":{}", self.step) } else { Ok(()) }
    }
}

impl Param {
    /// Its range or that range's mistake, if it seems meant as one. A path such as `../model` does not.
    pub fn range(&self) -> Option<Result<ValueRange, String>> {
        let text = self.values.iter().find(|it| it.contains("..") && !it.contains('/'))?;
        let range = match self.values.len() {
            1 => ValueRange::parse(text),
            _ => Err("a range cannot be part of a list".into()),
        };
        Some(range.map_err(|cause| format!("{}={}: {cause}", self.name, self.values.join(","))))
    }

    /// Whether a digit stands beside the `..` of a value, as in `1..` and unlike in `wait...`.
    pub fn has_a_digit_at_the_dots(&self) -> bool {
        let is_digit = |character: char| character.is_ascii_digit();
        let mut ends = self.values.iter().filter_map(|it| it.split_once(".."));
        ends.any(|(low, high)| low.trim().ends_with(is_digit) || high.trim().starts_with(is_digit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_ends_at_its_last_step() {
        let read = ["1..512", " 0 .. 9 : 4 ", "7..7", "512..131072:512"]
            .map(|text| ValueRange::parse(text).map(|range| (range.to_string(), range.count())));
        let expected = [("1..512", 512), ("0..8:4", 3), ("7..7", 1), ("512..131072:512", 256)];
        assert_eq!(read, expected.map(|(text, count)| Ok((text.into(), count))));
    }
}
