//! Estimates one case with no GPU: runs it once, and replays its tensors under every cap.

use super::measure::summary;
use super::{PreparedCase, retyped};
use crate::io::exit::{self, Failure, Status};
use crate::io::message::Message;
use crate::io::secrets;
use crate::io::size::{Mib, held_mib};
use crate::io::{console, progress_bar};
use crate::judge::Outcome;
use crate::ledger::{MIB, PAGE};
use crate::recording::owners::{Breakdown, RecordedRun, Role, WhichMoment};
use crate::recording::replay;
use crate::recording::steps::{EstimateNote, PID, ProcessSteps};
use crate::results::{Folder, Summary, TrialFiles, TrialRow, rounded};
use crate::scenario::{Estimating, Values};
use crate::trial::{EstimatorRun, EstimatorTrial};
use crate::warnings::{StoredCodes, Warning};
use anyhow::{Context, Result};
use itertools::Itertools;
use std::path::Path;

/// What is added to the usual margin, in percent: of the weights, of quantised ones, and of all that is
/// neither weights nor CUDA's own. `docs/method/estimate.md` has the errors that this covers.
const WEIGHTS_MARGIN: Mib = 2;
const QUANTISED_MARGIN: Mib = 10;
const WORKING_MARGIN: Mib = 15;

/// One case's estimate.
pub struct Estimate {
    pub row: Summary,
    /// What a reader must know of it, other than that it is an estimate.
    pub warnings: Vec<Warning>,
    /// The `find` command that would settle it.
    pub find_command: String,
    pub run: RecordedRun,
    /// Who holds the memory at the minimum.
    pub breakdown: Breakdown,
    /// What the cap to ask for adds to the safe cap, or would if there were one.
    pub margin: Mib,
}

/// A case that has no estimate: its row, and why.
pub struct NoEstimate {
    pub row: Summary,
    pub failure: Failure,
}

impl Estimate {
    /// Whether the whole program may need more than the minimum, for a reason that was seen.
    pub fn is_a_lower_bound(&self) -> bool {
        self.row.is_a_lower_bound()
    }

    /// The cap to ask for or, where there is none, what that would be at least.
    pub fn need(&self) -> Mib {
        self.row.recommended_mib.unwrap_or(self.row.minimum_mib.unwrap_or_default() + self.margin)
    }

    /// Its warnings, after one that says that it is an estimate.
    pub fn all_warnings(&self) -> Vec<Warning> {
        let estimated = Warning::Estimated { command: self.find_command.clone() };
        [estimated].into_iter().chain(self.warnings.clone()).collect()
    }
}

/// Says what an estimate is about to do to the user's own programs.
pub fn announce() {
    console::note(
        "minvram: an estimate really runs your program, on the CPU and with made-up values. The files \
         that it writes are thrown away, but its uploads and loggers will fire.",
    );
}

/// Estimates a case, with this `value` of the parameter that `fit` varies, and adds the run to `folder`.
/// The outer error ends the whole session.
pub fn estimate(
    prepared: &PreparedCase,
    value: Option<u64>,
    folder: &mut Folder,
) -> Result<Result<Estimate, Box<NoEstimate>>> {
    let PreparedCase { case, program, model, .. } = prepared;
    let estimating = case.estimating.as_ref().context("the case is not an estimate")?;
    let varied =
        case.fit.iter().zip(value).map(|(goal, it)| (goal.parameter.clone(), it.to_string()));
    let values = Values::from_iter(varied);
    let find_command = retyped::find_command(prepared, &values);
    let mut row = Summary {
        case: case.name_at(value),
        gpu_index: Some(0),
        gpu_name: Some(estimating.card.name.clone()),
        gpu_total_mib: Some(estimating.card.usable),
        repeats: 1,
        search: None,
        ..summary::of_prepared_case(prepared, Status::Ok)
    };

    let TrialFiles { name, log, timeline, .. } = folder.next_trial(0)?;
    timeline.finish()?;
    let (is_a_model, timeout) = (model.is_some(), case.options.timeout);
    let bar = progress_bar::new("{spinner} {elapsed} {wide_msg}");
    bar.set_message(console::printable(&format!("estimating {}", row.case)));
    let run = match (EstimatorTrial { program, estimating, is_a_model, values, timeout }).run(log) {
        Ok(run) => run,
        Err(error) => match exit::failure(error) {
            failure @ Failure::Unmeasured(..) => return Ok(Err(no_estimate(row, failure))),
            other => return Err(other.into()),
        },
    };
    let wall = run.wall;
    (row.trials, row.wall_s) = (1, rounded(wall.as_secs_f64(), 3));
    let result = steps_of(run, &folder.path.join(&name.log), &find_command)
        .and_then(|steps| work_out(steps, prepared, estimating, row.clone(), find_command));
    let trial = TrialRow {
        case: row.case.to_string(),
        trial: name.number,
        method: row.method,
        gpu_index: row.gpu_index,
        outcome: if result.is_ok() { Outcome::Pass } else { Outcome::Error },
        peak_mib: result.as_ref().ok().and_then(|it| it.row.peak_mib),
        wall_s: row.wall_s,
        log: name.log,
        timeline: name.timeline,
        copies: 1,
        ..TrialRow::default()
    };
    folder.add_trial(&case.name, &trial, wall, Default::default(), Default::default())?;
    Ok(result.map_err(|failure| no_estimate(row, failure)))
}

fn no_estimate(row: Summary, failure: Failure) -> Box<NoEstimate> {
    Box::new(NoEstimate { row: Summary { status: failure.status(), ..row }, failure })
}

