//! Finds the sweeps among a plan's cases, and the largest value of each that fits each card.

use super::card_fit::ESTIMATE_MARGIN;
use super::curve::{FURTHEST, MeasuredPoint, NeedCurve};
use super::{CardFit, Demand, Need, PlanBasis, PlanVerdict};
use crate::cards::{Target, spelling};
use crate::io::size::Mib;
use crate::io::words::natural_order;
use crate::scenario::CaseName;
use itertools::Itertools;
use std::collections::BTreeMap;

/// A card gets a curve only if this many values were measured on it.
const FEWEST_VALUES: usize = 3;

/// Cases that differ only in one whole-number parameter.
pub struct Sweep {
    /// The cases' name without that parameter, such as `resnet50[size=224]`.
    pub name: CaseName,
    pub parameter: String,
    /// The scenario file of its cases. It may be empty.
    pub scenario: String,
    /// The built-in model of its cases. It may be empty.
    pub model: String,
    pub is_on_vllm: bool,
    /// For each model of card with enough values, its name and the recommended cap over the
    /// parameter.
    pub curves: Vec<(String, NeedCurve)>,
    /// The largest value that fits, for each target.
    pub reaches: Vec<Reach>,
}

/// How large a sweep's parameter can be on one target.
pub struct Reach {
    /// The largest value that fits. `None` if the smallest measured value does not.
    pub largest: Option<u64>,
    pub basis: PlanBasis,
    pub extent: Extent,
    /// The version of CUDA that the cases use, if that no longer runs on the card.
    pub dropped_by: Option<u32>,
    /// The cap that imitates this card on one that was measured: its size, less what its contexts
    /// add.
    pub cap: Mib,
}

/// Where a largest value lies, against the values that were measured.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Within,
    /// Somewhat above them.
    Outside,
    /// Too far above them for a figure. The largest is then the highest measured value.
    FarOutside,
    /// Every measured value fits, and they show no growth from which to estimate a larger one.
    Flat,
}

/// One case of a sweep.
struct SweepCase<'a> {
    /// Its value of the sweep's parameter.
    value: u64,
    demand: &'a Demand,
    /// Its fit on each target.
    fits: &'a [CardFit],
}

/// The curve of a sweep on one model of card.
struct CardCurve<'a> {
    /// One of the needs that the curve goes through, which tells the card and its contexts.
    need: &'a Need,
    curve: NeedCurve,
}

impl Sweep {
    /// Finds every sweep among `demands`. A case may be in one for each of its parameters.
    pub fn all(demands: &[Demand], fits: &[Vec<CardFit>], targets: &[Target]) -> Vec<Self> {
        let mut series = BTreeMap::<_, Vec<SweepCase>>::new();
        for (demand, fits) in demands.iter().zip(fits) {
            for (key, value) in demand.case.parameters() {
                let Ok(value) = value.parse::<u32>() else {
                    continue;
                };
                let name = demand.case.without(key);
                let members = series.entry((natural_order(&name), name, key)).or_default();
                members.push(SweepCase { value: value.into(), demand, fits });
            }
        }
        series
            .into_iter()
            .filter_map(|((_, name, key), members)| Self::of(name, key, &members, targets))
            .collect()
    }

    /// Fits the curves of one sweep. `None` if no card has enough values, or the need only falls.
    fn of(
        name: CaseName,
        parameter: &str,
        members: &[SweepCase],
        targets: &[Target],
    ) -> Option<Self> {
        let curves = curves_by_card(members);
        let reach_on = |(at, target)| {
            let fits = members.iter().map(|case| (case.value, &case.fits[at])).collect_vec();
            reach(&curves, &fits, target)
        };
        let reaches = targets.iter().enumerate().map(reach_on).collect::<Option<_>>()?;
        Some(Self {
            name,
            parameter: parameter.into(),
            scenario: members[0].demand.scenario.clone(),
            model: members[0].demand.model.clone(),
            is_on_vllm: !members[0].demand.serve_line.is_empty(),
            curves: curves.into_iter().map(|it| (it.need.cards[0].clone(), it.curve)).collect(),
            reaches,
        })
    }
}

