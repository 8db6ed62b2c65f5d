//! The results for tools that chart a figure over commits. A case with no figure is left out, and
//! never written as zero.

use crate::commands::check::CheckResult;
use crate::io::size::Mib;
use crate::scenario::{Metric, stable_hash};
use anyhow::Result;
use serde_json::{Map, Value, json};

const LONGEST_BENCHER_NAME: usize = 1024;

/// A result's figures, each with its chart's name. A peak under a cap, a peak with none and a
/// minimum are three different figures, and never share a chart.
fn figures(result: &CheckResult) -> impl Iterator<Item = (String, Mib)> {
    let memory = if result.method.measures_host_memory() { "host-" } else { "" };
    let peak = if result.metric == Metric::Peak { "peak" } else { "capped-peak" };
    let figures = [(peak, result.peak_mib), ("minimum", result.minimum_mib)];
    figures.into_iter().filter_map(move |(name, mib)| Some((format!("{memory}{name}"), mib?)))
}

/// Renders Bencher Metric Format JSON. It has no field for a unit, so the names end in `-mib`.
pub fn bencher(results: &[CheckResult]) -> Result<String> {
    let benchmark = |result: &CheckResult| {
        let measures: Map<_, _> = figures(result)
            .map(|(name, mib)| (format!("{name}-mib"), json!({ "value": mib })))
            .collect();
        (!measures.is_empty()).then(|| (bencher_name(&result.case), Value::Object(measures)))
    };
    Ok(serde_json::to_string_pretty(&Map::from_iter(results.iter().filter_map(benchmark)))? + "\n")
}

/// Shortens a name that is too long for Bencher, and adds a hash to keep it distinct.
fn bencher_name(case: &str) -> String {
    if case.len() <= LONGEST_BENCHER_NAME {
        return case.to_owned();
    }
    let start: String = case.chars().take(200).collect();
    format!("{start}... {:016x}", stable_hash(case.as_bytes()))
}

/// Renders JSON for github-action-benchmark's `customSmallerIsBetter`.
pub fn github(results: &[CheckResult]) -> Result<String> {
    let entries = results.iter().flat_map(|result| {
        let card = result.gpu_name.as_ref().zip(result.driver_version.as_ref());
        let extra =
            card.map_or("host memory".into(), |(name, driver)| format!("{name}, driver {driver}"));
        figures(result).map(move |(name, mib)| {
            json!({
                "name": format!("{}: {name}", result.case),
                "unit": "MiB",
                "value": mib,
                "extra": extra
            })
        })
    });
    Ok(serde_json::to_string_pretty(&Vec::from_iter(entries))? + "\n")
}
