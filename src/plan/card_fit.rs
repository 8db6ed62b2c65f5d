//! How one case fits one card or slice.

use super::demand::RanOut;
use super::{Demand, Need};
use crate::cards::Target;
use crate::io::size::Mib;
use itertools::Itertools;
use serde::Serialize;

/// How far a need estimated from another card may be off, since kernels and workspaces differ.
pub const ESTIMATE_MARGIN: Mib = 1024;

/// Why an old card is in doubt, where the results do not have the libraries that a case loaded.
pub const MAY_BE_DROPPED: &str = "this card needs an old CUDA, and the case's version is not known";

/// The verdict for one case on one target, with its replica counts.
pub struct CardFit {
    /// What one replica needs here. `None` if the case has no measurement, or if a run that ran out
    /// of memory overrules an estimate from another card.
    pub need: Option<Need>,
    /// The case's version of CUDA, if that no longer runs on this card. There is then no `need`.
    pub dropped_by: Option<u32>,
    pub basis: PlanBasis,
    pub verdict: PlanVerdict,
    /// The packing with nothing to hold a replica to its cap. `None` if it does not fit.
    pub shared: Option<Packing>,
    /// The packing with each replica held to its cap. `None` if it does not fit.
    pub enforced: Option<Packing>,
    /// Whether the plan assumes that each replica is held to its cap.
    is_enforced: bool,
}

/// How one case's replicas fill cards of one model.
#[derive(Clone, Copy)]
pub struct Packing {
    /// The memory that each replica is counted at.
    pub need: Mib,
    pub replicas_per_gpu: u64,
    /// The whole cards that all the replicas take, also where the target is a slice.
    pub gpus_needed: u64,
    /// The memory left on a full card or slice.
    pub spare: Mib,
}

/// Whether a figure comes from the target itself.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanBasis {
    Measured,
    /// Estimated from another card.
    #[serde(rename = "carried_over")]
    Estimated,
}

/// Whether a case fits a target. The better verdict sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanVerdict {
    Fits,
    /// It fits, but only by a tight estimate or with an old CUDA, or another run did not fit here.
    TooCloseToCall,
    DoesNotFit,
    NotMeasured,
}

impl Packing {
    /// Fills `target`s with so many `replicas`, each of which takes `beside_others` if it shares a
    /// card. Where that is unknown, or two do not fit, each has a card or a slice to itself.
    fn of(need: &Need, beside_others: Option<Mib>, replicas: u64, target: &Target) -> Self {
        let (each, count) = match beside_others {
            Some(mib) if target.usable / mib >= 2 && target.slice.is_none() => {
                (mib, target.usable / mib)
            }
            _ => (need.recommended, 1),
        };
        let replicas_per_gpu = target.slice.as_ref().map_or(count, |slice| slice.count);
        Self {
            need: each,
            replicas_per_gpu,
            gpus_needed: need.gpus * replicas.div_ceil(replicas_per_gpu),
            spare: target.usable - each * count,
        }
    }
}

impl CardFit {
    /// Judges `demand` on `target`, and counts its replicas with and without an enforced cap.
    pub fn of(demand: &Demand, target: &Target, is_enforced: bool) -> Self {
        let (mut need, is_own) = (demand.need_on(target), demand.is_measured_on(target));
        let ran_out = demand.ran_out_within(target);
        let ran_out_here = ran_out == Some(RanOut::OnThisCard);
        let mut dropped_by = None;
        // A measurement on the card itself shows that its CUDA runs there, and outranks any
        // failure.
        if !is_own {
            dropped_by = need.as_ref().and_then(|need| target.dropped_by(need.cuda));
            let is_disproved = |need: &Need| ran_out.is_some() && need.recommended <= target.usable;
            need.take_if(|need| dropped_by.is_some() || is_disproved(need));
        }
        let is_a_doubtful_estimate = |need: &Need| {
            !is_own
                && (target.may_be_dropped_by(need.cuda)
                    || target.usable - need.recommended < ESTIMATE_MARGIN)
        };
        let verdict = match &need {
            None if ran_out.is_some() || dropped_by.is_some() => PlanVerdict::DoesNotFit,
            None => PlanVerdict::NotMeasured,
            Some(need) if need.recommended > target.usable => PlanVerdict::DoesNotFit,
            // A process sees only one slice.
            Some(need) if need.gpus > 1 && target.slice.is_some() => PlanVerdict::DoesNotFit,
            Some(need) if ran_out_here || is_a_doubtful_estimate(need) => {
                PlanVerdict::TooCloseToCall
            }
            Some(_) => PlanVerdict::Fits,
        };
        let fitting = need.as_ref().filter(|_| verdict <= PlanVerdict::TooCloseToCall);
        let shared = fitting.map(|need| Packing::of(need, need.shared, demand.replicas, target));
        let enforced =
            fitting.map(|need| Packing::of(need, Some(need.recommended), demand.replicas, target));
        let basis = if is_own || ran_out_here { PlanBasis::Measured } else { PlanBasis::Estimated };
        Self { need, dropped_by, basis, verdict, shared, enforced, is_enforced }
    }

