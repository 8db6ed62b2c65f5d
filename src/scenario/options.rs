//! Every option of a case, declared once.
//!
//! A declaration here gives the option its flag, its key in a scenario file, its field in
//! [`Options`], and its part in the identity that `--resume` compares. `option_macro.rs` has the
//! syntax.

use super::figures::{self, Measure, Requirement};
use super::option_macro::{OnResume, Takes, declare_options, first_of, is_a_list, type_in_force};
use super::option_values::{self as values, Jobs, Metric, Strategy, Tolerance, parse_word};
use crate::cap::{Device, Method};
use crate::io::size::{self, Mib};
use crate::models::Runtime;
use itertools::Itertools;
use regex::bytes::Regex;
use std::time::Duration;

pub const DEFAULT_MARGIN: Mib = 200;
pub const DEFAULT_SETTLE: Duration = Duration::from_secs(2);
/// What vLLM needs moves by a few MiB with the moments at which its requests arrive, so a finer step
/// would only chase that.
const STEP_ON_VLLM: Mib = 32;

declare_options! {
    /// The options of a search, which `find` and `check` take.
    search: SearchChoices {
        /// Distance between the caps that are tried [default: 2MiB; 32MiB on vLLM]
        #[arg(value_name = "SIZE")]
        step: Mib = 2, parse size::parse_cap;

        /// How often each deciding run is made. It is 1 to 100, and a need that varies gets ten trials
        /// for each, and at least 30 [default: 3]
        #[arg(value_name = "N")]
        repeats: u32 = 3, parse values::parse_repeats, on_resume MayChange;

        /// What to add to the minimum, for libraries that grow [default: 200MiB]
        #[arg(value_name = "SIZE")]
        margin: Mib = DEFAULT_MARGIN, parse size::parse_margin, on_resume MayChange;

        /// Measure only a long job's start, such as 30s. That is counted in time at work on the GPU
        #[arg(value_name = "TIME")]
        r#for: Duration, parse values::parse_timeout;

        /// Never let the workload take more of the card, the control included: for a shared card
        #[arg(value_name = "SIZE")]
        max: Mib, parse size::parse_cap;

        /// The most host memory to use if the card is full. 0MiB is none
        /// [default: three quarters of what is available]
        #[arg(value_name = "SIZE")]
        host_memory: Mib, parse size::parse_margin, on_resume MayChange;

        /// Confirm the answer with the rest of the card really held. This needs the card to itself
        #[arg(num_args = 0, default_missing_value = "true")]
        verify: bool = false, parse values::parse_switch, on_resume MayChange;

        /// The most copies of it to run at once. It is 1 to 64 [default: auto, as many as fit]
        #[arg(value_name = "N")]
        jobs: Jobs = Jobs::Auto, parse values::parse_jobs, on_resume MayChange;

        /// How the caps are chosen [default: guided]
        #[arg(value_name = "KIND")]
        search: Strategy = Strategy::Guided;

        /// Predict no cap. A search then records nothing in its control, and names no owner
        #[arg(num_args = 0, default_missing_value = "true")]
        no_replay: bool = false, parse values::parse_switch;

        /// Also try each edge of a predicted window. With no prediction, try every stretch of caps
        /// that no trial covers, which can take hundreds of trials
        #[arg(num_args = 0, default_missing_value = "true")]
        thorough: bool = false, parse values::parse_switch, on_resume MayChange;

        /// A trial passes only if a line of its output matches
        #[arg(value_name = "REGEX", allow_hyphen_values = true)]
        expect: Regex, parse values::parse_pattern;

        /// A trial does not pass if a line of its output matches
        #[arg(value_name = "REGEX", allow_hyphen_values = true)]
        reject: Regex, parse values::parse_pattern;

        /// A trial does not pass if it takes this many times as long as the control, such as 1.5
        #[arg(value_name = "FACTOR")]
        max_slowdown: f64, parse values::parse_slowdown;

        /// Take a figure from the output, such as 'speed=([0-9.]+) tokens/s': the first group of
        /// the last match. May be repeated
        #[arg(value_name = "NAME=REGEX")]
        measure: Vec<Measure> = Vec::new(), parse Measure::parse;

        /// A trial passes only if a figure meets this, such as 'latency<=25', or 'speed>=0.9x' for
        /// times the control's. May be repeated
        #[arg(value_name = "BOUND")]
        require: Vec<Requirement> = Vec::new(), parse Requirement::parse;
    }

    /// The options of a single trial, which `run` takes too.
    trial: TrialChoices {
        /// Let a trial pass that exits 0 and stays on the GPU, even if it does only a part of the
        /// job there
        #[arg(num_args = 0, default_missing_value = "true")]
        allow_partial: bool = false, parse values::parse_switch;

        /// How the cap is imposed [default: intercept; heap on the CPU]
        method: Method = Method::default();

        /// Where a model runs; cpu measures host memory [default: cuda]
        device: Device = Device::default();

        /// What runs a model [default: candle where it can, and else transformers]
        runtime: Runtime;

        /// The Python that runs a model [default: python3, or else the one beside minvram]
        #[arg(value_name = "PROGRAM")]
        python: String, parse values::parse_text;

        /// More arguments for vllm serve, with --runtime vllm, such as '--kv-cache-dtype fp8'
        #[arg(value_name = "ARGS", allow_hyphen_values = true)]
        engine_args: String, parse values::parse_arguments;

        /// Use only this GPU: its index in nvidia-smi, or its UUID
        #[arg(value_name = "GPU")]
        gpu: String, parse values::parse_text;

        /// Time limit for one trial, such as 90s or 10m [default: none for run; else 1h for a
        /// control, and for other trials ten times the control, at least 1m]
        #[arg(value_name = "TIME")]
        timeout: Duration, parse values::parse_timeout;

        /// For a server: it is ready once this answers 2xx, such as http://127.0.0.1:{port}/health
        #[arg(value_name = "URL")]
        ready_url: String, parse values::parse_url;

        /// For a server: a shell command that gives it its work, and exits 0 only if that succeeded
        #[arg(value_name = "COMMAND")]
        load: String, parse values::parse_script;

        /// For a server: how long its GPU must be quiet after the load [default: 2s]
        #[arg(value_name = "TIME")]
        settle: Duration = DEFAULT_SETTLE, parse values::parse_time;

        /// Give each trial empty compile and tuning caches, as a first run has
        #[arg(num_args = 0, default_missing_value = "true")]
        cold: bool = false, parse values::parse_switch;

        /// A shell command to run before each trial, with no cap
        #[arg(value_name = "COMMAND")]
        prepare: String, parse values::parse_script;
    }

    /// What `check` holds a case to.
    limit: LimitChoices {
        /// The most that it may need, such as 3GiB
        #[arg(value_name = "SIZE")]
        budget: Mib, parse size::parse_cap, on_resume Unused;

        /// Growth to allow, such as 2% or 64MiB [default: three recorded
        /// standard deviations, from 16MiB to the larger of 64MiB and 5%]
        #[arg(value_name = "AMOUNT")]
        tolerance: Tolerance, parse Tolerance::parse, on_resume Unused;

        /// What to gate [default: minimum]
        metric: Metric = Metric::Minimum, on_resume Unused;
    }
}

