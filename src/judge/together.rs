//! Judges programs that ran at once within one cap, so that lucky timing proves nothing.
//!
//! This is about their memory. Each one's job is then weighed in `one_cap.rs`.

use super::outcome::{Flaw, card_ran_out, no_gpu_use};
use super::trial::JudgedTrial;
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::trial::{Ending, SharedRun};

/// What to call the programs in a message.
pub struct ProgramNames {
    /// Such as "3 copies".
    pub all: String,
    /// Such as "copy 2", in the order of the run.
    pub each: Vec<String>,
}

/// Fails unless all succeeded, none was refused memory, and their peaks' sum fits `cap`.
pub fn judge(
    run: &SharedRun,
    names: &ProgramNames,
    method: Method,
    cap: Mib,
) -> Result<(), Failure> {
    let SharedRun { each, counts, gpus, problem } = run;
    if let Some(problem) = problem.clone().or(card_ran_out(method, counts)) {
        return Err(problem);
    }
    let over = |cause: String| {
        Failure::OverCap(format!("{} do not fit within {cap} MiB: {cause}", names.all))
    };
    let named = || names.each.iter().zip(each);
    let failed =
        first_failure(run).map(|at| format!("{} {}", names.each[at], each[at].how_it_ended()));
    let was_short = counts.was_short();
    match failed {
        Some(failed) if was_short => {
            return Err(over(format!("they ran short of memory, and {failed}")));
        }
        Some(failed) => {
            return Err(Status::WorkloadFailed.because(format!(
                "{failed}, and nothing was refused. If they share a file or a port, give each its \
                 {{dir}} or {{port}}"
            )));
        }
        None if was_short => {
            return Err(over(
                "each exited 0, but they ran short of memory. Who gets it then depends on timing, \
                 and one may have done without"
                    .into(),
            ));
        }
        None => {}
    }
    if gpus.iter().any(|gpu| gpu.is_by_card) {
        return Err(Status::CapNotApplied
            .because("NVML has no figure for each process here, so they cannot be told apart"));
    }
    if let Some(at) = (0..each.len()).find(|&at| gpus.iter().all(|gpu| gpu.peaks[at] == 0)) {
        let reason = no_gpu_use(method).reason().after(format!("{}: ", names.each[at]));
        return Err(Status::NoGpuUse.because(reason));
    }
    if let Some((name, _)) = named().find(|(_, it)| it.left_running) {
        return Err(Status::WorkloadFailed.because(format!(
            "{name} left a process running, which was stopped before it had finished"
        )));
    }
    match gpus.iter().map(|gpu| gpu.total()).find(|&sum| sum > cap) {
        Some(sum) => Err(over(format!(
            "their peaks add up to {sum} MiB. They passed only because those did not coincide"
        ))),
        None => Ok(()),
    }
}

/// The error for the gravest flaw among `programs`, which are in the order of the run, with that flaw.
pub fn flaw_among<'a>(
    programs: &'a [JudgedTrial],
    names: &ProgramNames,
    cap: Mib,
) -> Option<(&'a Flaw, Failure)> {
    let flaws =
        programs.iter().zip(&names.each).filter_map(|(it, name)| Some((it.flaw.as_ref()?, name)));
    let (flaw, name) = flaws.min_by_key(|(flaw, _)| flaw.is_of_speed())?;
    let remedy = match flaw.is_partial_job() {
        true => {
            ", compared with a run alone. It seems to do less where it has less memory. If that will do, add --allow-partial"
        }
        false => "",
    };
    let cause = format!("{} do not pass within {cap} MiB: {name} {flaw}{remedy}", names.all);
    Some((flaw, Failure::OverCap(cause)))
}

/// The position of a program that failed by itself, and was not just stopped.
pub fn first_failure(run: &SharedRun) -> Option<usize> {
    run.each.iter().position(|it| !it.has_succeeded() && !matches!(it.ending, Ending::Stopped))
}
