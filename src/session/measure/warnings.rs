//! The warnings to read before acting on an answer: when each is raised, and its wording.
//!
//! A warning's stored code is declared in `results/warning_codes.rs`.

use super::advice;
use super::measurement::{Measurement, Verification};
use super::partial::Curve;
use crate::io::size::Mib;
use crate::io::words::or_empty;
use crate::judge::controls::{ControlLimit, is_far_above};
use crate::judge::{Flaw, Reference};
use crate::results::{WarningCode, failure_bound};
use crate::search::Span;
use crate::trial::Evidence;
use itertools::Itertools;
use std::fmt::{self, Display};

/// How far interception may lie under, and over, ballast's minimum and still agree with it.
const AGREES_UNDER: Mib = 4;
const AGREES_OVER: Mib = 8;
/// The most failing windows that a warning spells out.
const WINDOWS_IN_WORDS: usize = 5;

/// A doubt about an answer, with the facts behind it.
#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    /// The workload asks for less on a smaller card. It has loaded these `frameworks`.
    Adapted { frameworks: u64 },
    /// Only `--allow-partial` let a trial with this flaw pass.
    PartialJob(Flaw),
    /// Its traffic changes with the cap up to near the card's size.
    FollowsTheCap(Curve),
    /// Its work depends on the free memory, and a neighbour held some during every control.
    SqueezedControl,
    /// The first control peaked at `first`, and later runs need `later`.
    FirstRun { first: Mib, later: Mib },
    /// Under the cap to ask for, a run takes this many times as long as a control.
    Slower(f64),
    /// A pass asked for less than its control, and launched far fewer kernels for the same traffic.
    FewerKernels { launched: u64, control: u64 },
    /// Memory was still rising at the end of the run.
    Rising,
    /// Only the whole card's usage could be read.
    WholeCard,
    /// `--max` may have held the controls down.
    PeakCapped,
    /// The controls' peaks are far apart.
    PeakVaries { low: Mib, high: Mib },
    /// Caps above the minimum fail too. Unless `are_exact`, the windows may be wider than is known.
    FailingWindow { windows: Vec<Span>, safe: Mib, are_exact: bool, overrun: Option<(Mib, String)> },
    /// Runs disagreed over caps of this `width`. `passes` are those at the cap to ask for.
    Unsteady { width: Mib, passes: u32, ran_in_copies: bool },
    /// The cap to ask for is above the highest that could be tried.
    RecommendedUntried { highest_cap: Mib },
    /// This many failures with no refusal did not repeat.
    Flaky(u32),
    /// A trial failed beside others, and passed alone.
    Collided,
    /// A cap counts as too small because it timed out.
    Timeouts,
    /// A process outlived the command.
    LeftRunning,
    /// The preloaded library could not enter the workload.
    Unobserved,
    /// Ballast gave another minimum, or none.
    BallastDisagrees(Verification),
}

impl Measurement {
    /// Every warning that applies, in the order of the `warnings` column.
    pub fn warnings(&self) -> Vec<Warning> {
        let Self { answer, anomalies, settings, .. } = self;
        let all = [
            self.has_adapted()
                .then_some(Warning::Adapted { frameworks: self.control().frameworks }),
            Warning::of_partial_job(&self.at_minimum, &self.reference)
                .filter(|_| self.allows_partial),
            self.curve.clone().map(Warning::FollowsTheCap),
            self.squeezed_control(),
            self.first_run.as_ref().map(|run| Warning::FirstRun {
                first: run.usages[0].peak,
                later: self.caps.minimum,
            }),
            self.speed.slowdown.map(Warning::Slower),
            Warning::of_launches(&self.at_minimum, &self.reference).filter(|_| !self.has_adapted()),
            // A cache rises too, but not under the lowest cap.
            (self.usage().was_rising && self.at_minimum.usages[0].was_rising)
                .then_some(Warning::Rising),
            self.usage().is_by_card.then_some(Warning::WholeCard),
            self.peak_capped(),
            self.peak_varies(),
            (!answer.windows.is_empty()).then(|| Warning::FailingWindow {
                windows: answer.windows.clone(),
                safe: answer.safe,
                are_exact: answer.is_exact,
                overrun: self.overrun.clone(),
            }),
            (answer.unsteady > 0).then_some(Warning::Unsteady {
                width: answer.unsteady,
                passes: answer.recommended_passes,
                ran_in_copies: self.ran_in_copies,
            }),
            (answer.recommended > settings.limit)
                .then_some(Warning::RecommendedUntried { highest_cap: settings.limit }),
            (anomalies.flukes > 0).then_some(Warning::Flaky(anomalies.flukes)),
            anomalies.copies_collided.then_some(Warning::Collided),
            self.has_timeouts.then_some(Warning::Timeouts),
            self.controls
                .iter()
                .any(|control| control.left_running)
                .then_some(Warning::LeftRunning),
            self.control().is_partial.then_some(Warning::Unobserved),
            self.ballast_disagrees(),
        ];
        all.into_iter().flatten().collect()
    }

