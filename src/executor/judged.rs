//! A trial that has ended, judged by what it was run for.

use super::bounds;
use super::spec::Purpose;
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::results::{TrialName, TrialRow, rounded};
use crate::search::CapBounds;
use crate::system::gpu::Card;
use crate::trial::{self, Counts, Evidence, Outcome};
use serde::{Deserialize, Serialize};

/// A trial with its outcome. The journal stores it, for `--resume`.
#[derive(Serialize, Deserialize)]
pub struct JudgedTrial {
    pub purpose: Purpose,
    pub evidence: Evidence,
    pub outcome: Outcome,
    pub bounds: Option<CapBounds>,
    /// No other trial ran beside it.
    pub was_alone: bool,
    /// The error to give if the card ran out below the cap, which leaves the cap untested.
    #[serde(skip)]
    pub shortage: Option<Failure>,
    /// The path of its log, within the results folder.
    pub log: String,
}

impl JudgedTrial {
    /// Judges `evidence`. `gpu` is the one that is being searched.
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
            Purpose::Probe { control, is_a_recheck, .. } => {
                judge_probe(&evidence, method, &control, is_a_recheck, was_alone)
            }
            Purpose::Limit(_) => {
                match judge_probe(&evidence, method, &Counts::default(), false, was_alone) {
                    // Only a control could show that it had nothing left to do.
                    (Outcome::Pass, _) if evidence.counts.gave_up() => (Outcome::Degraded, None),
                    judged => judged,
                }
            }
            _ => (judge_control(&mut evidence, was_alone), None),
        };
        let bounds = bounds::of(&evidence, method, outcome, gpu, purpose.cap());
        Self { purpose, evidence, outcome, bounds, was_alone, shortage, log }
    }

    /// Whether a resumed run should take it into account. A control that failed gets another try.
    pub fn counts_on_resume(&self) -> bool {
        let is_broken_control =
            self.purpose.cap().is_none() && self.was_alone && self.outcome != Outcome::Pass;
        !is_broken_control
            && self.outcome != Outcome::Stopped
            && self.shortage.is_none()
            && self.evidence.problem.is_none()
    }

    /// The trial as if it had ended when its server was ready.
    /// `control` holds a control's counts at that moment.
    pub fn up_to_startup(mut self, method: Method, gpu: Option<u32>, control: &Counts) -> Self {
        if self.shortage.is_none()
            && let Some(startup) = self.evidence.startup.take()
        {
            self.outcome = trial::judge(&startup, Some(control));
            self.bounds = bounds::of(&startup, method, self.outcome, gpu, self.purpose.cap());
            self.evidence = *startup;
        }
        self
    }

    /// Its row of `trials.csv`. `copies` trials ran in its round.
    pub fn row(
        &self,
        case: &str,
        name: TrialName,
        method: Method,
        card: Option<&Card>,
        copies: usize,
    ) -> TrialRow {
        let Self { evidence, bounds, .. } = self;
        let (cap, gpu) = (self.purpose.cap(), card.map(|card| card.index));
        let usage = evidence.usage_on(gpu);
        let seconds = |evidence: &Evidence| rounded(evidence.wall.as_secs_f64(), 3);
        TrialRow {
            case: case.to_owned(),
            trial: name.number,
            method,
            gpu_index: gpu,
            cap_mib: cap,
            cap_fraction: cap.zip(card).map(|(cap, card)| card.fraction(cap)),
            outcome: self.outcome,
            exit_code: evidence.exit_code(),
            peak_mib: usage.map(|usage| usage.peak),
            context_mib: usage.and_then(|usage| Some(usage.parts?.context)),
            refusals: (!evidence.is_partial).then_some(evidence.counts.refusals()),
            wall_s: seconds(evidence),
            log: name.log,
            timeline: name.timeline,
            copies,
            span_from_mib: bounds.map(|bounds| bounds.span.from),
            span_to_mib: bounds.map(|bounds| bounds.span.to).filter(|&to| to < Mib::MAX),
            floor_mib: bounds.and_then(|bounds| bounds.floor),
            read_free_size: bounds.map(|bounds| bounds.read_free_size),
            ready_s: evidence.startup.as_deref().map(seconds),
        }
    }
}

/// The outcome of a run with no cap. Marks it as void if a neighbour kept memory from it.
fn judge_control(evidence: &mut Evidence, was_alone: bool) -> Outcome {
    match trial::judge(evidence, None) {
        // Every other trial is compared with the control, so it must not be a fall back itself.
        Outcome::Pass if evidence.counts.gave_up() => Outcome::Degraded,
        Outcome::Pass
            if was_alone && evidence.had_neighbour && evidence.counts.driver_refusals > 0 =>
        {
            evidence.problem = Some(Status::CardBusy.because(
                "the driver refused the control memory while other processes held part of the \
                 card, so the workload may do otherwise on a free one. Use a quiet card, or say \
                 with --max what it may take",
            ));
            Outcome::Error
        }
        outcome => outcome,
    }
}

/// The outcome of a run under a cap, and the error to give if the card ran out below that cap.
fn judge_probe(
    evidence: &Evidence,
    method: Method,
    control: &Counts,
    is_a_recheck: bool,
    was_alone: bool,
) -> (Outcome, Option<Failure>) {
    let (outcome, counts) = (trial::judge(evidence, Some(control)), &evidence.counts);
    // A request that the driver refuses on an idle card with no cap is a part of the program.
    let is_usual = outcome == Outcome::Pass && counts.driver_refusals <= control.driver_refusals;
    let shortage = trial::card_ran_out(method, counts).filter(|_| !is_usual);
    match outcome {
        Outcome::Stopped => (outcome, None),
        _ if shortage.is_some() || evidence.problem.is_some() => (Outcome::Error, shortage),
        Outcome::Error | Outcome::TooSmall if is_a_recheck => (Outcome::TooSmall, None),
        // It got over its refusals, so another copy may be what it died of.
        Outcome::TooSmall if !was_alone && !counts.ended_short() => (Outcome::Error, None),
        _ => (outcome, None),
    }
}
