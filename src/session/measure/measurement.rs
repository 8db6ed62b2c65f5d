//! All that was found out about one case on one GPU.

use super::partial::TrafficCurve;
use super::replayed::NoPrediction;
use super::speed::Speed;
use crate::cap::Method;
use crate::cards::Offer;
use crate::io::size::Mib;
use crate::judge::controls::is_far_above;
use crate::judge::{Anomalies, Flaw, Reference};
use crate::search::{Answer, Search, Settings};
use crate::session::executor::highest_control;
use crate::system::gpu::Card;
use crate::trial::{Evidence, Usage};
use crate::warnings::BallastFinding;
use std::path::PathBuf;

/// One case's answer on one GPU, with the trials behind it.
pub struct Measurement {
    /// The GPU, or `None` for host memory.
    pub card: Option<Card>,
    pub method: Method,
    /// The runs with no cap, but for a `first_run`. Never empty; each has its usage of `card` first.
    pub controls: Vec<Evidence>,
    /// The first run with no cap, if it needed more than the others.
    pub first_run: Option<Evidence>,
    pub reference: Reference,
    /// Whether `--allow-partial` was given.
    pub allows_partial: bool,
    pub offer: Offer,
    /// The search's answer, in the method's own caps.
    pub answer: Answer,
    /// Why a program that uses PyTorch has no prediction in its `answer`.
    pub no_prediction: Option<NoPrediction>,
    /// That answer in memory of the whole process.
    pub caps: Caps,
    pub search: Search,
    pub settings: Settings,
    /// One of the passes at the minimum.
    pub at_minimum: Evidence,
    /// The nearest cap under the minimum that failed, and that trial's log.
    pub nearest_failure: Option<(Mib, PathBuf)>,
    /// The highest cap above the minimum at which it overran and still exited 0, with the words for that.
    pub overrun: Option<(Mib, String)>,
    /// The lowest cap under the minimum that exited 0, and the lowest that did so with a part of
    /// the job, each with why it is no pass.
    pub seen_below: Vec<(Mib, Flaw)>,
    /// Its traffic against the cap, if that may go on changing above the card's size.
    pub curve: Option<TrafficCurve>,
    pub speed: Speed,
    /// Whether some cap counts as too small because it timed out.
    pub has_timeouts: bool,
    /// Whether any trials ran at the same time.
    pub ran_in_copies: bool,
    pub anomalies: Anomalies,
    /// The minimum with which a server gets ready.
    pub startup: Option<Mib>,
    pub verification: Option<BallastFinding>,
}

/// The three figures of an answer, contexts and kernels included.
#[derive(Clone, Copy)]
pub struct Caps {
    pub minimum: Mib,
    /// The lowest pass above every failure, or what a first run needs if that is more.
    pub safe: Mib,
    /// The safe cap plus the margin.
    pub recommended: Mib,
}

impl Measurement {
    /// The control with the highest peak.
    pub fn control(&self) -> &Evidence {
        highest_control(&self.controls)
    }

    /// What that control held on this GPU.
    pub fn usage(&self) -> &Usage {
        &self.control().usages[0]
    }

    /// The safe cap in the method's own caps, or what a first run needs if that is more.
    pub fn safe_limit(&self) -> Mib {
        self.answer.recommended - self.settings.margin
    }

    /// Whether every control took far more than the minimum.
    pub fn has_large_gap(&self) -> bool {
        self.controls.iter().all(|control| is_far_above(control.usages[0].peak, self.caps.minimum))
    }

    /// Whether the workload asks for less on a smaller card. One that only drops a cache asks for
    /// the same blocks, and meets the cap on the way.
    pub fn has_adapted(&self) -> bool {
        let (capped, control) = (&self.at_minimum.counts, &self.control().counts);
        let asked_for_less = capped.refusals() + capped.reclaims == 0
            || capped.largest_request < control.largest_request;
        self.has_large_gap()
            && !self.control().is_partial
            && self.method.abilities().sees_refusals
            && asked_for_less
    }
}