    fn squeezed_control(&self) -> Option<Warning> {
        let does_less = self.seen_below.iter().any(|(_, flaw)| flaw.difference().is_some());
        let saw_one = |run: &Evidence| run.had_neighbour && run.counts.read_free_size;
        let is_free = !matches!(self.control_limit, ControlLimit::Max(_));
        (does_less && is_free && self.controls.iter().all(saw_one))
            .then_some(Warning::SqueezedControl)
    }

    fn peak_capped(&self) -> Option<Warning> {
        let has_met_it =
            |control: &Evidence| control.counts.refusals() + control.counts.reclaims > 0;
        let may_have =
            self.has_adapted() || (!self.method.abilities().sees_refusals && self.has_large_gap());
        let has_max = matches!(self.control_limit, ControlLimit::Max(_));
        (has_max && (self.controls.iter().any(has_met_it) || may_have))
            .then_some(Warning::PeakCapped)
    }

    fn peak_varies(&self) -> Option<Warning> {
        let peaks = self.controls.iter().map(|control| control.usages[0].peak);
        let (low, high) = peaks.minmax().into_option()?;
        is_far_above(high, low).then_some(Warning::PeakVaries { low, high })
    }

    fn ballast_disagrees(&self) -> Option<Warning> {
        let (minimum, verification) = (self.answer.minimum, self.verification?);
        let agrees = matches!(verification, Verification::Minimum(ballast)
            if ballast <= minimum + AGREES_UNDER && minimum <= ballast + AGREES_OVER);
        (!agrees).then_some(Warning::BallastDisagrees(verification))
    }
}

impl Warning {
    /// The warnings that one run that passed can show by itself.
    pub fn of_one_run(run: &Evidence) -> impl Iterator<Item = Self> {
        let all = [
            run.usages[0].is_by_card.then_some(Self::WholeCard),
            run.left_running.then_some(Self::LeftRunning),
            run.is_partial.then_some(Self::Unobserved),
        ];
        all.into_iter().flatten()
    }

    /// The warning for a `pass` that is one only with `--allow-partial`.
    pub fn of_partial_job(pass: &Evidence, reference: &Reference) -> Option<Self> {
        reference.partial_job_of(pass).map(Self::PartialJob)
    }

    /// The warning for a `pass` with far fewer launches. No rule can tell whether it only tuned less.
    pub fn of_launches(pass: &Evidence, reference: &Reference) -> Option<Self> {
        let (launched, control) = (pass.counts.launches, reference.counts.launches);
        (pass.counts.launched_far_fewer_than(control) && reference.asked_for_more_than(pass))
            .then_some(Self::FewerKernels { launched, control })
    }

    /// Its code in the `warnings` column.
    pub fn code(&self) -> WarningCode {
        match self {
            Self::Adapted { .. } => WarningCode::Adapted,
            Self::PartialJob(_) => WarningCode::OtherTraffic,
            Self::FollowsTheCap(_) => WarningCode::FollowsTheCap,
            Self::SqueezedControl => WarningCode::SqueezedControl,
            Self::FirstRun { .. } => WarningCode::FirstRun,
            Self::Slower(_) => WarningCode::Slower,
            Self::FewerKernels { .. } => WarningCode::LessWork,
            Self::Rising => WarningCode::Rising,
            Self::WholeCard => WarningCode::WholeCard,
            Self::PeakCapped => WarningCode::PeakCapped,
            Self::PeakVaries { .. } => WarningCode::PeakVaries,
            Self::FailingWindow { .. } => WarningCode::FailingWindow,
            Self::Unsteady { .. } => WarningCode::Unsteady,
            Self::RecommendedUntried { .. } => WarningCode::RecommendedUntried,
            Self::Flaky(_) => WarningCode::Flaky,
            Self::Collided => WarningCode::Collided,
            Self::Timeouts => WarningCode::Timeouts,
            Self::LeftRunning => WarningCode::LeftRunning,
            Self::Unobserved => WarningCode::Unobserved,
            Self::BallastDisagrees(_) => WarningCode::BallastDisagrees,
        }
    }
}

