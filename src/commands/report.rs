//! `minvram report`: the answers in any number of results folders, as one table.

use crate::cli::ReportArguments;
use crate::{console, results};
use anyhow::Result;

pub fn report(ReportArguments { folders, json }: ReportArguments) -> Result<()> {
    let mut summaries = results::read_summaries(&folders)?;
    // Shards hold their cases in no useful order.
    summaries.sort_by_cached_key(|summary| results::natural_order(&summary.case));
    if json { console::say_json(&summaries) } else { console::say(results::table(&summaries)) }
}
