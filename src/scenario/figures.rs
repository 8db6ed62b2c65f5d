//! The figures that a workload prints of itself: `--measure` takes them, and `--require` bounds them.

use super::option_values::parse_pattern;
use itertools::Itertools;
use regex::bytes::Regex;
use std::fmt::{self, Display};

const LONGEST_NAME: usize = 40;

/// A figure to take from the output: the first group of the pattern's last match.
#[derive(Clone, Debug)]
pub struct Measure {
    pub name: String,
    pub pattern: Regex,
}

/// A bound on a figure.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Requirement {
    pub name: String,
    /// Whether the figure must stay under the bound. If not, it must stay over it.
    is_upper: bool,
    /// Whether a figure that equals the bound passes.
    is_inclusive: bool,
    bound: f64,
    /// Whether the bound is a multiple of the control's figure.
    pub is_relative: bool,
}

impl Measure {
    /// Reads `NAME=REGEX`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, pattern) =
            text.split_once('=').ok_or("write it like 'latency=took ([0-9.]+) ms'")?;
        let (name, pattern) = (parse_name(name)?, parse_pattern(pattern)?);
        if pattern.captures_len() < 2 {
            return Err("its pattern has no group. Put brackets round the number: ([0-9.]+)".into());
        }
        Ok(Self { name, pattern })
    }
}

impl Requirement {
    /// Reads a bound such as `NAME<=25`, or `NAME>=0.9x` for one that follows the control.
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "write it like 'latency<=25', or 'speed>=0.9x' for times the control's";
        let (name, rest) = text.split_at(text.find(['<', '>']).ok_or(FORM)?);
        let is_upper = rest.starts_with('<');
        let is_inclusive = rest[1..].starts_with('=');
        let number = if is_inclusive { &rest[2..] } else { &rest[1..] };
        let factor = number.trim().strip_suffix(['x', 'X']);
        let bound = number_in(factor.unwrap_or(number)).ok_or(FORM)?;
        let (name, is_relative) = (parse_name(name)?, factor.is_some());
        let requirement = Self { name, is_upper, is_inclusive, bound, is_relative };
        if is_relative && (bound <= 0.0 || !requirement.allows(1.0, 1.0)) {
            return Err(
                "the control itself would miss it. Use a factor between 0 and 1 after >=, \
                        or one above 1 after <="
                    .into(),
            );
        }
        Ok(requirement)
    }

    /// Its bound, with 1 if that is an upper bound and -1 if it is a lower one. Returns `None` for a
    /// bound that is a multiple of the control's figure.
    pub fn fixed_bound(&self) -> Option<(f64, f64)> {
        (!self.is_relative).then_some((self.bound, if self.is_upper { 1.0 } else { -1.0 }))
    }

    /// Whether `value` meets it, where a control's figure is `control`.
    pub fn allows(&self, value: f64, control: f64) -> bool {
        // The slack is added to the control's figure, so that a factor also works on a negative one.
        let slack = (self.bound - 1.0) * control.abs();
        let bound = if self.is_relative { control + slack } else { self.bound };
        let is_within = if self.is_upper { value < bound } else { value > bound };
        is_within || (self.is_inclusive && value == bound)
    }
}

impl Display for Requirement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let side = if self.is_upper { "<" } else { ">" };
        let equal = if self.is_inclusive { "=" } else { "" };
        let times = if self.is_relative { "x" } else { "" };
        write!(out, "{}{side}{equal}{}{times}", self.name, self.bound)
    }
}

/// Rejects a figure that is measured twice, and a requirement on one that is not measured.
pub fn check(measures: &[Measure], requirements: &[Requirement]) -> Result<(), String> {
    let names = || measures.iter().map(|measure| &measure.name);
    if let Some(name) = names().duplicates().next() {
        return Err(format!("--measure names {name} twice"));
    }
    let Some(unknown) = requirements.iter().find(|each| !names().contains(&each.name)) else {
        return Ok(());
    };
    let remedy = match measures {
        [] => format!("Add --measure '{}=REGEX'", unknown.name),
        _ => format!("The figures are: {}", names().join(", ")),
    };
    Err(format!("--require '{unknown}' names a figure that no --measure takes. {remedy}"))
}

/// Reads a finite number, such as `12`, `0.5` or `1e3`.
pub fn number_in(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// Trims a figure's name, and checks its length and characters.
fn parse_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let is_plain = name.starts_with(char::is_alphabetic)
        && name.chars().all(|letter| letter.is_alphanumeric() || "_-./".contains(letter));
    match is_plain && name.chars().count() <= LONGEST_NAME {
        true => Ok(name.into()),
        false => Err(format!(
            "a figure's name starts with a letter, and has up to {LONGEST_NAME} letters, digits \
             and _-./"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_holds_on_its_own_side() {
        let cases = [
            ("a<=25", [24.0, 25.0], 25.1),
            ("a < 25", [-1.0, 24.9], 25.0),
            ("a>=0.5x", [100.0, 50.0], 49.0),
            ("a<1.5X", [100.0, 149.0], 150.0),
        ];
        for (text, good, bad) in cases {
            let allows = |value| Requirement::parse(text).unwrap().allows(value, 100.0);
            assert_eq!((good.map(allows), allows(bad)), ([true; 2], false), "{text}");
        }
    }

    #[test]
    fn a_bound_that_cannot_work_is_refused() {
        for text in ["a", "a=3", "<=3", "a<=", "a<=nan", "a<==3", "a>=1.1x", "a<1x", "a>=-1x"] {
            assert!(Requirement::parse(text).is_err(), "{text}");
        }
    }
}
