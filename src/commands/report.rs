//! `minvram report`: the answers in any number of results folders, as one table.

use crate::cli::ReportArguments;
use crate::{console, results};
use anyhow::Result;

pub fn report(ReportArguments { folders, json }: ReportArguments) -> Result<()> {
    let mut summaries = results::read_summaries(&folders)?;
    // Shards hold their cases in no useful order.
    summaries.sort_by_cached_key(|summary| natural_order(&summary.case));
    console::say(if json { serde_json::to_string_pretty(&summaries)? } else { results::table(&summaries) })
}

/// Puts `batch=8` before `batch=32`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}