impl Options {
    /// The strategy that the search really uses. Under a method that sees no allocation, only a
    /// prediction can guide it.
    pub fn strategy(&self, has_a_prediction: bool) -> Strategy {
        match self.method.abilities().sees_allocations || has_a_prediction {
            true => self.search,
            false => Strategy::Blind,
        }
    }

    /// Merges `sources`, of which the first to choose an option wins. Rejects conflicting options.
    /// Those for a model are left out unless the workload `is_a_model`, since a scenario may have both.
    pub fn of(sources: &[&Choices], is_a_model: bool) -> Result<Self, String> {
        let method = chosen_method(sources)?;
        let runtime = Self::merge(sources).runtime.filter(|_| is_a_model);
        let mut defaults = Choices::default();
        if runtime == Some(Runtime::Vllm) {
            // Its clients wait for their answers, so no work is left after the load.
            (defaults.search.step, defaults.trial.settle) =
                (Some(STEP_ON_VLLM), Some(Duration::ZERO));
        }
        let merged = Self::merge(&[sources, &[&defaults]].concat());
        let engine_args = merged.engine_args.clone().filter(|_| is_a_model);
        let options = Self { method, device: method.device(), runtime, engine_args, ..merged };

        if options.engine_args.is_some() && !options.is_on_vllm() {
            return Err("--engine-args are for --runtime vllm".into());
        }
        if options.is_on_vllm() && options.device == Device::Cpu {
            return Err("--runtime vllm measures a GPU's memory: leave out the device cpu".into());
        }
        if options.load.is_some() && options.ready_url.is_none() {
            return Err("--load needs --ready-url, which tells when to start it".into());
        }
        if let Some(time) = options.r#for {
            options.require_a_job_to_stop(time)?;
        }
        figures::check(&options.measure, &options.require)?;
        if options.verify && !method.abilities().can_be_verified {
            return Err(format!(
                "--verify checks interception against ballast; leave it out with the {} method",
                method.name()
            ));
        }
        Ok(options)
    }

    /// Rejects the options with which `--for` cannot stop a job after `time`.
    fn require_a_job_to_stop(&self, time: Duration) -> Result<(), &'static str> {
        if self.is_a_server() {
            Err(
                "--for stops a job, and a server runs for as long as its --load or its requests: make those end",
            )
        } else if self.method.measures_host_memory() {
            Err("--for counts work on a GPU, and a model on the CPU does none")
        } else if self.timeout.is_some_and(|timeout| timeout <= time) {
            Err("--timeout would end every trial before --for does: make it longer")
        } else {
            Ok(())
        }
    }

    /// Whether the workload is a model on vLLM, and so a server that minvram has pinned to one load.
    pub fn is_on_vllm(&self) -> bool {
        self.runtime == Some(Runtime::Vllm)
    }

    pub fn is_a_server(&self) -> bool {
        self.ready_url.is_some() || self.is_on_vllm()
    }

    /// Whether a trial's speed is measured, which other trials beside it would spoil.
    pub fn is_timed(&self) -> bool {
        self.max_slowdown.is_some() || !self.measure.is_empty()
    }

    /// Whether a trial's speed is held to a multiple of a control's.
    pub fn is_timed_against_a_control(&self) -> bool {
        self.max_slowdown.is_some() || self.require.iter().any(|each| each.is_relative)
    }

    /// The key and value of each option that a resumed run must keep.
    pub fn identity(&self) -> Vec<(&'static str, String)> {
        let fixed = DECLARATIONS.iter().filter(|option| option.on_resume == OnResume::MustMatch);
        fixed.map(|option| (option.key, (option.show)(self))).collect()
    }
}

