//! Packs the replicas of all a plan's cases together, on one model of card.

use super::fit::ESTIMATE_MARGIN;
use super::packing::{self, Kind};
use super::proof::Proof;
use super::{Basis, Demand, Fit, Verdict};
use crate::cards::Target;
use crate::io::size::Mib;
use crate::warnings::WarningCode;
use itertools::Itertools;
use std::cmp::Reverse;

/// The cards of one model that all the cases take together.
pub struct Mix {
    pub cards: u64,
    /// No packing takes fewer cards than this.
    pub lower_bound: u64,
    pub basis: Basis,
    /// The cards that its estimated cases were measured on.
    pub estimated_from: Vec<String>,
    pub verdict: Verdict,
    /// The memory left on the fullest card or slice.
    pub spare: Mib,
    /// Each way that cards are filled, with how many are, the commonest first. Such as `(2, ["3 ×
    /// small", "1 × large"])`. Empty for slices.
    pub layout: Vec<(u64, Vec<String>)>,
    /// What the fullest card or slice holds, such as `("3 × small", 3300)`.
    pub fullest: Vec<(String, Mib)>,
    /// A run together that passed, if one did for each way that cards are filled.
    pub proof: Option<Proof>,
    /// How many replicas of each case a card holds, if that is one number for all cases and cards.
    pub copies_of_each: Option<u64>,
    /// Some need is only a share of a run together.
    pub rests_on_shares: bool,
    /// One with such a share may have sized itself to the cap.
    pub may_have_adapted: bool,
    /// Some of them failed when they were run together with as much memory.
    pub has_failed_together: bool,
}

impl Mix {
    pub fn cost(&self, target: &Target) -> Option<f64> {
        Some(target.price? * self.cards as f64)
    }