/// Fits a curve for each model of card that has enough values, unless the need falls there.
fn curves_by_card<'a>(cases: &[SweepCase<'a>]) -> Vec<CardCurve<'a>> {
    let mut by_card = BTreeMap::<_, (&Need, BTreeMap<u64, Mib>)>::new();
    for case in cases {
        for need in case.demand.measurements.iter().filter(|need| need.gpus == 1) {
            let (_, needs) =
                by_card.entry(spelling(&need.cards[0])).or_insert((need, BTreeMap::new()));
            let highest = needs.entry(case.value).or_default();
            *highest = need.recommended.max(*highest);
        }
    }
    let enough = by_card.into_values().filter(|(_, needs)| needs.len() >= FEWEST_VALUES);
    let curves = enough.map(|(need, needs)| {
        let points =
            needs.into_iter().map(|(value, mib)| MeasuredPoint { value, need: mib as f64 });
        CardCurve { need, curve: NeedCurve::through(points.collect()) }
    });
    curves.filter(|it| !it.curve.falls()).collect()
}

/// Estimates the largest value that fits `target`. `fits` has each measured value with its fit
/// there. `None` if there is no curve.
fn reach(curves: &[CardCurve], fits: &[(u64, &CardFit)], target: &Target) -> Option<Reach> {
    let is_own = curves.iter().any(|it| it.need.is_from(target));
    let usable = curves.iter().filter(|it| it.need.is_from(target) || !is_own);
    let estimates = usable.map(|it| (it.largest_on(target, fits), &it.curve));
    let (mut largest, curve) = estimates.min_by_key(|(largest, _)| *largest)?;
    // A value that is known not to fit outranks any curve.
    let failures = fits
        .iter()
        .filter(|(_, fit)| fit.verdict == PlanVerdict::DoesNotFit)
        .map(|&(value, _)| value);
    if let Some(failure) = failures.min().filter(|&failure| largest >= Some(failure)) {
        largest = curve.points.iter().map(|point| point.value).rfind(|&value| value < failure);
    }
    let last = curve.last_value();
    let (largest, extent) = match largest {
        Some(value) if value == last * FURTHEST => (Some(last), Extent::FarOutside),
        Some(value) if value > last => (largest, Extent::Outside),
        Some(value) if value == last && !curve.grows() => (largest, Extent::Flat),
        _ => (largest, Extent::Within),
    };
    let context_growth = curves.iter().map(|it| it.need.context_change_on(target)).min();
    Some(Reach {
        largest,
        basis: if is_own { PlanBasis::Measured } else { PlanBasis::Estimated },
        extent,
        dropped_by: fits.iter().find_map(|(_, fit)| fit.dropped_by),
        cap: target.usable.saturating_sub(context_growth.unwrap_or(0).max(0) as Mib),
    })
}

impl CardCurve<'_> {
    /// The largest value that fits `target` by this curve. `fits` is as for [`reach`].
    fn largest_on(&self, target: &Target, fits: &[(u64, &CardFit)]) -> Option<u64> {
        let Self { need, curve } = self;
        if need.is_from(target) {
            return curve.largest_within(target.usable as f64);
        }
        // The curve includes the contexts of the card that was measured, and not the target's.
        let change = need.context_change_on(target) as f64;
        let room = target.usable.saturating_sub(ESTIMATE_MARGIN) as f64 - change;
        // A card with too few values for its own curve may still show that this curve is too low.
        let ratio_to_curve = |&(value, fit): &(u64, &CardFit)| {
            let needed = fit.need.as_ref()?.recommended as f64 - change;
            Some(needed / (curve.at(value as f64) + curve.error).max(1.0))
        };
        let excess = fits.iter().filter_map(ratio_to_curve).fold(1.0, f64::max);
        curve.largest_within(room.max(0.0) / excess)
    }
}