    /// The packing that costs and cards are counted by. `None` if the case does not fit.
    pub fn packing(&self) -> Option<Packing> {
        if self.is_enforced { self.enforced } else { self.shared }
    }

    /// Whether an enforced cap changes what a replica is counted at.
    pub fn depends_on_a_cap(&self) -> bool {
        let figures = |packing: Packing| (packing.need, packing.replicas_per_gpu);
        self.shared.map(figures) != self.enforced.map(figures)
    }

    /// The need to show: that of the packing, or the recommended cap if the case does not fit.
    pub fn need_mib(&self) -> Option<Mib> {
        self.packing()
            .map(|packing| packing.need)
            .or(self.need.as_ref().map(|need| need.recommended))
    }

    /// The cost of the cards for all the replicas. `None` with no price, or if it does not fit.
    pub fn cost(&self, target: &Target) -> Option<f64> {
        Some(self.packing()?.gpus_needed as f64 * target.price?)
    }

    /// Whether `packing` is an estimate, and leaves under [`ESTIMATE_MARGIN`] to spare.
    pub fn is_tight(&self, packing: Packing) -> bool {
        self.basis == PlanBasis::Estimated && packing.spare < ESTIMATE_MARGIN
    }

    /// Replicas on one card if each takes [`ESTIMATE_MARGIN`] more than was estimated.
    /// `None` if the case was measured here, or does not fit.
    pub fn cautious_count(&self, target: &Target) -> Option<u64> {
        let packing = self.packing().filter(|_| self.basis == PlanBasis::Estimated)?;
        Some(match &target.slice {
            _ if self.verdict == PlanVerdict::TooCloseToCall => 0,
            Some(slice) => slice.count,
            None => (target.usable / (packing.need + ESTIMATE_MARGIN)).max(1),
        })
    }

    /// A few words on the verdict, where the figures alone do not explain it.
    pub fn remark(&self, target: &Target) -> Option<String> {
        self.dropped_by.map(dropped_words).or(self.other_remark(target).map(String::from))
    }

    fn other_remark(&self, target: &Target) -> Option<&'static str> {
        let Some(need) = &self.need else {
            return (self.verdict == PlanVerdict::DoesNotFit)
                .then_some("it ran out of memory with as much as this card has");
        };
        match self.packing() {
            None if need.gpus > 1 && target.slice.is_some() => Some("it needs several GPUs"),
            None if need.minimum <= target.usable => Some("only its bare minimum fits"),
            Some(_)
                if self.basis == PlanBasis::Estimated && target.may_be_dropped_by(need.cuda) =>
            {
                Some(MAY_BE_DROPPED)
            }
            Some(_)
                if (self.verdict, self.basis)
                    == (PlanVerdict::TooCloseToCall, PlanBasis::Measured) =>
            {
                Some("another run did not fit this card")
            }
            _ => None,
        }
    }
}

/// Why a card is left out for a case that uses this version of `cuda`.
pub fn dropped_words(cuda: u32) -> String {
    format!("CUDA {cuda} has dropped this card")
}

impl PlanBasis {
    /// The basis of `cases` taken together, and the cards that their estimates come from.
    pub fn of_all<'a>(
        cases: impl Iterator<Item = (&'a Demand, &'a CardFit)>,
    ) -> (Self, Vec<String>) {
        let estimated = cases.filter(|(_, fit)| fit.basis == Self::Estimated);
        let cards =
            estimated.flat_map(|(demand, _)| demand.cards()).unique().cloned().collect_vec();
        (if cards.is_empty() { Self::Measured } else { Self::Estimated }, cards)
    }
}

impl PlanVerdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::TooCloseToCall => "too close to call",
            Self::DoesNotFit => "does not fit",
            Self::NotMeasured => "not measured",
        }
    }
}
