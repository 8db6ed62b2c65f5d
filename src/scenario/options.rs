//! How a case is measured. Each option is both a flag and a key of a scenario file.

use super::values::{
    parse_jobs, parse_load, parse_pattern, parse_repeats, parse_slowdown, parse_switch, parse_timeout,
    parse_url, parse_word,
};
use crate::cap::{Device, Method};
use crate::io::size::{self, Mib};
use crate::trial::Patterns;
use clap::{Args, ValueEnum};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Each trial keeps some ten files open, and a process may mostly have 1,024.
pub const MOST_JOBS: usize = 64;

/// The options in force for one case.
#[derive(Clone)]
pub struct Options {
    pub method: Method,
    pub gpu: Option<String>,
    pub timeout: Option<Duration>,
    pub step: Mib,
    pub repeats: u32,
    pub margin: Mib,
    pub max: Option<Mib>,
    pub verify: bool,
    pub jobs: Jobs,
    pub search: Strategy,
    pub thorough: bool,
    pub patterns: Patterns,
    pub max_slowdown: Option<f64>,
    pub ready_url: Option<String>,
    pub load: Option<String>,
}

/// The most trials to run at once.
#[derive(Clone, Copy, PartialEq)]
pub enum Jobs {
    Auto,
    AtMost(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Follows what the trials' allocations show, and looks for failing windows
    Guided,
    /// Plain bisection
    Blind,
}

/// What one source chose: the command line, a workload, or the top of its file.
#[derive(Args, Clone, Default)]
pub struct Choices {
    /// Distance between the caps that are tried [default: 2MiB]
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap)]
    pub step: Option<Mib>,
    /// Runs of the control and of each end of the bracket, 1 to 100 [default: 3]
    #[arg(long, value_name = "N", value_parser = parse_repeats)]
    pub repeats: Option<u32>,
    /// What to add to the safe cap, for libraries that grow [default: 200MiB]
    #[arg(long, value_name = "SIZE", value_parser = size::parse_margin)]
    pub margin: Option<Mib>,
    /// Never let the workload take more, the control included: for a shared card
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap)]
    pub max: Option<Mib>,
    /// Confirm the bracket with ballast; needs the card to itself
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub verify: Option<bool>,
    /// The most copies of the workload to run at once, 1 to 64 [default: auto, as many as fit]
    #[arg(long, value_name = "N", value_parser = parse_jobs)]
    pub jobs: Option<Jobs>,
    /// How the caps are chosen [default: guided; always blind under ballast and fraction]
    #[arg(long, value_enum, value_name = "KIND")]
    pub search: Option<Strategy>,
    /// Also try every stretch of caps that no trial speaks for; can take hundreds of trials
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub thorough: Option<bool>,
    /// A trial passes only if a line of its output matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern, allow_hyphen_values = true)]
    pub expect: Option<Regex>,
    /// A trial does not pass if a line of its output matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern, allow_hyphen_values = true)]
    pub reject: Option<Regex>,
    /// A trial does not pass if it takes this many times as long as the control, such as 1.5
    #[arg(long, value_name = "FACTOR", value_parser = parse_slowdown)]
    pub max_slowdown: Option<f64>,
    #[command(flatten)]
    pub trial: TrialChoices,
}

/// The choices that a single trial has too.
#[derive(Args, Clone, Default)]
pub struct TrialChoices {
    /// How the cap is imposed [default: intercept; heap on the CPU]
    #[arg(long, value_enum)]
    pub method: Option<Method>,
    /// Where a built-in model runs; cpu measures host memory [default: cuda]
    #[arg(long, value_enum)]
    pub device: Option<Device>,
    /// Use only this GPU: its index in nvidia-smi, or its UUID
    #[arg(long, value_name = "GPU")]
    pub gpu: Option<String>,
    /// Time limit for one trial, such as 90s or 10m [default: none for run; else 1h for a
    /// control, and for other trials ten times the control, at least 1m]
    #[arg(long, value_name = "TIME", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// For a server: it is ready once this answers 2xx, such as http://127.0.0.1:{port}/health
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    pub ready_url: Option<String>,
    /// For a server: a shell command that gives it its work, and exits 0 only if that succeeded
    #[arg(long, value_name = "COMMAND", value_parser = parse_load)]
    pub load: Option<String>,
}

