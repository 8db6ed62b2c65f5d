//! A trial that has ended, judged by what it was run for.

use super::bounds;
use super::spec::{Purpose, TrialSpec};
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::io::words::or_empty;
use crate::results::{FigureCell, TrialName, TrialRow, rounded};
use crate::search::CapBounds;
use crate::system::gpu::Card;
use crate::trial::{self, Difference, Evidence, Flaw, Outcome, Standard};
use serde::{Deserialize, Serialize};

/// A trial with its outcome. The journal stores it, for `--resume`.
#[derive(Clone, Serialize, Deserialize)]
pub struct JudgedTrial {
    pub purpose: Purpose,
    /// The value of the parameter that `fit` varies.
    pub value: Option<u64>,
    pub evidence: Evidence,
    pub outcome: Outcome,
    /// Why it is degraded, if it is.
    pub flaw: Option<Flaw>,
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
        TrialSpec { purpose, standard, value, .. }: &TrialSpec,
        mut evidence: Evidence,
        method: Method,
        gpu: Option<u32>,
        was_alone: bool,
        log: String,
    ) -> Self {
        evidence.focus_on(gpu);
        let (mut outcome, mut flaw) = trial::judge(&evidence, standard);
        let is_compared = standard.reference.is_some();
        // Only a control could show that it had nothing left to do.
        if outcome == Outcome::Pass && !is_compared && evidence.counts.gave_up() {
            (outcome, flaw) = (Outcome::Degraded, Some(Flaw::LeftTheGpu));
        }
        let (purpose, value, bounds, shortage) = (*purpose, *value, None, None);
        let mut judged =
            Self { purpose, value, evidence, outcome, flaw, bounds, was_alone, shortage, log };
        match purpose.cap() {
            Some(_) => judged.allow_for_the_card(method, standard),
            None => judged.void_if_squeezed(),
        }
        judged.flaw.take_if(|_| judged.outcome != Outcome::Degraded);
        judged.bounded(method, gpu)
    }

    /// Corrects the outcome of a run under a cap: for a card that ran out below that cap, for other
    /// copies beside it, and for a failure that has now repeated.
    fn allow_for_the_card(&mut self, method: Method, standard: &Standard) {
        let (outcome, counts) = (self.outcome, &self.evidence.counts);
        // A request that the driver refuses on an idle card with no cap is a part of the program.
        let usual = standard.reference.as_ref().map_or(0, |it| it.counts.driver_refusals);
        let is_usual = outcome == Outcome::Pass && counts.driver_refusals <= usual;
        self.shortage = trial::card_ran_out(method, counts)
            .filter(|_| !is_usual && outcome != Outcome::Stopped);
        self.outcome = match outcome {
            _ if self.shortage.is_some() || self.evidence.problem.is_some() => Outcome::Error,
            Outcome::Error | Outcome::TooSmall if self.is_a_recheck() => Outcome::TooSmall,
            // It got over its refusals, so another copy may be what it died of.
            Outcome::TooSmall if !self.was_alone && !counts.ended_short() => Outcome::Error,
            _ => outcome,
        };
    }

    /// Marks a run with no cap as void if a neighbour kept memory from it.
    fn void_if_squeezed(&mut self) {
        let Self { evidence, outcome, was_alone, .. } = self;
        let was_squeezed = evidence.had_neighbour && evidence.counts.driver_refusals > 0;
        if *outcome == Outcome::Pass && *was_alone && was_squeezed {
            evidence.problem = Some(Status::CardBusy.because(
                "the driver refused the control memory while other processes held part of the \
                 card, so the workload may do otherwise on a free one. Use a quiet card, or say \
                 with --max what it may take",
            ));
            *outcome = Outcome::Error;
        }
    }

    /// Adds what it shows about other caps. A miss of speed shows nothing.
    fn bounded(self, method: Method, gpu: Option<u32>) -> Self {
        let bounds = bounds::of(&self.evidence, method, self.outcome, gpu, self.purpose.cap());
        Self {
            bounds: bounds.filter(|_| !self.flaw.as_ref().is_some_and(Flaw::is_of_speed)),
            ..self
        }
    }

    pub fn is_a_recheck(&self) -> bool {
        matches!(self.purpose, Purpose::Probe { is_a_recheck: true, .. })
    }

    /// How its traffic differed, if that is why it is degraded.
    pub fn difference(&self) -> Option<Difference> {
        self.flaw.as_ref()?.difference()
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

    /// The trial as if it had ended when its server was ready, and were held to `standard` then.
    pub fn up_to_startup(mut self, method: Method, gpu: Option<u32>, standard: &Standard) -> Self {
        match self.evidence.startup.take_if(|_| self.shortage.is_none()) {
            None => self,
            Some(startup) => {
                let (outcome, flaw) = trial::judge(&startup, standard);
                Self { evidence: *startup, outcome, flaw, ..self }.bounded(method, gpu)
            }
        }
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
        let seen = usage.filter(|usage| usage.gpu_index.is_some() && !evidence.is_partial);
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
            reason: or_empty(self.flaw.as_ref()),
            uploaded_bytes: seen.map(|usage| usage.traffic.up),
            downloaded_bytes: seen.map(|usage| usage.traffic.down),
            launches: seen.map(|_| evidence.counts.launches),
            figures: FigureCell(evidence.figures.numbers()),
        }
    }
}
