//! A case's runs with no cap, which every other trial is held against.

use super::recorder::Job;
use super::subject::Subject;
use super::verdict::{Purpose, Recorded};
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::results::Folder;
use crate::scenario::Options;
use crate::trial::{self, Evidence, Objection, Outcome};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(3600);

pub fn job(options: &Options, purpose: Purpose) -> Job {
    Job { purpose, timeout: options.timeout.unwrap_or(TIMEOUT), too_slow_after: None }
}

/// What the controls run under, for a sentence.
pub fn terms(Subject { case, program, .. }: &Subject) -> String {
    let widest =
        if program.takes_its_limit() { "with a limit of most of what is free" } else { "with no cap" };
    case.options.max.map_or(widest.into(), |max| format!("under --max {max}MiB"))
}

/// The one with the highest peak. `controls` is never empty.
pub fn highest(controls: &[Evidence]) -> &Evidence {
    controls.iter().max_by_key(|control| control.usages[0].peak).unwrap_or(&controls[0])
}

pub fn quickest(controls: &[Evidence]) -> Duration {
    controls.iter().map(|control| control.wall).min().unwrap_or_default()
}

/// A control must pass and make a context, or there is nothing to search for.
pub fn check(recorded: &Recorded, subject: &Subject, folder: &Folder) -> Result<(), Failure> {
    let Recorded { evidence, outcome, .. } = recorded;
    let (ended, tail, terms) = (evidence.how_it_ended(), folder.log_tail(&recorded.log), terms(subject));
    let options = &subject.case.options;
    let space = match (options.max, options.method) {
        (Some(_), _) => &terms,
        (None, Method::Heap) => "the host memory that is available",
        (None, _) => "this card, or what others leave of it",
    };
    Err(match outcome {
        Outcome::Pass => return Ok(()),
        Outcome::Degraded if !evidence.usages.is_empty() && evidence.objection.is_some() => {
            Status::WorkloadFailed.because(format!(
                "{terms}, the workload's output {}. {tail}",
                evidence.objection.map_or("", Objection::words)
            ))
        }
        Outcome::Degraded if evidence.counts.refusals() == 0 => trial::no_gpu_use(options.method),
        Outcome::Degraded => Status::DoesNotFit.because(format!(
            "the workload does not fit {space}: it was refused memory and did nothing on the GPU \
             after that, so it may have fallen back to the CPU. {tail}"
        )),
        Outcome::TooSmall => Status::DoesNotFit
            .because(format!("the workload does not fit {space}: it ran out of memory, and {ended}. {tail}")),
        _ => Status::WorkloadFailed.because(format!("the workload fails {terms}: it {ended}. {tail}")),
    })
}
