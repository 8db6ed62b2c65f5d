//! A trial that has ended, judged by what it was run for, and how far its verdict can be trusted.

use super::bounds;
use super::outcome::{Flaw, Outcome, card_ran_out};
use super::standard::Standard;
use super::traffic::Difference;
use crate::cap::Method;
use crate::cards::Offer;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::search::{Attempt, CapBounds};
use crate::trial::Evidence;
use serde::{Deserialize, Serialize};

/// How often the real driver may refuse a trial that runs alone before the card counts as busy. A
/// neighbour may take memory for just a moment.
const MOST_SHORTAGES: u32 = 3;

/// Why a trial is run. It decides the trial's cap, and how it is judged.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    /// A run with no cap.
    Control,
    /// A run with no cap, to show that the workload still works after an unexplained failure.
    FreshControl,
    /// A run with no cap whose work is compared, and whose peak does not matter.
    Comparison,
    /// A run with no cap, as a sample of a need that varies.
    Sample,
    /// A run under `check`'s limit or `fit`'s cap, with no control to compare it with.
    Limit(Mib),
    /// A run under a cap, to be compared with a control.
    Probe {
        attempt: Attempt,
        /// This cap has already failed for no known cause, and a fresh control has passed since.
        is_a_recheck: bool,
    },
}

/// Where a trial ran.
#[derive(Clone, Copy)]
pub struct Surroundings {
    pub method: Method,
    /// The GPU that is being searched.
    pub gpu: Option<u32>,
    /// No other trial ran beside it.
    pub was_alone: bool,
}

/// How far a trial counts in a search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Counted,
    /// A failure that steers the search, and is rechecked only if the answer comes to rest on it.
    Provisional,
    /// A failure that the search is not told of, until a recheck ties it to its cap.
    HeldBack,
}

/// Counts the tries of one trial for which the card had less to give than its cap.
#[derive(Default)]
pub struct Shortages(u32);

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
    /// For a control that ran out of memory: what it was offered, and the sentences that say how much
    /// it needs at least, and why it could not have more.
    #[serde(skip)]
    pub dead_end: Option<(Offer, String)>,
    /// The path of its log, within the results folder.
    pub log: String,
}

impl Purpose {
    /// The trial's cap, or `None` for a control.
    pub fn cap(self) -> Option<Mib> {
        match self {
            Self::Limit(cap) | Self::Probe { attempt: Attempt { cap, .. }, .. } => Some(cap),
            Self::Control | Self::FreshControl | Self::Comparison | Self::Sample => None,
        }
    }
}

impl JudgedTrial {
    /// Judges `evidence`. The caller fills in `value` and `log`.
    pub fn new(
        mut evidence: Evidence,
        purpose: Purpose,
        standard: &Standard,
        Surroundings { method, gpu, was_alone }: Surroundings,
    ) -> Self {
        evidence.focus_on(gpu);
        evidence.is_a_sample = matches!(purpose, Purpose::Sample);
        let (mut outcome, mut flaw) = standard.judge(&evidence);
        let is_compared = standard.reference.is_some();
        // The trial did nothing on the GPU after a refusal. Only a control could show that it had
        // nothing left to do.
        if outcome == Outcome::Pass && !is_compared && evidence.counts.gave_up() {
            (outcome, flaw) = (Outcome::Degraded, Some(Flaw::LeftTheGpu));
        }
        let (value, bounds, shortage, dead_end, log) = Default::default();
        let mut judged = Self {
            purpose,
            value,
            evidence,
            outcome,
            flaw,
            bounds,
            was_alone,
            shortage,
            dead_end,
            log,
        };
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
        self.shortage =
            card_ran_out(method, counts).filter(|_| !is_usual && outcome != Outcome::Stopped);
        if self.evidence.usages.iter().any(|usage| usage.stand_in.is_some_and(|it| it.was_used_up))
        {
            let cause = "too little host memory can stand in for this cap: see --host-memory";
            self.shortage = self.shortage.take().map(|_| Status::CardBusy.because(cause));
        }
        self.outcome = match outcome {
            _ if self.shortage.is_some() || self.evidence.problem.is_some() => Outcome::Error,
            Outcome::Error | Outcome::TooSmall if self.is_a_recheck() => Outcome::TooSmall,
            // The trial recovered from its refusals, so it may have failed because of another copy.
            Outcome::TooSmall if !self.was_alone && !counts.ended_short() => Outcome::Error,
            _ => outcome,
        };
    }

