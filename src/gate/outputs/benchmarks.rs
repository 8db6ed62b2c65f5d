//! The rulings for tools that chart a figure over commits. A case with no figure is left out, never zero.

use crate::cap::Method;
use crate::gate::Ruling;
use crate::io::size::Mib;
use crate::scenario::{Metric, stable_hash};
use anyhow::Result;
use serde_json::{Map, Value, json};

const LONGEST_BENCHER_NAME: usize = 1024;

/// A peak under a cap, a peak with none and a minimum are three figures, and never share a chart.
fn figures(ruling: &Ruling) -> impl Iterator<Item = (String, Mib)> {
    let memory = if ruling.method == Method::Heap { "host-" } else { "" };
    let peak = if ruling.metric == Metric::Peak { "peak" } else { "capped-peak" };
    let figures = [(peak, ruling.peak_mib), ("minimum", ruling.minimum_mib)];
    figures.into_iter().filter_map(move |(name, mib)| Some((format!("{memory}{name}"), mib?)))
}

/// The format has no field for a unit.
pub fn bencher(rulings: &[Ruling]) -> Result<String> {
    let benchmark = |ruling: &Ruling| {
        let measures: Map<_, _> =
            figures(ruling).map(|(name, mib)| (format!("{name}-mib"), json!({ "value": mib }))).collect();
        (!measures.is_empty()).then(|| (bencher_name(&ruling.case), Value::Object(measures)))
    };
    Ok(serde_json::to_string_pretty(&Map::from_iter(rulings.iter().filter_map(benchmark)))? + "\n")
}

fn bencher_name(case: &str) -> String {
    if case.len() <= LONGEST_BENCHER_NAME {
        return case.to_owned();
    }
    let start: String = case.chars().take(200).collect();
    format!("{start}... {:016x}", stable_hash(case.as_bytes()))
}

pub fn github(rulings: &[Ruling]) -> Result<String> {
    let entries = rulings.iter().flat_map(|ruling| {
        let card = ruling.gpu_name.as_ref().zip(ruling.driver_version.as_ref());
        let extra = card.map_or("host memory".into(), |(name, driver)| format!("{name}, driver {driver}"));
        figures(ruling).map(move |(name, mib)| {
            json!({ "name": format!("{}: {name}", ruling.case), "unit": "MiB", "value": mib, "extra": extra })
        })
    });
    Ok(serde_json::to_string_pretty(&Vec::from_iter(entries))? + "\n")
}
