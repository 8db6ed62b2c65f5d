//! Runs a case's first control, and words what the judge finds wrong with any control.

use crate::io::exit::{Failure, Status};
use crate::io::message::Message;
use crate::io::words::or_empty;
use crate::judge::{JudgedTrial, Purpose, Standard, controls};
use crate::scenario::Measure;
use crate::session::beyond;
use crate::session::executor::{Executor, Stage, TrialSpec};
use crate::trial::Evidence;
use anyhow::Result;

/// Runs the first uncapped trial. Fails unless it passes, creates a CUDA context, and prints each
/// figure. If it misses a requirement, as a cold start may, a second one must meet it.
pub fn first_controls(executor: &mut Executor) -> Result<Vec<Evidence>> {
    first_controls_for(executor, Purpose::Control)
}

/// Does as [`first_controls`] does, for controls with this `purpose`.
pub fn first_controls_for(executor: &mut Executor, purpose: Purpose) -> Result<Vec<Evidence>> {
    let options = executor.options();
    let mut earlier = executor.begin(Stage::FirstControl)?.into_iter();
    let mut controls = Vec::new();
    loop {
        let spec = match controls.is_empty() {
            true => TrialSpec::first_control(options, purpose),
            false => TrialSpec::control(options, purpose),
        };
        let control = earlier.next().map_or_else(|| beyond::run_control(executor, spec), Ok)?;
        require_usable_control(&control, executor)?;
        require_figures(&control, executor)?;
        let verdict = require_no_miss(&control, executor);
        controls.push(control.evidence);
        if verdict.is_ok() || controls.len() > 1 {
            verdict?;
            return Ok(controls);
        }
    }
}

/// Fails unless `control` is usable, prints each figure and meets each requirement.
pub fn require_a_whole_control(control: &JudgedTrial, executor: &Executor) -> Result<(), Failure> {
    require_usable_control(control, executor)?;
    require_figures(control, executor)?;
    require_no_miss(control, executor)
}

fn require_no_miss(control: &JudgedTrial, executor: &Executor) -> Result<(), Failure> {
    let Some(miss) = Standard::new(executor.options(), &[]).miss_of(&control.evidence) else {
        return Ok(());
    };
    Err(Status::WorkloadFailed.because(format!(
        "even {}, the workload {miss}, so no cap can meet --require",
        executor.offer()
    )))
}

/// Fails unless `control`'s output has a number for each `--measure`.
pub fn require_figures(control: &JudgedTrial, executor: &Executor) -> Result<(), Failure> {
    let (figures, measures) = (&control.evidence.figures, &executor.options().measure);
    let Some(Measure { name, pattern }) =
        measures.iter().find(|it| figures.get(&it.name).is_none())
    else {
        return Ok(());
    };
    let cause = match figures.0.get(name) {
        None => format!("no line of the control's output matches --measure '{name}={pattern}'."),
        Some(text) => format!(
            "--measure {name} took {text:?} from the control's output, which is no number such as \
             1234.5.{}",
            or_empty(text.contains(',').then_some(
                " Its comma could mean decimals or thousands, so print it with none. If the comma \
                 only separates two figures, put it in the pattern."
            ))
        ),
    };
    Err(Status::WorkloadFailed.because(Message::quoting(cause, &executor.log_path(&control.log))))
}

/// Fails unless `run` can serve as a control: otherwise there is nothing to search for.
pub fn require_usable_control(run: &JudgedTrial, executor: &Executor) -> Result<(), Failure> {
    let (offer, dead_end) = run.dead_end.clone().unwrap_or((executor.offer(), String::new()));
    match controls::fault_of(run, executor.options(), offer) {
        None => Ok(()),
        Some((Status::NoGpuUse, cause)) if run.evidence.usages.is_empty() => {
            Err(match executor.card() {
                Some(_) => controls::finished_work(
                    "an earlier run used the GPU, and a later one exited 0 without it",
                ),
                None => Status::NoGpuUse.because(cause),
            })
        }
        Some((status @ Status::StillRising, cause)) => Err(status.because(cause)),
        Some((status, cause)) => {
            let cause = format!("{cause} {dead_end}").trim_end().to_owned();
            Err(status.because(Message::quoting(cause, &executor.log_path(&run.log))))
        }
    }
}