/// A warning says what was seen, its likely cause, and what to try.
impl Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Adapted { frameworks } => write!(
                out,
                "the workload sizes its requests to the memory that it sees. At the minimum it has \
                 just enough for this job, and may have no room for a larger one.{}",
                advice::to_pin(*frameworks)
            ),
            Self::PartialJob(flaw) => write!(
                out,
                "under the lowest cap that passed, the workload {flaw}. Without --allow-partial, \
                 that is no pass: it may have skipped work, or left it to the CPU."
            ),
            Self::FollowsTheCap(curve) => write!(
                out,
                "the workload's work follows the cap up to near this card's size, so on a larger \
                 card it may do more. {}",
                curve.words()
            ),
            Self::SqueezedControl => out.write_str(
                "the workload does less where less is free, and another process held a part of the \
                 card during its controls. If they too did only a part of the job, the answer is \
                 too low. Measure on a quiet card.",
            ),
            Self::FirstRun { first, later } => write!(
                out,
                "a first run needs {first} MiB, later ones {later}. It may compile or tune \
                 something, and keep that on disk, so the cap to ask for covers a first run. That \
                 figure is its peak; --cold or --prepare makes every trial a first run, and finds \
                 its minimum."
            ),
            Self::Slower(factor) => write!(
                out,
                "under the cap to ask for, the workload takes {factor:.1} times as long as with no \
                 cap, its start included. To hold its own figure of speed to a bound, use \
                 --measure and --require."
            ),
            Self::FewerKernels { launched, control } => write!(
                out,
                "under the lowest cap that passed, the workload asked for less memory, and \
                 launched {launched} kernels to the control's {control}. It may only have tuned \
                 itself less. If it can skip work that copies nothing, guard against that with \
                 --expect."
            ),
            Self::Rising => out.write_str(
                "memory kept rising while the same work was repeated, so the minimum depends on how \
                 long it runs. Look for a leak, or give it its longest real job.",
            ),
            Self::WholeCard => out.write_str(
                "NVML has no figure for each process here (WSL, MPS, or a container on an older \
                 driver), so minvram went by the whole card's usage, one trial at a time. If \
                 anything else took or freed memory meanwhile, the answer may be too high or too \
                 low.",
            ),
            Self::PeakCapped => out.write_str(
                "the controls met --max, or read it as the card's size, so with no cap the peak \
                 may be higher.",
            ),
            Self::PeakVaries { low, high } => write!(
                out,
                "the controls peaked anywhere from {low} to {high} MiB. If some runs do more than \
                 others, the answer may not cover them."
            ),
            Self::FailingWindow { windows, safe, are_exact, overrun } => write!(
                out,
                "the workload also fails above its minimum, {}{}. The cap to ask for is counted \
                 from {safe} MiB, above them all.{}",
                if *are_exact { "" } else { "at least " },
                highest_windows(windows),
                or_empty(overrun.as_ref().map(|(cap, overrun)| format!(
                    " Its log under {cap} MiB shows no error, but it {overrun}. A card of that size \
                     would have refused that."
                )))
            ),
            Self::Unsteady { width, passes, ran_in_copies } => {
                write!(
                    out,
                    "runs disagreed over {width} MiB of caps, and the cap to ask for is above them."
                )?;
                if let Some(bound) = failure_bound(*passes) {
                    write!(
                        out,
                        " At the cap to ask for, {passes} of {passes} passed: with 95% \
                         confidence, it fails in under {:.1}% of runs.",
                        100.0 * bound
                    )?;
                }
                let alone = "; --jobs 1 rules out that copies disturbed each other";
                write!(
                    out,
                    " More --repeats firm this up{}.",
                    if *ran_in_copies { alone } else { "" }
                )
            }
            Self::RecommendedUntried { highest_cap } => write!(
                out,
                "the cap to ask for was not run: it is above the {highest_cap} MiB that could be \
                 tried. With that much, the workload may do otherwise."
            ),
            Self::Flaky(count) => write!(
                out,
                "{count} of the trials failed with no sign that memory was the cause, then passed \
                 under the same cap. They were not counted; trials.csv has their logs."
            ),
            Self::Collided => out.write_str(
                "a trial failed beside other copies of the workload and passed alone, so only \
                 passes that ran alone were counted. If copies share a file or a port, give each \
                 its {dir} or {port}, or use --jobs 1.",
            ),
            Self::Timeouts => out.write_str(
                "some caps count as too small because they timed out. If they were only slow, \
                 raise --timeout.",
            ),
            Self::LeftRunning => out.write_str(
                "the command left a process running, which was stopped. If that had GPU work to \
                 do, the minimum is too low: make the command wait for it.",
            ),
            Self::Unobserved => out.write_str(
                "minvram's library could not enter the workload, so the peak is only sampled, and \
                 a fall back to the CPU may pass unnoticed.",
            ),
            Self::BallastDisagrees(verification) => {
                let seen = match verification {
                    Verification::Minimum(mib) => {
                        format!("the minimum is {mib} MiB. Plan with the higher figure")
                    }
                    Verification::FailsAt(mib) => {
                        format!(
                            "the workload fails with {mib} MiB, the most that could be left free"
                        )
                    }
                };
                write!(
                    out,
                    "with the rest of the card really held, {seen}. Ballast does not shrink the \
                     card's total, which matters to a program that takes a share of it."
                )
            }
        }
    }
}

/// The highest of `windows` in words, such as "at 1644, from 3180 to 3244 MiB".
pub fn highest_windows(windows: &[Span]) -> String {
    let words = |&Span { from, to }: &Span| {
        if from == to { format!("at {from}") } else { format!("from {from} to {to}") }
    };
    let more = windows.len().saturating_sub(WINDOWS_IN_WORDS);
    let others = if more > 0 { format!(", and in {more} lower windows") } else { String::new() };
    format!("{} MiB{others}", windows[more..].iter().map(words).join(", "))
}