/// The steps of the one process that used the GPU, if `run` went well. Its output is in `log`.
fn steps_of(run: EstimatorRun, log: &Path, find_command: &str) -> Result<ProcessSteps, Failure> {
    let cannot = |status: Status, cause: &str| {
        let cause = console::printable(&secrets::hide_keys(cause));
        status.because(format!(
            "there is no estimate, since {cause}. Measure it on a GPU: {find_command}"
        ))
    };
    let refusal = run.processes.iter().flatten().find_map(|it| it.refusal.as_ref());
    if let Some(cause) = refusal {
        return Err(cannot(Status::Error, cause));
    }
    if let Some(fault) = run.fault {
        let hint = match run.processes.iter().flatten().any(|it| it.has_tensors) {
            true => "In an estimate its large results are zeros, which may be why.",
            false => {
                "It had not used the GPU yet, so look for the cause below. If that is a refused \
                 write, estimate its Python command by itself: only Python's writes are redirected."
            }
        };
        let cause = format!("with no GPU, the workload {fault}. {hint}");
        return Err(Status::WorkloadFailed.because(Message::quoting(cause, log)));
    }
    let processes = run.processes.map_err(|error| cannot(Status::Error, &format!("{error:#}")))?;
    match processes.into_iter().filter(|it| it.has_tensors).at_most_one() {
        Ok(Some(steps)) if steps.has_ended => Ok(steps),
        Ok(Some(_)) => {
            Err(cannot(Status::Error, "the process that used the GPU did not run to its end"))
        }
        Ok(None) => {
            Err(cannot(Status::NoGpuUse, "no Python of it put a tensor of PyTorch's on the GPU"))
        }
        Err(_) => Err(cannot(Status::Error, "it uses the GPU from more than one process")),
    }
}

/// Replays `steps`, and fills the figures into `row`.
fn work_out(
    mut steps: ProcessSteps,
    prepared: &PreparedCase,
    estimating: &Estimating,
    row: Summary,
    find_command: String,
) -> Result<Estimate, Failure> {
    let too_long =
        || Status::Error.because("the run takes too long to replay. Estimate a shorter one");
    let (script, notes) =
        (steps.script.take().ok_or_else(too_long)?, std::mem::take(&mut steps.notes));
    let (peak, kernels, context) =
        (held_mib(steps.peak), steps.kernels / MIB, estimating.context());
    let folder = prepared.program.starting_folder().to_string_lossy().into_owned();
    let recording = steps.into_recording(folder, &prepared.program.cells(&Values::new()));
    let run = RecordedRun::of_an_estimate(recording).map_err(exit::failure)?;
    let (prediction, moment) =
        replay::predict_planned(script, PID, &run.recording.events).map_err(|_| too_long())?;
    let breakdown = Breakdown::of(&run, &moment, WhichMoment::EstimatedMinimum);

    let is_quantised = prepared.model.as_ref().is_some_and(|model| model.is_quantised);
    let warnings = notes.into_iter().map(|note| warning_of(note, &run, estimating));
    let warnings = warnings.chain(is_quantised.then_some(Warning::Quantised)).collect_vec();
    let margin = prepared.case.options.margin + allowance_for_error(&breakdown, is_quantised);
    let (minimum, safe) = (prediction.minimum, prediction.safe());
    let has_no_ceiling =
        |it: &Warning| matches!(it, Warning::DependsOnValues { .. } | Warning::LoopRising { .. });
    let recommended = (!warnings.iter().any(has_no_ceiling)).then_some(safe + margin);
    let total = estimating.card.usable;
    let row = Summary {
        minimum_mib: Some(minimum),
        minimum_fraction: Some(rounded(minimum as f64 / total as f64, 4)),
        safe_mib: recommended.map(|_| safe),
        recommended_mib: recommended,
        headroom_mib: total.checked_sub(minimum),
        peak_mib: Some(peak),
        context_mib: Some(context),
        implicit_mib: Some(kernels),
        allocations_mib: peak.checked_sub(context + kernels),
        processes: Some(1),
        predicted_windows: summary::ranges_cell(&prediction.windows),
        ..row
    };
    let mut estimate = Estimate { row, warnings, find_command, run, breakdown, margin };
    estimate.row.warnings = StoredCodes::of(&estimate.all_warnings());
    Ok(estimate)
}

/// How much an estimate with this `breakdown` may be too low, beyond what the usual margin covers.
fn allowance_for_error(breakdown: &Breakdown, is_quantised: bool) -> Mib {
    let weights = breakdown.mib(|row| row.role == Role::Weights);
    let working = breakdown.mib(|row| ![Role::Weights, Role::Cuda].contains(&row.role));
    let percent = working * WORKING_MARGIN
        + weights * if is_quantised { QUANTISED_MARGIN } else { WEIGHTS_MARGIN };
    (percent / 100).next_multiple_of(PAGE / MIB)
}

fn warning_of(note: EstimateNote, run: &RecordedRun, estimating: &Estimating) -> Warning {
    let place = |stack| run.site(stack).words_with_via();
    match note {
        EstimateNote::DependsOnValues(stack) => Warning::DependsOnValues { place: place(stack) },
        EstimateNote::Stopped(stack) => Warning::LoopStopped { place: run.site(stack).words() },
        EstimateNote::StoppedRising(stack) => {
            Warning::LoopRising { place: run.site(stack).words() }
        }
        EstimateNote::Compiled(()) => Warning::NotCompiled,
        EstimateNote::ReadFreeSize(stack) => {
            Warning::SizedForTheCard { place: place(stack), card: estimating.card.label() }
        }
    }
}