/// The flags that may differ when a run is resumed, as a list for a sentence.
pub fn flags_that_may_change_on_resume() -> String {
    let free = DECLARATIONS.iter().filter(|option| option.on_resume == OnResume::MayChange);
    free.map(|option| format!("--{}", option.key.replace('_', "-"))).join(", ")
}

/// Settles the method and the device together. A method implies its device, and a method is passed over
/// if an earlier source chose the other device.
fn chosen_method(sources: &[&Choices]) -> Result<Method, String> {
    let mut device = None;
    for source in sources {
        let TrialChoices { method, device: own_device, .. } = &source.trial;
        if let (Some(method), Some(own_device)) = (method, own_device)
            && method.device() != *own_device
        {
            return Err(format!(
                "the {} method needs the device {}",
                method.name(),
                method.device().name()
            ));
        }
        device = device.or(*own_device);
        let suits_the_device = |method: &Method| device.is_none_or(|it| it == method.device());
        if let Some(method) = method.filter(suits_the_device) {
            return Ok(method);
        }
    }
    Ok(Method::default_for(device.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity_with(settings: &[(&str, &str)]) -> Vec<(&'static str, String)> {
        let mut choices = Choices::default();
        for (key, text) in settings {
            let option = DECLARATIONS.iter().find(|option| option.key == *key).unwrap();
            (option.read)(&mut choices, text).unwrap();
        }
        Options::of(&[&choices], true).unwrap().identity()
    }

    #[test]
    fn only_an_option_that_can_change_an_outcome_changes_the_identity() {
        for fixed in [("step", "4MiB"), ("expect", "done"), ("device", "cpu"), ("timeout", "1m")] {
            assert_ne!(identity_with(&[fixed]), identity_with(&[]), "{fixed:?}");
        }
        assert_ne!(identity_with(&[("expect", "a")]), identity_with(&[("expect", "b")]));
        let free = [("repeats", "5"), ("thorough", "true"), ("budget", "1GiB"), ("step", "2MiB")];
        assert_eq!(identity_with(&free), identity_with(&[]));
    }
}