    /// Marks a run with no cap as void if another process on the card kept memory from it.
    fn void_if_squeezed(&mut self) {
        let Self { evidence, outcome, was_alone, purpose, .. } = self;
        // A cache that it had to drop has changed only its peak.
        let is_unharmed = matches!(purpose, Purpose::Comparison) && !evidence.counts.read_free_size;
        let was_squeezed = evidence.had_neighbour && evidence.counts.driver_refusals > 0;
        if evidence.has_succeeded()
            && *was_alone
            && was_squeezed
            && !(is_unharmed && *outcome == Outcome::Pass)
        {
            evidence.problem = Some(Status::CardBusy.because(
                "the driver refused the control memory while other processes held part of the \
                 card, so the workload may do otherwise on a free one. Use a quiet card, or say \
                 with --max what it may take",
            ));
            *outcome = Outcome::Error;
        }
    }

    /// Adds what the trial shows about other caps. One that was only too slow shows nothing about
    /// them.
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

    /// Whether it surely failed for want of memory, and so needs no recheck. A program may get over
    /// a refusal, and then fail for another reason, unless it `works_uncapped`.
    pub fn plainly_lacked_memory(&self, works_uncapped: bool) -> bool {
        match self.outcome {
            Outcome::TooSmall => works_uncapped || self.evidence.counts.ended_short(),
            _ => matches!(self.flaw, Some(Flaw::WentWithout(..))),
        }
    }

    /// Whether it looked at the free size and then crashed, with no other trial there to blame.
    pub fn may_have_wanted_room(&self) -> bool {
        self.outcome == Outcome::Error && self.was_alone && self.evidence.counts.read_free_size
    }

    /// How far it counts in a search. `has_a_precedent` says that another failure with no known
    /// cause has repeated.
    pub fn standing(&self, has_a_precedent: bool) -> Standing {
        let counts = &self.evidence.counts;
        match &self.flaw {
            _ if self.is_a_recheck() || self.outcome == Outcome::Pass => Standing::Counted,
            _ if self.plainly_lacked_memory(true) => Standing::Counted,
            Some(flaw) if flaw.is_of_speed() => Standing::HeldBack,
            Some(Flaw::Traffic(_) | Flaw::IdleLoad | Flaw::EndedEarly) => Standing::Provisional,
            Some(_) if counts.refusals() > 0 => Standing::Counted,
            Some(_) if self.was_alone && self.evidence.mismatch.is_none() => Standing::Counted,
            _ if counts.read_free_size || has_a_precedent => Standing::Provisional,
            _ => Standing::HeldBack,
        }
    }

    /// What it went without, and its flaw, in words that complete "it ...". `None` if it has neither.
    pub fn remark(&self) -> Option<String> {
        if let Some(overrun) = self.evidence.overrun() {
            return Some(overrun);
        }
        match (&self.evidence.loss, &self.flaw) {
            (None, flaw) | (_, flaw @ Some(Flaw::WentWithout(..))) => {
                Some(flaw.as_ref()?.to_string())
            }
            (Some(loss), None) => Some(format!("went without {loss}")),
            (Some(loss), Some(flaw)) => Some(format!("went without {loss}, and {flaw}")),
        }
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
}

impl Shortages {
    /// Whether `trial`, which ran alone, must run again because the card ran out below its cap.
    /// Fails once that has happened too often.
    pub fn call_for_a_retry(&mut self, trial: &JudgedTrial) -> Result<bool, Failure> {
        let Some(shortage) = &trial.shortage else {
            return Ok(false);
        };
        self.0 += 1;
        if self.0 < MOST_SHORTAGES { Ok(true) } else { Err(shortage.clone()) }
    }
}
