//! What a trial that exits 0 must also do to pass, and the ways in which it can fall short.

use super::process::PatternMismatch;
use super::traffic::Difference;
use super::{Counts, Evidence, Reference};
use crate::io::words::figure;
use crate::scenario::{Options, Requirement};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// What a trial is held to. The default asks only that it uses a GPU, and matches its patterns.
#[derive(Clone, Default)]
pub struct Standard {
    pub reference: Option<Reference>,
    wants_the_whole_job: bool,
    requirements: Vec<Requirement>,
}

/// Why a trial is degraded. It reads as the end of "it ...".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flaw {
    NoGpu,
    Output(PatternMismatch),
    /// It launched no kernel where the control did, or none after a refusal.
    LeftTheGpu,
    OtherGpu(u32),
    IdleLoad,
    /// A server ran out of memory under its load, and then did less.
    LostAJob,
    Traffic(Difference),
    /// It printed this figure, or none, and so missed a `--require`.
    Missed(Requirement, Option<f64>),
    TooSlow,
}

impl Standard {
    /// The standard of a case with these `controls`, of which there may be none.
    pub fn new(options: &Options, controls: &[Evidence]) -> Self {
        Self {
            reference: (!controls.is_empty()).then(|| Reference::of(controls)),
            wants_the_whole_job: !options.allow_partial,
            requirements: options.require.clone(),
        }
    }

    /// The standard for a server at the moment that it is ready, when it has no figures yet.
    pub fn for_startup(options: &Options, controls: &[Evidence]) -> Self {
        let startups = controls.iter().filter_map(|control| control.startup.as_deref().cloned());
        Self { requirements: Vec::new(), ..Self::new(options, &Vec::from_iter(startups)) }
    }

    /// How `trial`, which exited 0, falls short.
    pub fn flaw_of(&self, trial: &Evidence) -> Option<Flaw> {
        (trial.usages.is_empty().then_some(Flaw::NoGpu))
            .or(trial.mismatch.map(Flaw::Output))
            .or_else(|| self.flaw_of_work(trial, self.reference.as_ref()?))
            .or_else(|| self.miss_of(trial))
    }

    /// The first requirement that `trial` misses. With no control, a relative one is not judged.
    pub fn miss_of(&self, trial: &Evidence) -> Option<Flaw> {
        self.requirements.iter().find_map(|requirement| {
            let (name, reference) = (&requirement.name, self.reference.as_ref());
            let control = reference.and_then(|reference| reference.figures.get(name).copied());
            let control = control.or((!requirement.is_relative).then_some(0.0))?;
            let value = trial.figures.get(name);
            let is_met = value.is_some_and(|value| requirement.allows(value, control));
            (!is_met).then(|| Flaw::Missed(requirement.clone(), value))
        })
    }

    fn flaw_of_work(&self, trial: &Evidence, reference: &Reference) -> Option<Flaw> {
        let is_strict = self.wants_the_whole_job;
        match reference.other_gpu_of(trial) {
            Some(gpu) if is_strict => Some(Flaw::OtherGpu(gpu)),
            _ if is_strict && has_lost_a_job(trial, reference) => Some(Flaw::LostAJob),
            _ if fell_back_to_cpu(&trial.counts, &reference.counts) => Some(Flaw::LeftTheGpu),
            _ if trial.had_idle_load => Some(Flaw::IdleLoad),
            _ => reference.change_of_job(trial).filter(|_| is_strict).map(Flaw::Traffic),
        }
    }
}

/// Whether a trial seems to have fallen back to the CPU: it used fewer GPUs than its control,
/// launched no kernel on one where the control did, or stopped launching early.
fn fell_back_to_cpu(trial: &Counts, control: &Counts) -> bool {
    trial.gpus < control.gpus
        || control.gpus_with_kernels & !trial.gpus_with_kernels != 0
        || (trial.launches < control.launches && (trial.launches == 0 || trial.stopped_launching()))
}

/// Whether a server was refused memory under its load, and then did nothing more, or far less than
/// its control. Its client may have had a 200 long before.
fn has_lost_a_job(trial: &Evidence, reference: &Reference) -> bool {
    let counts = &trial.counts;
    let under_load = Counts { launches: trial.launches_under_load(), ..*counts };
    trial.startup.as_ref().is_some_and(|ready| counts.refusals() > ready.counts.refusals())
        && counts.traffic_before_setback.is_some()
        && (counts.gave_up() || under_load.launched_far_fewer_than(reference.launches_under_load))
}

impl Flaw {
    /// Whether it is about speed, which varies from run to run under one cap.
    pub fn is_of_speed(&self) -> bool {
        matches!(self, Self::Missed(..) | Self::TooSlow)
    }

    pub fn difference(&self) -> Option<Difference> {
        if let Self::Traffic(difference) = self { Some(*difference) } else { None }
    }
}

impl Display for Flaw {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoGpu => out.write_str("did not use the GPU"),
            Self::Output(mismatch) => write!(out, "printed output that {}", mismatch.words()),
            Self::LeftTheGpu => out.write_str("left the GPU before its work was done"),
            Self::OtherGpu(index) => write!(out, "moved work to GPU {index}"),
            Self::IdleLoad => out.write_str("did no GPU work for its load"),
            Self::LostAJob => out.write_str("ran out of memory in a job of its load"),
            Self::Traffic(difference) => difference.fmt(out),
            Self::Missed(bound, Some(value)) => {
                write!(out, "missed {bound} with {}", figure(*value))
            }
            Self::Missed(bound, None) => write!(out, "printed no number for {}", bound.name),
            Self::TooSlow => out.write_str("took longer than --max-slowdown allows"),
        }
    }
}
