//! Finds runs that lack some of their cases: one that was stopped, or one with a shard left out.

use super::Run;
use itertools::Itertools;

/// A row's place in its run.
#[derive(Clone, Copy)]
struct PlaceInRun<'a> {
    case: &'a str,
    shard: Option<u32>,
    shards: Option<u32>,
    total_cases: Option<u32>,
}

fn places(run: &Run) -> impl Iterator<Item = PlaceInRun<'_>> {
    let rows = run.rows.iter().map(|it| (&it.case, it.shard, it.shards, it.total_cases));
    let fits = run.fits.iter().map(|it| (&it.case, it.shard, it.shards, it.total_cases));
    rows.chain(fits).map(|(case, shard, shards, total_cases)| PlaceInRun {
        case,
        shard,
        shards,
        total_cases,
    })
}

/// Sets `gap` in the first folder of each such run. Shards of one run are told by their number of
/// shards and of cases.
pub fn mark(runs: &mut [Run]) {
    let rows = runs.iter().enumerate().flat_map(|(at, run)| places(run).map(move |row| (at, row)));
    let by_run = rows.into_group_map_by(|&(at, row)| (row.total_cases, row.shards.ok_or(at)));
    let gap = |rows: Vec<(usize, PlaceInRun)>| {
        let at = rows.first()?.0;
        let words = describe(&rows.into_iter().map(|(_, row)| row).collect_vec())?;
        Some((at, format!("the run in {} {words}", runs[at].path.with_file_name("").display())))
    };
    for (at, words) in by_run.into_values().filter_map(gap).sorted().collect_vec() {
        runs[at].gap = Some(words);
    }
}

/// What the `rows` of one run lack, in words that complete "the run ...".
fn describe(rows: &[PlaceInRun]) -> Option<String> {
    let PlaceInRun { total_cases, shards, .. } = *rows.first()?;
    let present = rows.iter().map(|row| row.case).unique().count();
    let missing = (total_cases? as usize).checked_sub(present).filter(|&count| count > 0)?;
    let given = rows.iter().filter_map(|row| row.shard).sorted().dedup().collect_vec();
    let cause = match shards.filter(|&shards| given.len() < shards as usize) {
        Some(shards) => {
            format!("it has rows only from shard {} of {shards}", given.iter().join(", "))
        }
        None => "it has not finished".into(),
    };
    Some(format!("is missing {missing} of its {} cases: {cause}", total_cases?))
}
