//! Packs the replicas of all a plan's cases together, on one model of card.

use super::fit::ESTIMATE_MARGIN;
use super::packing::{self, Kind};
use super::{Basis, Demand, Fit, Target, Verdict};
use crate::io::size::Mib;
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
    ) -> Result<Self, &'a Demand> {
        let (mut kinds, mut held, mut names) = (Vec::new(), Vec::new(), Vec::new());
        let (mut apart, mut spare) = (Vec::new(), Mib::MAX);
        for &(demand, fit) in cases {
            let (packing, need) = fit.packing().zip(fit.need.as_ref()).ok_or(demand)?;
            if need.gpus > 1 || target.slice.is_some() {
                apart.push((packing.gpus_needed, vec![format!("{} alone", demand.case)]));
                spare = spare.min(packing.spare);
                continue;
            }
            // A replica whose shared need is unknown, or more than the card, gets a card to itself.
            let size = if is_enforced {
                Some(need.recommended)
            } else {
                need.shared.filter(|&mib| mib <= target.usable)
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
            let used = match contents[..] {
                [(alone, 1)] => held[alone].1,
                _ => {
                    contents.iter().map(|&(at, count)| count * held[at].0.unwrap_or_default()).sum()
                }
            };
            spare = spare.min(target.usable - used);
        }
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
        let is_in_doubt = (!is_measured && spare < ESTIMATE_MARGIN)
            || cases.iter().any(|(_, fit)| fit.verdict == Verdict::TooCloseToCall);
        Ok(Self {
            cards: packed.bins() + own_cards,
            lower_bound: packed.lower_bound + own_cards,
            basis,
            estimated_from,
            verdict: if is_in_doubt { Verdict::TooCloseToCall } else { Verdict::Fits },
            spare,
            layout: layout.sorted_by_key(|(cards, _)| Reverse(*cards)).collect(),
        })
    }
}
