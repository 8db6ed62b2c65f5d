//! Packs the replicas of all a plan's cases together, on one model of card.

use super::card_fit::{ESTIMATE_MARGIN, Packing};
use super::packing::{self, BinContents, ItemGroup, Packed};
use super::together_run::TogetherRun;
use super::{CardFit, Demand, PlanBasis, PlanVerdict};
use crate::cards::Target;
use crate::io::size::Mib;
use crate::scenario::CaseName;
use crate::warnings::WarningCode;
use itertools::Itertools;
use std::cmp::Reverse;

/// The cards of one model that all the cases take together.
pub struct Mix {
    pub cards: u64,
    /// No packing takes fewer cards than this.
    pub lower_bound: u64,
    pub basis: PlanBasis,
    /// The cards that its estimated cases were measured on.
    pub estimated_from: Vec<String>,
    pub verdict: PlanVerdict,
    /// The memory left on the fullest card or slice.
    pub spare: Mib,
    /// Each way that cards are filled, the commonest first. Empty for slices.
    pub layout: Vec<AlikeCards>,
    /// What the fullest card or slice holds.
    pub fullest: Vec<CardPart>,
    /// A run together that passed, if one did for each way that cards are filled.
    pub proof: Option<TogetherRun>,
    /// How many replicas of each case a card holds, if that is one number for all cases and cards.
    pub copies_of_each: Option<u64>,
    /// Whether some case's need is only what it held in a run together.
    pub rests_on_shares: bool,
    /// Whether such a case may have sized itself to the cap of that run.
    pub may_have_adapted: bool,
    /// Whether the cases on some card failed when they were run together with as much memory.
    pub has_failed_together: bool,
}

/// A number of cards that are all filled the same way.
pub struct AlikeCards {
    pub count: u64,
    /// What each holds, such as `["3 × small", "1 × large"]`.
    pub contents: Vec<String>,
}

/// The replicas of one case on one card.
#[derive(Clone)]
pub struct CardPart {
    /// Such as "3 × small".
    pub label: String,
    pub mib: Mib,
}

/// A case whose replicas may share cards with those of other cases.
struct SharingCase<'a> {
    demand: &'a Demand,
    /// What a replica takes beside others. `None` if that is unknown or more than the card, so that
    /// the replica gets a card to itself.
    beside_others: Option<Mib>,
    /// What a replica needs with a card to itself.
    alone: Mib,
}

/// A case that shares with no other, because it takes several GPUs or the target is a slice.
struct SeparateCase<'a> {
    demand: &'a Demand,
    packing: Packing,
}

impl Mix {
    pub fn cost(&self, target: &Target) -> Option<f64> {
        Some(target.price? * self.cards as f64)
    }

    /// Packs `cases`, which all have a measurement. The error is the first that does not fit.
    pub fn of<'a>(
        cases: &[(&'a Demand, &CardFit)],
        target: &Target,
        is_enforced: bool,
        proofs: &[TogetherRun],
    ) -> Result<Self, &'a Demand> {
        let (sharing, separate) = sort_cases(cases, target, is_enforced, proofs)?;
        let (basis, estimated_from) = PlanBasis::of_all(cases.iter().copied());
        let packed = pack(&sharing, target, basis);
        let own_cards = match &target.slice {
            Some(slice) => {
                separate.iter().map(|it| it.demand.replicas).sum::<u64>().div_ceil(slice.count)
            }
            None => separate.iter().map(|it| it.packing.gpus_needed).sum(),
        };

        let shared_cards = packed.layout.keys().map(|it| parts(it, &sharing)).collect_vec();
        let spares = shared_cards.iter().map(|card| target.usable - used_by(card));
        let spare =
            spares.chain(separate.iter().map(|it| it.packing.spare)).min().unwrap_or(Mib::MAX);
        let all_cards = separate.iter().map(|it| vec![it.part()]).chain(shared_cards);

        // A run together does not cap each program, so it says nothing of a mix that does.
        let proofs = if is_enforced { &[] } else { proofs };
        let loads = packed.layout.keys().map(|it| load(it, &sharing)).collect_vec();
        let proof = if separate.is_empty() { proof_of_each(&loads, target, proofs) } else { None };
        let has_failed_together =
            loads.iter().any(|load| proofs.iter().any(|run| run.rules_out(load, target)));
        let is_in_doubt = has_failed_together
            || (basis == PlanBasis::Estimated && spare < ESTIMATE_MARGIN)
            || cases.iter().any(|(_, fit)| fit.verdict == PlanVerdict::TooCloseToCall);

        let needs = cases.iter().flat_map(|(_, fit)| &fit.need);
        let shares = needs.filter(|need| need.is_a_share).collect_vec();
        Ok(Self {
            copies_of_each: if own_cards == 0 { copies_of_each(&packed) } else { None },
            rests_on_shares: !shares.is_empty(),
            may_have_adapted: (shares.iter())
                .any(|need| need.warnings.contains(&WarningCode::MayHaveAdapted.into())),
            cards: packed.bins() + own_cards,
            lower_bound: packed.lower_bound + own_cards,
            basis,
            estimated_from,
            verdict: if is_in_doubt { PlanVerdict::TooCloseToCall } else { PlanVerdict::Fits },
            spare,
            layout: if target.slice.is_some() {
                Vec::new()
            } else {
                layout(&packed, &sharing, &separate)
            },
            fullest: all_cards.max_by_key(|card| used_by(card)).unwrap_or_default(),
            proof: proof.cloned(),
            has_failed_together,
        })
    }
}

