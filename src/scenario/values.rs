//! Reads the options' values, as typed after a flag or in a scenario file.

use super::options::{Jobs, MOST_JOBS};
use super::template::{PORT, Template, Values};
use clap::ValueEnum;
use itertools::Itertools;
use regex::bytes::Regex;
use std::time::Duration;
use ureq::http::Uri;

pub fn parse_word<T: ValueEnum>(text: &str) -> Result<T, String> {
    let words = || T::value_variants().iter().filter_map(T::to_possible_value);
    T::from_str(text.trim(), true).map_err(|_| {
        format!("it must be one of {}", words().map(|word| word.get_name().to_owned()).join(", "))
    })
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

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("it must be longer than zero".into()),
        Ok(duration) => Ok(duration),
        Err(error) => Err(format!("{error} (write it like 90s or 10m)")),
    }
}

pub fn parse_pattern(text: &str) -> Result<Regex, String> {
    if text.is_empty() {
        return Err("an empty pattern matches every line".into());
    }
    Regex::new(text).map_err(|error| error.to_string())
}

pub fn parse_slowdown(text: &str) -> Result<f64, String> {
    let factor = text
        .trim()
        .trim_end_matches(['x', 'X'])
        .parse()
        .ok()
        .filter(|&factor| 1.0 < factor && factor <= 1000.0);
    factor.ok_or("it must be a number above 1 and at most 1000, such as 1.5".into())
}

pub fn parse_url(text: &str) -> Result<String, String> {
    let template = Template::new(text.trim().as_ref());
    let samples: Values = template.names().chain([PORT]).map(|name| (name.into(), "1".into())).collect();
    match template.with(&samples).text().parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some() => {
            Ok(text.trim().into())
        }
        _ => Err("write it like http://127.0.0.1:{port}/health".into()),
    }
}

pub fn parse_load(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Err("it is empty".into()) } else { Ok(text.into()) }
}
