//! A case's runs with no cap, which every other trial is compared with.

use crate::executor::{Executor, JudgedTrial, PreparedCase, Purpose, Stage, TrialSpec};
use crate::io::exit::{Failure, Status};
use crate::io::message::Message;
use crate::io::size::Mib;
use crate::ledger::{MIB, PAGE};
use crate::scenario::Measure;
use crate::trial::{self, Evidence, Outcome, Standard};
use anyhow::Result;
use itertools::Itertools;
use std::fmt::{self, Display};

/// What limits the controls. It reads as a phrase, such as "with no cap".
#[derive(Clone, Copy)]
pub enum ControlLimit {
    None,
    Max(Mib),
    /// The workload takes its limit through a placeholder, which must have some value.
    MostOfWhatIsFree,
}

impl ControlLimit {
    pub fn of(PreparedCase { case, program, .. }: &PreparedCase) -> Self {
        match case.options.max {
            Some(max) => Self::Max(max),
            None if program.takes_its_limit() => Self::MostOfWhatIsFree,
            None => Self::None,
        }
    }
}

impl Display for ControlLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => formatter.write_str("with no cap"),
            Self::Max(max) => write!(formatter, "under --max {max}MiB"),
            Self::MostOfWhatIsFree => formatter.write_str("with a limit of most of what is free"),
        }
    }
}

/// Runs the first uncapped trial. Fails unless it passes, creates a CUDA context, and prints each
/// figure. If it misses a requirement, as a cold start may, a second one must meet it.
pub fn first_controls(executor: &mut Executor) -> Result<Vec<Evidence>> {
    let options = executor.options();
    let mut earlier = executor.begin(Stage::FirstControl)?.into_iter();
    let mut controls = Vec::new();
    loop {
        let purpose = if controls.is_empty() { Purpose::FirstControl } else { Purpose::Control };
        let run = || executor.run_alone(TrialSpec::control(options, purpose));
        let control = earlier.next().map_or_else(run, Ok)?;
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
        ControlLimit::of(executor.prepared())
    )))
}

/// The first control, if it needed more than all the later ones, and those agree. It may have
/// compiled or tuned something, and kept that on disk.
pub fn first_run(controls: &[Evidence]) -> Option<&Evidence> {
    let (first, later) = controls.split_first()?;
    let (peak, peaks) = (first.usages[0].peak, later.iter().map(|run| run.usages[0].peak));
    let (low, high) = peaks.minmax().into_option()?;
    let is_apart =
        is_far_above(peak, high) || (later.len() > 1 && low == high && peak > high + PAGE / MIB);
    // Beside a neighbour, its peak may only follow what that left free.
    let may_follow = first.counts.read_free_size && later.iter().any(|run| run.had_neighbour);
    (is_apart && !is_far_above(high, low) && !may_follow).then_some(first)
}

/// The controls, less a [`first_run`].
pub fn usual(controls: &[Evidence]) -> &[Evidence] {
    &controls[usize::from(first_run(controls).is_some())..]
}

/// Whether an only control did so much more than `pass` that a second must show if all runs do.
pub fn may_be_a_first_run(controls: &[Evidence], pass: &Evidence) -> bool {
    let [only] = controls else {
        return false;
    };
    let was_unhindered = pass.counts.refusals() + pass.counts.reclaims == 0;
    pass.counts.launched_far_fewer_than(only.counts.launches)
        || (was_unhindered && is_far_above(only.usages[0].peak, pass.usages[0].peak))
}

/// Whether two sizes differ by enough to tell the user: a tenth, and 64 MiB.
pub fn is_far_above(high: Mib, low: Mib) -> bool {
    high.saturating_sub(low) > (high / 10).max(64)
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
             1234.5."
        ),
    };
    Err(Status::WorkloadFailed.because(Message::quoting(cause, &executor.log_path(&control.log))))
}

/// Fails unless `control` passed and made a CUDA context: otherwise there is nothing to search for.
pub fn require_usable_control(control: &JudgedTrial, executor: &Executor) -> Result<(), Failure> {
    let JudgedTrial { evidence, outcome, log, .. } = control;
    let (method, limit) = (executor.options().method, ControlLimit::of(executor.prepared()));
    let space = match limit {
        ControlLimit::Max(_) => &limit.to_string(),
        _ if method.measures_host_memory() => "the host memory that is available",
        _ => "this card, or what others leave of it",
    };
    let ended = evidence.how_it_ended();
    let (status, cause) = match (outcome, evidence.mismatch) {
        (Outcome::Pass, _) if evidence.had_idle_load => (
            Status::NoGpuUse,
            format!(
                "the load caused no GPU work, nor did any follow in the {} after it. Check that it \
                 sends a real job. If the server starts its jobs later than that, raise --settle.",
                humantime::format_duration(executor.options().settle)
            ),
        ),
        (Outcome::Pass, _) => return Ok(()),
        (Outcome::Degraded, Some(mismatch)) if !evidence.usages.is_empty() => (
            Status::WorkloadFailed,
            format!("{limit}, the workload's output {}.", mismatch.words()),
        ),
        (Outcome::Degraded, _) if evidence.counts.refusals() == 0 => {
            return Err(trial::no_gpu_use(method));
        }
        (Outcome::Degraded, _) => (
            Status::DoesNotFit,
            format!(
                "the workload does not fit {space}: it was refused memory and did nothing on the \
                 GPU after that, so it may have fallen back to the CPU."
            ),
        ),
        (Outcome::TooSmall, _) => (
            Status::DoesNotFit,
            format!("the workload does not fit {space}: it ran out of memory, and {ended}."),
        ),
        _ => (Status::WorkloadFailed, format!("the workload fails {limit}: it {ended}.")),
    };
    Err(status.because(Message::quoting(cause, &executor.log_path(log))))
}
