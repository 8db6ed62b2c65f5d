//! The outcomes of a trial, and the ways in which one that exits 0 can fall short.

use super::traffic::Difference;
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::io::words::{counted, figure};
use crate::recording::Loss;
use crate::scenario::Requirement;
use crate::trial::{Counts, PatternMismatch};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// The verdict on one trial: the `outcome` column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    /// It failed after a refusal, or grew past the cap.
    TooSmall,
    /// It has a [`Flaw`]: it did not do the whole job on the GPU, or not as the user asked.
    Degraded,
    Timeout,
    /// It failed with no sign that memory was the cause, or it says nothing about its cap.
    #[default]
    Error,
    Stopped,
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
    /// It may have adapted to its cap, and exited long before `--for` had stopped the controls.
    EndedEarly,
    /// It went without this memory. The [`Unproved`] says why it has not proved the whole job; with
    /// none, going without was not allowed at all.
    WentWithout(Loss, Option<Unproved>),
    /// It may have adapted to its cap, and copied other amounts than the controls.
    Traffic(Difference),
    /// It printed this figure, or none, and so missed a `--require`.
    Missed(Requirement, Option<f64>),
    TooSlow,
}

/// Why a trial that went without memory has not proved the whole job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unproved {
    Traffic(Difference),
    /// It launched this many kernels fewer than the controls.
    FewerLaunches(u64),
    /// It is a server, and did nothing on the GPU after a refusal during its load. Its client may
    /// have had its answer long before.
    NothingAfter,
    NoControl,
    /// The controls differ from each other, so a lost piece of work would not show.
    ControlsVary,
    /// `--for` stops it at a count of launches, so it would make up for a lost step with the next.
    OnlyAPart,
}

impl Outcome {
    pub fn words(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::TooSmall => "too small",
            Self::Degraded => "degraded",
            Self::Timeout => "timeout",
            Self::Error => "error",
            Self::Stopped => "stopped",
        }
    }
}

impl Flaw {
    /// Whether it is about speed, which varies from run to run under one cap.
    pub fn is_of_speed(&self) -> bool {
        matches!(self, Self::Missed(..) | Self::TooSlow)
    }

    /// Whether it only shows a partial job, which `--allow-partial` accepts.
    pub fn is_partial_job(&self) -> bool {
        matches!(
            self,
            Self::WentWithout(..) | Self::Traffic(_) | Self::OtherGpu(_) | Self::EndedEarly
        )
    }

    /// How its traffic differed, if nothing else speaks against the trial.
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
            Self::EndedEarly => out.write_str("ended before it had got as far as the control"),
            Self::WentWithout(loss, None) => write!(out, "went without {loss}"),
            Self::WentWithout(loss, Some(why)) => write!(out, "went without {loss}, and {why}"),
            Self::Traffic(difference) => difference.fmt(out),
            Self::Missed(bound, Some(value)) => {
                write!(out, "missed {bound} with {}", figure(*value))
            }
            Self::Missed(bound, None) => write!(out, "printed no number for {}", bound.name),
            Self::TooSlow => out.write_str("took longer than --max-slowdown allows"),
        }
    }
}

impl Display for Unproved {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Traffic(difference) => difference.fmt(out),
            Self::FewerLaunches(count) => {
                write!(out, "launched {} fewer", counted(*count, "kernel"))
            }
            Self::NoControl => out.write_str("has not been compared with a run with no cap"),
            Self::OnlyAPart => out.write_str("a part of a job cannot show that nothing was lost"),
            Self::NothingAfter => out.write_str("did nothing more for its load"),
            Self::ControlsVary => {
                out.write_str("its work varies too much to show that none was lost")
            }
        }
    }
}

/// The error for a trial that made no CUDA context. A workload that never used the GPU looks like
/// one that the library could not enter, so it names both causes where both are possible.
pub fn no_gpu_use(method: Method) -> Failure {
    let elsewhere = "It may run on the CPU, or hand its work to a server or a container outside \
                     its process tree (run minvram around that server, or inside that container)";
    Status::NoGpuUse.because(if !method.abilities().needs_the_library {
        format!("the workload never used the GPU, as far as NVML lists its processes. {elsewhere}")
    } else {
        format!(
            "no CUDA context was seen, for one of two causes.\n- The workload never used the GPU. \
             {elsewhere}.\n- minvram's library could not enter it: it is setuid or statically \
             linked, or something cleared LD_PRELOAD. For such a program, try --method ballast"
        )
    })
}

/// The error for a trial in which the card had less to give than the cap, and which so says nothing
/// about the cap. The sign is a refusal by the driver: except under ballast, the library or the
/// framework refuses first.
pub fn card_ran_out(method: Method, counts: &Counts) -> Option<Failure> {
    (!method.abilities().lets_the_driver_refuse
        && counts.driver_refusals > 0
        && counts.overruns == 0)
        .then(|| {
            Status::CardBusy.because(
                "the driver itself refused memory that the cap allowed: other processes hold too \
                 much of the card, or the card is too small",
            )
        })
}