type Setter = fn(&mut Choices, &str) -> Result<(), String>;

pub const KEYS: [(&str, Setter); 17] = [
    ("method", |choices, text| store(&mut choices.trial.method, parse_word(text))),
    ("device", |choices, text| store(&mut choices.trial.device, parse_word(text))),
    ("gpu", |choices, text| store(&mut choices.trial.gpu, Ok(text.into()))),
    ("timeout", |choices, text| store(&mut choices.trial.timeout, parse_timeout(text))),
    ("step", |choices, text| store(&mut choices.step, size::parse_cap(text))),
    ("repeats", |choices, text| store(&mut choices.repeats, parse_repeats(text))),
    ("margin", |choices, text| store(&mut choices.margin, size::parse_margin(text))),
    ("max", |choices, text| store(&mut choices.max, size::parse_cap(text))),
    ("verify", |choices, text| store(&mut choices.verify, parse_switch(text))),
    ("jobs", |choices, text| store(&mut choices.jobs, parse_jobs(text))),
    ("search", |choices, text| store(&mut choices.search, parse_word(text))),
    ("thorough", |choices, text| store(&mut choices.thorough, parse_switch(text))),
    ("expect", |choices, text| store(&mut choices.expect, parse_pattern(text))),
    ("reject", |choices, text| store(&mut choices.reject, parse_pattern(text))),
    ("max_slowdown", |choices, text| store(&mut choices.max_slowdown, parse_slowdown(text))),
    ("ready_url", |choices, text| store(&mut choices.trial.ready_url, parse_url(text))),
    ("load", |choices, text| store(&mut choices.trial.load, parse_load(text))),
];

pub fn store<T>(slot: &mut Option<T>, parsed: Result<T, String>) -> Result<(), String> {
    *slot = Some(parsed?);
    Ok(())
}

impl Options {
    /// The first of `sources` to choose an option wins.
    pub fn of(sources: &[&Choices]) -> Result<Self, String> {
        macro_rules! chosen {
            ($($field:ident).+) => {
                sources.iter().find_map(|source| source.$($field).+.clone())
            };
        }
        let method = method(sources)?;
        let options = Self {
            method,
            gpu: chosen!(trial.gpu),
            timeout: chosen!(trial.timeout),
            step: chosen!(step).unwrap_or(2),
            repeats: chosen!(repeats).unwrap_or(3),
            margin: chosen!(margin).unwrap_or(200),
            max: chosen!(max),
            verify: chosen!(verify).unwrap_or(false),
            jobs: chosen!(jobs).unwrap_or(Jobs::Auto),
            search: match method.sees_allocations() {
                true => chosen!(search).unwrap_or(Strategy::Guided),
                false => Strategy::Blind,
            },
            thorough: chosen!(thorough).unwrap_or(false),
            patterns: Patterns { expect: chosen!(expect), reject: chosen!(reject) },
            max_slowdown: chosen!(max_slowdown),
            ready_url: chosen!(trial.ready_url),
            load: chosen!(trial.load),
        };
        if options.load.is_some() && options.ready_url.is_none() {
            return Err("--load needs --ready-url, which tells when to start it".into());
        }
        if options.verify && options.method != Method::Intercept {
            return Err(format!(
                "--verify checks interception against ballast; leave it out with the {} method",
                options.method.name()
            ));
        }
        Ok(options)
    }
}

/// A method implies its device. A device sets aside a later source's method for the other one.
fn method(sources: &[&Choices]) -> Result<Method, String> {
    let mut device = None;
    for TrialChoices { method, device: own_device, .. } in sources.iter().map(|source| &source.trial) {
        if let (Some(method), Some(own_device)) = (method, own_device)
            && method.device() != *own_device
        {
            return Err(format!("the {} method needs the device {}", method.name(), method.device().name()));
        }
        device = device.or(*own_device);
        if let Some(method) = method.filter(|method| device.is_none_or(|device| device == method.device())) {
            return Ok(method);
        }
    }
    Ok(if device == Some(Device::Cpu) { Method::Heap } else { Method::Intercept })
}
