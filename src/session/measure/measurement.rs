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
use crate::trial::{Evidence, Part, Usage};
use crate::warnings::BallastFinding;

/// One case's answer on one GPU, with the trials behind it.
pub struct Measurement {
    /// The GPU, or `None` for host memory.
    pub card: Option<Card>,
    pub method: Method,
    /// The runs with no cap, other than `first_run`. There is at least one, and in each the first
    /// usage is that of `card`.
    pub controls: Vec<Evidence>,
    /// The first run with no cap, if it needed more than the others.
    pub first_run: Option<Evidence>,
    pub reference: Reference,
    /// Whether `--allow-partial` was given.
    pub allows_partial: bool,
    pub offer: Offer,
    /// The part of the job that was measured, if `--for` stopped it.
    pub part: Option<Part>,
    /// The search's answer, in the method's own caps.
    pub answer: Answer,
    /// Why a program that uses PyTorch has no prediction in its `answer`.
    pub no_prediction: Option<NoPrediction>,
    /// The same answer, counted in the memory of the whole process.
    pub caps: Caps,
    pub search: Search,
    pub settings: Settings,
    /// One of the passes at the minimum or, if the need varies, at the cap to ask for.
    pub at_minimum: Evidence,
    /// The highest cap above the minimum that the workload grew past while still exiting 0, and
    /// that growth in words.
    pub overrun: Option<(Mib, String)>,
    /// The lowest cap under the minimum at which the workload exited 0, and the lowest at which it
    /// did a part of its job. Each comes with the flaw that makes it no pass.
    pub seen_below: Vec<(Mib, Flaw)>,
    /// The bytes that the workload copied under each cap, if they may go on changing on a larger
    /// card.
    pub curve: Option<TrafficCurve>,
    pub speed: Speed,
    /// Whether some cap counts as too small because it timed out.
    pub has_timeouts: bool,
    pub anomalies: Anomalies,
    /// What is enough for a server to get ready.
    pub startup: Option<Mib>,
    pub verification: Option<BallastFinding>,
    /// Whether `--verify` was given, and could not run.
    pub is_left_unverified: bool,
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
    /// The one of a case's GPUs that has the highest minimum.
    pub fn neediest(all: &[Self]) -> Option<&Self> {
        all.iter().max_by_key(|each| each.caps.minimum)
    }

    /// A sample of a need that varies, with the contexts and kernels that a framework's limit leaves out.
    pub fn whole_process(&self, sample: Mib) -> Mib {
        sample + self.caps.minimum.saturating_sub(self.answer.minimum)
    }

    /// The control with the highest peak.
    pub fn control(&self) -> &Evidence {
        highest_control(&self.controls)
    }

    /// What the control with the highest peak held on this GPU.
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
        let asked_for_less =
            !capped.was_hindered() || capped.largest_request < control.largest_request;
        self.has_large_gap()
            && !self.answer.rests_on_replayed_samples()
            && !self.control().is_partial
            && self.method.abilities().sees_refusals
            && asked_for_less
    }
}