    /// Packs `cases`, which all have a measurement. The error is the first that does not fit.
    pub fn of<'a>(
        cases: &[(&'a Demand, &Fit)],
        target: &Target,
        is_enforced: bool,
        proofs: &[Proof],
    ) -> Result<Self, &'a Demand> {
        let whole = cases.iter().map(|(demand, _)| (&demand.case, demand.replicas)).collect_vec();
        let proof_of_all = proofs.iter().find(|proof| proof.proves(&whole, target));
        let mut fillings = Vec::new();
        let (mut kinds, mut held, mut names) = (Vec::new(), Vec::new(), Vec::new());
        let (mut apart, mut spare) = (Vec::new(), Mib::MAX);
        for &(demand, fit) in cases {
            let (packing, need) = fit.packing().zip(fit.need.as_ref()).ok_or(demand)?;
            if need.gpus > 1 || target.slice.is_some() {
                apart.push((packing.gpus_needed, vec![format!("{} alone", demand.case)]));
                spare = spare.min(packing.spare);
                fillings.push(vec![(demand.case.to_string(), packing.need)]);
                continue;
            }
            // A replica whose shared need is unknown, or more than the card, gets a card to itself.
            let size = if is_enforced {
                Some(need.recommended)
            } else {
                let proved = proof_of_all.and_then(|proof| proof.share(&demand.case, target));
                proved.or(need.shared.filter(|&mib| mib <= target.usable))
            };
            kinds.push(Kind { size: size.unwrap_or(target.usable), count: demand.replicas });
            held.push((size, need.recommended));
            names.push(&demand.case);
        }
        let (basis, estimated_from) = Basis::of_all(cases.iter().copied());
        let is_measured = basis == Basis::Measured;
        let mut packed = packing::pack(&kinds, target.usable);
        // A tight packing fills its first cards completely, even where the last is nearly empty. So
        // for estimated needs, leave room on each card if that takes no more cards.
        if let Some(room) =
            target.usable.checked_sub(ESTIMATE_MARGIN).filter(|&room| room > 0 && !is_measured)
        {
            let kinds =
                kinds.iter().map(|kind| Kind { size: kind.size.min(room), ..*kind }).collect_vec();
            let roomy = packing::pack(&kinds, room);
            if roomy.bins() <= packed.bins() {
                packed.layout = roomy.layout;
            }
        }
        for contents in packed.layout.keys() {
            let part = |&(at, count): &(usize, u64)| match count {
                1 if contents.len() == 1 => (names[at].to_string(), held[at].1),
                1 => (names[at].to_string(), held[at].0.unwrap_or_default()),
                _ => (format!("{count} × {}", names[at]), count * held[at].0.unwrap_or_default()),
            };
            let filling = contents.iter().map(part).collect_vec();
            spare = spare.min(target.usable - used_by(&filling));
            fillings.push(filling);
        }
        let load = |contents: &Vec<(usize, u64)>| {
            contents.iter().map(|&(at, count)| (names[at], count)).collect_vec()
        };
        let loads = packed
            .layout
            .keys()
            .filter(|_| !proofs.is_empty() && !is_enforced)
            .map(load)
            .collect_vec();
        let each: Option<Vec<_>> =
            loads.iter().map(|load| proofs.iter().find(|it| it.proves(load, target))).collect();
        let proof = each.filter(|_| apart.is_empty()).and_then(|all| all.first().copied().cloned());
        let has_failed_together =
            loads.iter().any(|load| proofs.iter().any(|it| it.rules_out(load, target)));
        let own_cards = match &target.slice {
            Some(slice) => {
                cases.iter().map(|(demand, _)| demand.replicas).sum::<u64>().div_ceil(slice.count)
            }
            None => apart.iter().map(|(cards, _)| cards).sum(),
        };
        let words = |contents: &[(usize, u64)]| {
            contents.iter().map(|&(at, count)| format!("{count} × {}", names[at])).collect_vec()
        };
        let layout = packed.layout.iter().map(|(contents, &cards)| (cards, words(contents)));
        let layout = layout.chain(apart.into_iter().filter(|_| target.slice.is_none()));
        let is_in_doubt = has_failed_together
            || (!is_measured && spare < ESTIMATE_MARGIN)
            || cases.iter().any(|(_, fit)| fit.verdict == Verdict::TooCloseToCall);
        let only_filling = packed.layout.keys().exactly_one().ok().filter(|_| own_cards == 0);
        let needs = cases.iter().flat_map(|(_, fit)| &fit.need);
        let shares = needs.filter(|need| need.is_a_share).collect_vec();
        Ok(Self {
            copies_of_each: only_filling
                .and_then(|it| it.iter().map(|&(_, count)| count).all_equal_value().ok()),
            rests_on_shares: !shares.is_empty(),
            may_have_adapted: (shares.iter())
                .any(|need| need.warnings.contains(&WarningCode::MayHaveAdapted.into())),
            cards: packed.bins() + own_cards,
            lower_bound: packed.lower_bound + own_cards,
            basis,
            estimated_from,
            verdict: if is_in_doubt { Verdict::TooCloseToCall } else { Verdict::Fits },
            spare,
            layout: layout.sorted_by_key(|(cards, _)| Reverse(*cards)).collect(),
            fullest: fillings.into_iter().max_by_key(|it| used_by(it)).unwrap_or_default(),
            proof,
            has_failed_together,
        })
    }
}

fn used_by(filling: &[(String, Mib)]) -> Mib {
    filling.iter().map(|(_, mib)| mib).sum()
}

/// The positions of the `demands` that make up the mix. The cases of one workload, such as the
/// points of a sweep, are alternatives: only the largest counts, unless some are `is_chosen`.
pub fn members(demands: &[Demand], is_chosen: impl Fn(&Demand) -> bool) -> Vec<usize> {
    let measured = demands.iter().enumerate().filter(|(_, it)| !it.measurements.is_empty());
    let of_workload = |cases: Vec<(usize, &Demand)>| {
        let chosen = cases.iter().filter(|(_, it)| is_chosen(it)).map(|&(at, _)| at).collect_vec();
        let largest = cases.iter().max_by_key(|(_, it)| it.highest_cap()).map(|&(at, _)| at);
        if chosen.is_empty() { Vec::from_iter(largest) } else { chosen }
    };
    let workloads = measured.into_group_map_by(|(_, demand)| demand.case.workload());
    workloads.into_values().flat_map(of_workload).sorted().collect()
}