impl SeparateCase<'_> {
    fn part(&self) -> CardPart {
        CardPart { label: self.demand.case.to_string(), mib: self.packing.need }
    }
}

/// Sorts `cases` into those that can share cards and the rest. The error is the first that does not
/// fit.
fn sort_cases<'a>(
    cases: &[(&'a Demand, &CardFit)],
    target: &Target,
    is_enforced: bool,
    proofs: &[TogetherRun],
) -> Result<(Vec<SharingCase<'a>>, Vec<SeparateCase<'a>>), &'a Demand> {
    let whole = cases.iter().map(|(demand, _)| (&demand.case, demand.replicas)).collect_vec();
    let proof_of_all = proofs.iter().find(|run| run.proves(&whole, target));
    let (mut sharing, mut separate) = (Vec::new(), Vec::new());
    for &(demand, fit) in cases {
        let (packing, need) = fit.packing().zip(fit.need.as_ref()).ok_or(demand)?;
        if need.gpus > 1 || target.slice.is_some() {
            separate.push(SeparateCase { demand, packing });
            continue;
        }
        let beside_others = if is_enforced {
            Some(need.recommended)
        } else {
            let proved = proof_of_all.and_then(|run| run.share(&demand.case, target));
            proved.or(need.shared.filter(|&mib| mib <= target.usable))
        };
        sharing.push(SharingCase { demand, beside_others, alone: need.recommended });
    }
    Ok((sharing, separate))
}

/// Packs the replicas of the `sharing` cases onto the fewest cards.
fn pack(sharing: &[SharingCase], target: &Target, basis: PlanBasis) -> Packed {
    let within = |room: Mib| {
        let group = |case: &SharingCase| ItemGroup {
            size: case.beside_others.unwrap_or(room).min(room),
            count: case.demand.replicas,
        };
        packing::pack(&sharing.iter().map(group).collect_vec(), room)
    };
    let mut packed = within(target.usable);
    // A tight packing fills its first cards completely, even where the last is nearly empty. So
    // for estimated needs, leave room on each card if that takes no more cards.
    if basis == PlanBasis::Estimated && target.usable > ESTIMATE_MARGIN {
        let roomy = within(target.usable - ESTIMATE_MARGIN);
        if roomy.bins() <= packed.bins() {
            packed.layout = roomy.layout;
        }
    }
    packed
}

/// What each case takes of a card with these `contents`.
fn parts(contents: &BinContents, sharing: &[SharingCase]) -> Vec<CardPart> {
    let part = |&(at, count): &(usize, u64)| {
        let SharingCase { demand, beside_others, alone } = sharing[at];
        let is_alone = count == 1 && contents.len() == 1;
        CardPart {
            label: if count == 1 {
                demand.case.to_string()
            } else {
                format!("{count} × {}", demand.case)
            },
            mib: if is_alone { alone } else { count * beside_others.unwrap_or_default() },
        }
    };
    contents.iter().map(part).collect()
}

fn used_by(card: &[CardPart]) -> Mib {
    card.iter().map(|part| part.mib).sum()
}

/// Each case on a card with these `contents`, with how many of its replicas are there.
fn load<'a>(contents: &BinContents, sharing: &[SharingCase<'a>]) -> Vec<(&'a CaseName, u64)> {
    contents.iter().map(|&(at, count)| (&sharing[at].demand.case, count)).collect()
}

/// The run that proves the first of `loads`, if each of them has one.
fn proof_of_each<'a>(
    loads: &[Vec<(&CaseName, u64)>],
    target: &Target,
    proofs: &'a [TogetherRun],
) -> Option<&'a TogetherRun> {
    let each: Option<Vec<_>> =
        loads.iter().map(|load| proofs.iter().find(|run| run.proves(load, target))).collect();
    each?.first().copied()
}

/// How many replicas of each case a card holds, if that is one number for all cases and cards.
fn copies_of_each(packed: &Packed) -> Option<u64> {
    let contents = packed.layout.keys().exactly_one().ok()?;
    contents.iter().map(|&(_, count)| count).all_equal_value().ok()
}

/// Words each way that whole cards are filled, the commonest first.
fn layout(packed: &Packed, sharing: &[SharingCase], separate: &[SeparateCase]) -> Vec<AlikeCards> {
    let shared = packed.layout.iter().map(|(contents, &count)| {
        let words =
            load(contents, sharing).into_iter().map(|(case, count)| format!("{count} × {case}"));
        AlikeCards { count, contents: words.collect() }
    });
    let separate = separate.iter().map(|case| AlikeCards {
        count: case.packing.gpus_needed,
        contents: vec![format!("{} alone", case.demand.case)],
    });
    shared.chain(separate).sorted_by_key(|cards| Reverse(cards.count)).collect()
}

/// The positions of the `demands` that make up the mix. The cases of one workload, such as the
/// points of a sweep, are alternatives: only the largest counts, unless some are `is_chosen`.
pub fn members(demands: &[Demand], is_chosen: impl Fn(&Demand) -> bool) -> Vec<usize> {
    let measured = demands.iter().enumerate().filter(|(_, demand)| demand.is_measured());
    let of_workload = |cases: Vec<(usize, &Demand)>| {
        let chosen = cases.iter().filter(|(_, it)| is_chosen(it)).map(|&(at, _)| at).collect_vec();
        let largest = cases.iter().max_by_key(|(_, it)| it.highest_cap()).map(|&(at, _)| at);
        if chosen.is_empty() { Vec::from_iter(largest) } else { chosen }
    };
    let workloads = measured.into_group_map_by(|(_, demand)| demand.case.workload());
    workloads.into_values().flat_map(of_workload).sorted().collect()
}
