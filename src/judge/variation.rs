//! Says whether a program's work varies from run to run, by the sizes of the blocks that it asks for.
//!
//! That shows even where a few peaks agree by chance. One control alone may differ because it was a
//! first run, and one capped pass because it adapted to its cap, so either only calls for another control.

use super::controls::is_far_above;
use crate::scenario::Options;
use crate::trial::Evidence;
use itertools::Itertools;

/// A verdict on a need that varies takes this many runs for each of `--repeats`, and at least the default's.
const SAMPLES_FOR_A_REPEAT: usize = 7;
pub const FEWEST_FOR_A_VERDICT: usize = 21;

/// How many runs it takes to say whether a need that varies fits.
pub fn samples_for_a_verdict(options: &Options) -> usize {
    FEWEST_FOR_A_VERDICT.max(SAMPLES_FOR_A_REPEAT * options.repeats as usize)
}

/// Whether the controls after the first asked for different sizes.
pub fn work_varies(controls: &[Evidence]) -> bool {
    !controls.iter().skip(1).filter_map(Evidence::sizes).all_equal()
}

/// Whether `runs` that had the same room differ in their sizes, or far in their peaks.
pub fn differ<'a>(runs: impl Iterator<Item = &'a Evidence>) -> bool {
    let whole = runs.filter(|run| got_all_it_asked_for(run)).collect_vec();
    let unhindered = whole.iter().filter(|run| !run.counts.was_hindered());
    let peaks = unhindered.map(|run| run.fullest().peak).minmax().into_option();
    !whole.into_iter().filter_map(Evidence::sizes).all_equal()
        || peaks.is_some_and(|(low, high)| is_far_above(high, low))
}

/// Only such runs are compared: cuDNN asks for other workspaces once it has been refused one.
fn got_all_it_asked_for(run: &Evidence) -> bool {
    run.counts.last_unmet == 0
}

/// Whether the cap has hidden the sizes of all `passes`, so that a lone control has none to differ from.
pub fn has_nothing_to_compare<'a>(
    controls: &[Evidence],
    mut passes: impl Iterator<Item = &'a Evidence>,
) -> bool {
    let shows_sizes = |run: &Evidence| got_all_it_asked_for(run) && run.sizes().is_some();
    matches!(controls, [only] if shows_sizes(only)) && !passes.any(shows_sizes)
}

/// Whether it takes another control to tell if the work varies, given these capped `passes`.
pub fn wants_a_control<'a>(
    controls: &'a [Evidence],
    passes: impl Iterator<Item = &'a Evidence>,
) -> bool {
    match controls {
        [only] => differ(passes.chain([only])),
        [_, _] => differ(controls.iter()),
        _ => false,
    }
}
