//! Finds the sweeps among a plan's cases, and the largest value of each that fits each card.

use super::curve::{Curve, FURTHEST};
use super::fit::ESTIMATE_MARGIN;
use super::{Basis, Demand, Fit, Need, Verdict};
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
    /// The scenario file and the model of its cases. Either may be empty.
    pub source: (String, String),
    /// The recommended cap over the parameter, for each model of card with enough values.
    pub curves: Vec<(String, Curve)>,
    /// The largest value that fits, for each target.
    pub reaches: Vec<Reach>,
}

/// How large a sweep's parameter can be on one target.
pub struct Reach {
    /// The largest value that fits. `None` if the smallest measured value does not.
    pub largest: Option<u64>,
    pub basis: Basis,
    pub extent: Extent,
    /// The version of CUDA that the cases use, if that no longer runs on the card.
    pub dropped_by: Option<u32>,
    /// The cap that stands for the card on one that was measured: its size, less any larger contexts.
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
    /// They all fit, with no growth from which to estimate a larger one.
    Flat,
}

/// A case of a sweep: its value, its demand, and its fit on each target.
type Member<'a> = (u64, &'a Demand, &'a [Fit]);

impl Sweep {
    /// Finds every sweep among `demands`. A case may be in one for each of its parameters.
    pub fn all(demands: &[Demand], fits: &[Vec<Fit>], targets: &[Target]) -> Vec<Self> {
        let mut series = BTreeMap::<_, Vec<Member>>::new();
        for (demand, fits) in demands.iter().zip(fits) {
            for (key, value) in demand.case.parameters() {
                let Ok(value) = value.parse::<u32>() else {
                    continue;
                };
                let name = demand.case.without(key);
                let members = series.entry((natural_order(&name), name, key)).or_default();
                members.push((value.into(), demand, fits));
            }
        }
        series
            .into_iter()
            .filter_map(|((_, name, key), members)| Self::of(name, key, &members, targets))
            .collect()
    }

    /// Fits the curves of one sweep. `None` if no card has enough values, or the need only falls.
    fn of(name: CaseName, parameter: &str, members: &[Member], targets: &[Target]) -> Option<Self> {
        let mut by_card = BTreeMap::<_, (&Need, BTreeMap<u64, f64>)>::new();
        for &(value, demand, _) in members {
            for need in demand.measurements.iter().filter(|need| need.gpus == 1) {
                let (_, points) =
                    by_card.entry(spelling(&need.cards[0])).or_insert((need, BTreeMap::new()));
                let highest = points.entry(value).or_default();
                *highest = highest.max(need.recommended as f64);
            }
        }
        let enough = by_card.into_values().filter(|(_, points)| points.len() >= FEWEST_VALUES);
        let curves =
            enough.map(|(need, points)| (need, Curve::through(points.into_iter().collect())));
        let curves = curves.filter(|(_, curve)| !curve.falls()).collect_vec();
        let reach_on = |(at, target)| {
            reach(
                &curves,
                &members.iter().map(|&(value, _, fits)| (value, &fits[at])).collect_vec(),
                target,
            )
        };
        let reaches = targets.iter().enumerate().map(reach_on).collect::<Option<_>>()?;
        let curves =
            curves.into_iter().map(|(need, curve)| (need.cards[0].clone(), curve)).collect();
        let source = members[0].1.source.clone();
        Some(Self { name, parameter: parameter.into(), source, curves, reaches })
    }
}

/// Estimates the largest value that fits `target`. Each curve comes with one of its needs, which
/// tells the card that it was measured on. `None` if there is no curve.
fn reach(curves: &[(&Need, Curve)], fits: &[(u64, &Fit)], target: &Target) -> Option<Reach> {
    let is_own = curves.iter().any(|(need, _)| need.is_from(target));
    let largest_by = |need: &Need, curve: &Curve| {
        // The curve is of the card that was measured, with that card's contexts.
        let change = need.context_change_on(target) as f64;
        let room = target.usable.saturating_sub(if is_own { 0 } else { ESTIMATE_MARGIN }) as f64;
        // A card with too few values for its own curve may still show that this curve is too low.
        let needs = fits
            .iter()
            .filter(|_| !is_own)
            .filter_map(|(value, fit)| Some((*value as f64, fit.need.as_ref()?.recommended)));
        let excess = needs
            .map(|(value, need)| (need as f64 - change) / (curve.at(value) + curve.error).max(1.0))
            .fold(1.0, f64::max);
        curve.largest_within((room - change).max(0.0) / excess)
    };
    let usable = curves.iter().filter(|(need, _)| need.is_from(target) || !is_own);
    let (mut largest, curve) = usable
        .map(|(need, curve)| (largest_by(need, curve), curve))
        .min_by_key(|(largest, _)| *largest)?;
    // A value that is known not to fit outranks any curve.
    let failures =
        fits.iter().filter(|(_, fit)| fit.verdict == Verdict::DoesNotFit).map(|&(value, _)| value);
    if let Some(failure) = failures.min().filter(|&failure| largest >= Some(failure)) {
        largest = curve.points.iter().map(|&(value, _)| value).rfind(|&value| value < failure);
    }
    let last = curve.last_value();
    let (largest, extent) = match largest {
        Some(value) if value == last * FURTHEST => (Some(last), Extent::FarOutside),
        Some(value) if value > last => (largest, Extent::Outside),
        Some(value) if value == last && !curve.grows() => (largest, Extent::Flat),
        _ => (largest, Extent::Within),
    };
    let dropped_by = fits.iter().find_map(|(_, fit)| fit.dropped_by);
    let growth = curves.iter().map(|(need, _)| need.context_change_on(target)).min();
    let cap = target.usable.saturating_sub(growth.unwrap_or(0).max(0) as Mib);
    Some(Reach {
        dropped_by,
        cap,
        largest,
        basis: if is_own { Basis::Measured } else { Basis::Estimated },
        extent,
    })
}
