//! Finds the sweeps among a plan's cases, and how far each card takes them.

use super::curve::Curve;
use super::fit::DOUBT;
use super::{Basis, Demand, Sizing, Target};
use itertools::Itertools;
use std::collections::BTreeMap;

const FEWEST_VALUES: usize = 3;

/// Cases that differ only in one whole number.
pub struct Sweep {
    /// Such as `resnet50[size=224]`.
    pub name: String,
    pub parameter: String,
    /// Of the recommended cap, one for each model of card with enough values.
    pub curves: Vec<(String, Curve)>,
    /// One for each target.
    pub reaches: Vec<Reach>,
}

pub struct Reach {
    /// `None` if the smallest value does not fit.
    pub largest: Option<u64>,
    pub basis: Basis,
    pub is_beyond_the_range: bool,
    /// All that was measured fits, and it showed no growth to go on by.
    pub is_open: bool,
}

/// A case's workload, and its parameters as `key=value`.
pub fn split_case(case: &str) -> (&str, Vec<&str>) {
    let start = case.match_indices('[').map(|(at, _)| at).find(|&at| starts_with_a_key(&case[at + 1..]));
    let (Some(start), true) = (start, case.ends_with(']')) else {
        return (case, Vec::new());
    };
    let list = &case[start + 1..case.len() - 1];
    // A value may have commas of its own.
    let commas = list.match_indices(',').map(|(at, _)| at + 1).filter(|&at| starts_with_a_key(&list[at..]));
    let starts = [0].into_iter().chain(commas).chain([list.len() + 1]);
    (&case[..start], starts.tuple_windows().map(|(from, next)| &list[from..next - 1]).collect())
}

fn starts_with_a_key(text: &str) -> bool {
    let rest = text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-');
    rest.len() < text.len() && rest.starts_with('=')
}

impl Sweep {
    pub fn all(demands: &[Demand], targets: &[Target]) -> Vec<Self> {
        let mut series = BTreeMap::<_, Vec<_>>::new();
        for demand in demands {
            let (workload, parameters) = split_case(&demand.case);
            for parameter in &parameters {
                let Some((key, Ok(value))) =
                    parameter.split_once('=').map(|(key, value)| (key, value.parse::<u32>()))
                else {
                    continue;
                };
                let others = parameters.iter().filter(|other| *other != parameter).join(",");
                let name =
                    if others.is_empty() { workload.to_owned() } else { format!("{workload}[{others}]") };
                series
                    .entry((crate::results::natural_order(&name), name, key))
                    .or_default()
                    .push((u64::from(value), demand));
            }
        }
        series
            .into_iter()
            .filter_map(|((_, name, key), cases)| Self::of(name, key, &cases, targets))
            .collect()
    }

    fn of(name: String, parameter: &str, cases: &[(u64, &Demand)], targets: &[Target]) -> Option<Self> {
        let mut by_card = BTreeMap::<_, BTreeMap<u64, f64>>::new();
        for &(value, demand) in cases {
            for need in demand.measurements.iter().filter(|need| need.gpus == 1) {
                let highest = by_card.entry(need.cards[0].clone()).or_default().entry(value).or_default();
                *highest = highest.max(need.recommended as f64);
            }
        }
        let enough = by_card.into_iter().filter(|(_, points)| points.len() >= FEWEST_VALUES);
        let curves =
            enough.map(|(card, points)| (card, Curve::through(points.into_iter().collect()))).collect_vec();
        let reaches = targets.iter().map(|target| reach(&curves, cases, target)).collect::<Option<_>>()?;
        (!curves.is_empty()).then(|| Self { name, parameter: parameter.into(), curves, reaches })
    }
}

fn reach(curves: &[(String, Curve)], cases: &[(u64, &Demand)], target: &Target) -> Option<Reach> {
    let is_own = curves.iter().any(|(card, _)| target.is_the_card(card));
    let room = target.usable.saturating_sub(if is_own { 0 } else { DOUBT }) as f64;
    let usable = curves.iter().filter(|(card, _)| target.is_the_card(card) || !is_own);
    let (mut largest, curve) =
        usable.map(|(_, curve)| (curve.largest_within(room), curve)).min_by_key(|(largest, _)| *largest)?;
    // What was seen to be too large for this very card outranks any curve.
    let is_too_large = |demand: &Demand| match demand.on(target) {
        Some((need, true)) => need.recommended > target.usable,
        _ => target.sizing != Sizing::Cap && demand.too_large_for.iter().any(|card| target.is_the_card(card)),
    };
    if let Some(failure) =
        cases.iter().filter(|(_, demand)| is_too_large(demand)).map(|&(value, _)| value).min()
        && largest >= Some(failure)
    {
        largest = curve.points.iter().map(|&(value, _)| value).rfind(|&value| value < failure);
    }
    Some(Reach {
        largest,
        basis: if is_own { Basis::Measured } else { Basis::CarriedOver },
        is_beyond_the_range: largest > Some(curve.last_value()),
        is_open: largest == Some(curve.last_value()) && !curve.grows(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_is_split_at_its_keys() {
        assert_eq!(
            split_case("a[v2][batch=8,prompt=x, y,z=]]"),
            ("a[v2]", vec!["batch=8", "prompt=x, y", "z=]"])
        );
        assert_eq!([split_case("a[b=1"), split_case("é[]")], [("a[b=1", vec![]), ("é[]", vec![])]);
    }
}
