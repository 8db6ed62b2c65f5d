//! The types of the options' values, and how each is read from a flag or a scenario file.

use super::template::{PORT, Template};
use crate::io::size::{self, Mib};
use crate::models::Values;
use clap::ValueEnum;
use itertools::Itertools;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use ureq::http::Uri;

/// The most that `--jobs` may be. Each trial keeps some ten files open, and a process is usually
/// limited to 1,024.
pub const MOST_JOBS: usize = 64;

/// The most trials to run at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jobs {
    Auto,
    AtMost(usize),
}

/// How a search chooses its caps.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Follows what the trials' allocations show, and looks for failing windows
    Guided,
    /// Plain bisection
    Blind,
}

/// The figure that `check` holds to a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The lowest cap under which the workload passes
    #[default]
    Minimum,
    /// What the workload takes when nothing limits it
    Peak,
}

/// How far a case may grow over its baseline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    Size(Mib),
    Percent(f64),
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::Minimum => "minimum",
            Self::Peak => "peak",
        }
    }
}

impl Tolerance {
    /// Reads a percentage or a size. Only zero needs no unit.
    pub fn parse(text: &str) -> Result<Self, String> {
        let Some(number) = text.trim().strip_suffix('%') else {
            return match text.trim().parse::<f64>() {
                Ok(0.0) => Ok(Self::Size(0)),
                Ok(_) => {
                    Err("it has no unit: write a percentage or a size, such as 2% or 64MiB".into())
                }
                Err(_) => size::parse_margin(text).map(Self::Size),
            };
        };
        let percent = number.trim().parse().ok().filter(|percent| (0.0..=1000.0).contains(percent));
        percent
            .map(Self::Percent)
            .ok_or("write a percentage from 0 to 1000, such as 2% or 0.5%".into())
    }

    /// The growth that it allows over `mib`.
    pub fn over(self, mib: Mib) -> Mib {
        match self {
            Self::Size(size) => size,
            // The small addition makes 0.7% of 1000 come to 7, and not to 6.999.
            Self::Percent(percent) => (mib as f64 * percent / 100.0 + 1e-6) as Mib,
        }
    }
}

/// Takes any text as it is.
pub fn parse_text(text: &str) -> Result<String, String> {
    Ok(text.into())
}

/// Reads one of `T`'s variants by its name, in any letter case.
pub fn parse_word<T: ValueEnum>(text: &str) -> Result<T, String> {
    let words = || T::value_variants().iter().filter_map(T::to_possible_value);
    T::from_str(text.trim(), true).map_err(|_| {
        format!("it must be one of {}", words().map(|word| word.get_name().to_owned()).join(", "))
    })
}

/// Checks arguments that are written as for a shell. No shell ever reads them.
pub fn parse_arguments(text: &str) -> Result<String, String> {
    match shlex::split(text) {
        None => Err("a quote is not closed".into()),
        Some(words) if words.first().is_some_and(|word| word.starts_with('-')) => parse_text(text),
        Some(_) => Err("start with an option, as in '--kv-cache-dtype fp8'".into()),
    }
}

pub fn parse_switch(text: &str) -> Result<bool, String> {
    text.trim().to_ascii_lowercase().parse().map_err(|_| "it must be true or false".into())
}

pub fn parse_repeats(text: &str) -> Result<u32, String> {
    let repeats = text.trim().parse().ok().filter(|repeats| (1..=100).contains(repeats));
    repeats.ok_or("it must be a whole number from 1 to 100".into())
}

pub fn parse_jobs(text: &str) -> Result<Jobs, String> {
    match text.trim().parse() {
        Ok(jobs @ 1..=MOST_JOBS) => Ok(Jobs::AtMost(jobs)),
        _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Jobs::Auto),
        _ => Err(format!("it must be auto, or a whole number from 1 to {MOST_JOBS}")),
    }
}

pub fn parse_time(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|error| format!("{error} (write it like 90s or 10m)"))
}

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    let time = parse_time(text)?;
    if time.is_zero() { Err("it must be longer than zero".into()) } else { Ok(time) }
}

pub fn parse_pattern(text: &str) -> Result<Regex, String> {
    if text.is_empty() {
        return Err("an empty pattern matches every line".into());
    }
    Regex::new(text).map_err(|error| error.to_string())
}

/// Reads the factor of `--max-slowdown`, such as `1.5` or `1.5x`.
pub fn parse_slowdown(text: &str) -> Result<f64, String> {
    match text.trim().trim_end_matches(['x', 'X']).parse() {
        Ok(factor) if 1.0 < factor && factor <= 1000.0 => Ok(factor),
        _ => Err("it must be a number above 1 and at most 1000, such as 1.5".into()),
    }
}

/// Checks that `text` is an HTTP or HTTPS URL once its placeholders are filled.
pub fn parse_url(text: &str) -> Result<String, String> {
    let template = Template::new(text.trim().as_ref());
    let samples: Values =
        template.names().chain([PORT]).map(|name| (name.into(), "1".into())).collect();
    match template.with(&samples).text().parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some() => {
            Ok(text.trim().into())
        }
        _ => Err("write it like http://127.0.0.1:{port}/health".into()),
    }
}

pub fn parse_script(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Err("it is empty".into()) } else { Ok(text.into()) }
}
