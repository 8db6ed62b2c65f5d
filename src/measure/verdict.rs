//! A trial's purpose, and its outcome in the light of that.

use super::insight;
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::search::{Attempt, Insight};
use crate::trial::{self, Counts, Evidence, Outcome};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    /// Its footprint decides how many trials run at once.
    FirstControl,
    Control,
    /// Shows that the workload still works, after a failure that nothing ties to a cap.
    FreshControl,
    /// Under this cap, with no control to hold it against.
    Limit(Mib),
    Probe {
        attempt: Attempt,
        control: Counts,
        /// This cap has failed like that, and a fresh control has passed since.
        has_failed_here: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Recorded {
    pub purpose: Purpose,
    pub evidence: Evidence,
    pub outcome: Outcome,
    pub insight: Option<Insight>,
    pub was_alone: bool,
    /// The real driver refused it, so it says nothing about its cap.
    #[serde(skip)]
    pub shortage: Option<Failure>,
    /// Within the results folder.
    pub log: String,
}

impl Purpose {
    /// `None` for a control.
    pub fn cap(self) -> Option<Mib> {
        match self {
            Self::Limit(cap) | Self::Probe { attempt: Attempt { cap, .. }, .. } => Some(cap),
            _ => None,
        }
    }
}

impl Recorded {
    /// `gpu` is the one that is being searched.
    pub fn new(
        purpose: Purpose,
        mut evidence: Evidence,
        method: Method,
        gpu: Option<u32>,
        was_alone: bool,
        log: String,
    ) -> Self {
        evidence.focus_on(gpu);
        let (outcome, shortage) = match purpose {
            Purpose::Probe { control, has_failed_here, .. } => {
                judge_probe(&evidence, method, &control, has_failed_here, was_alone)
            }
            Purpose::Limit(_) => match judge_probe(&evidence, method, &Counts::default(), false, was_alone) {
                // Only a control could show that it had nothing left to do.
                (Outcome::Pass, _) if evidence.counts.gave_up() => (Outcome::Degraded, None),
                judged => judged,
            },
            _ => (judge_control(&mut evidence, was_alone), None),
        };
        let insight = insight::of(&evidence, method, outcome, gpu, purpose.cap());
        Self { purpose, evidence, outcome, insight, was_alone, shortage, log }
    }

    /// Whether a resumed run should take it into account. A control that failed gets another try.
    pub fn says_something(&self) -> bool {
        let is_broken_control =
            self.purpose.cap().is_none() && self.was_alone && self.outcome != Outcome::Pass;
        !is_broken_control
            && self.outcome != Outcome::Stopped
            && self.shortage.is_none()
            && self.evidence.problem.is_none()
    }

    /// The trial as if it had ended when its server was ready. `control` is a control's at that moment.
    pub fn up_to_startup(mut self, method: Method, gpu: Option<u32>, control: &Counts) -> Self {
        if self.shortage.is_none()
            && let Some(startup) = self.evidence.startup.take()
        {
            self.outcome = trial::judge(&startup, Some(control));
            self.insight = insight::of(&startup, method, self.outcome, gpu, self.purpose.cap());
            self.evidence = *startup;
        }
        self
    }
}

fn judge_control(evidence: &mut Evidence, was_alone: bool) -> Outcome {
    match trial::judge(evidence, None) {
        // Every other trial is held against the control, so it must not be a fall back itself.
        Outcome::Pass if evidence.counts.gave_up() => Outcome::Degraded,
        Outcome::Pass if was_alone && evidence.had_neighbour && evidence.counts.driver_refusals > 0 => {
            evidence.problem = Some(Status::CardBusy.because(
                "the driver refused the control memory while other processes held part of the card, so the \
                 workload may do otherwise on a free one. Use a quiet card, or say with --max what it may take",
            ));
            Outcome::Error
        }
        outcome => outcome,
    }
}

fn judge_probe(
    evidence: &Evidence,
    method: Method,
    control: &Counts,
    has_failed_here: bool,
    was_alone: bool,
) -> (Outcome, Option<Failure>) {
    let (outcome, counts) = (trial::judge(evidence, Some(control)), &evidence.counts);
    // A request that the driver refuses on an idle card with no cap is a part of the program.
    let is_usual = outcome == Outcome::Pass && counts.driver_refusals <= control.driver_refusals;
    let shortage = trial::card_ran_out(method, counts).filter(|_| !is_usual);
    match outcome {
        Outcome::Stopped => (outcome, None),
        _ if shortage.is_some() || evidence.problem.is_some() => (Outcome::Error, shortage),
        Outcome::Error | Outcome::TooSmall if has_failed_here => (Outcome::TooSmall, None),
        // It got over its refusals, so another copy may be what it died of.
        Outcome::TooSmall if !was_alone && !counts.ended_short() => (Outcome::Error, None),
        _ => (outcome, None),
    }
}
