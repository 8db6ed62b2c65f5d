//! Says whether a value fits when its need varies from run to run, and one pass may be luck.
//!
//! That goes by what its runs needed, unless the program *gives way*: it does with less than it takes
//! when it must. Its runs may then fill any cap, so only their passes and failures count.

use crate::io::size::Mib;
use crate::judge::CapTrials;
use crate::judge::variation::{FEWEST_FOR_A_VERDICT, samples_for_a_verdict};
use crate::scenario::Options;
use crate::search::Needs;
use crate::trial::Evidence;
use std::collections::BTreeMap;

/// A value is run this many times before the search goes by it.
const SAMPLES_TO_STEER_BY: usize = 4;
/// The search ends once the value that does not fit is within the largest divided by this. Chance moves
/// the answer by more.
const CLOSE_ONE_IN: u64 = 8;

/// Whether the runs of any one value differ, or one has passed and also surely failed.
pub fn is_seen(values: &BTreeMap<u64, CapTrials>) -> bool {
    values
        .values()
        .any(|trials| trials.varies() || (!trials.has_passed() && trials.passes().next().is_some()))
}

/// What one run needed: its minimum by replay, or else what it was seen to.
fn need_of(run: &Evidence) -> Option<Mib> {
    // A pass that had to drop its cache has a peak at the cap, whatever it needs.
    let seen = run.usages.iter().map(|it| it.levels.highest_retry.unwrap_or(it.peak)).max();
    run.predicted.as_ref().filter(|_| run.usages.len() == 1).map(|it| it.minimum).or(seen)
}

/// The needs of a value's passes and of its controls. A control's peak is left out if it may hold a
/// cache, or a share of a card that is larger.
pub fn needs_of(trials: &CapTrials) -> Option<Needs> {
    let shows_its_need = |control: &&Evidence| {
        !control.counts.read_free_size && (control.predicted.is_some() || !has_met_its_cap(trials))
    };
    let controls = trials.controls.iter().filter(shows_its_need).filter(|_| trials.varies());
    Needs::of(trials.passes().map(|probe| &probe.evidence).chain(controls).filter_map(need_of))
}

/// Whether one of a value's passes was refused memory, or dropped a cache.
fn has_met_its_cap(trials: &CapTrials) -> bool {
    trials.passes().any(|probe| probe.evidence.counts.was_hindered())
}

/// Whether a value's passes may have taken less because of their cap. Only a control can tell.
pub fn may_have_given_way(trials: &CapTrials) -> bool {
    has_met_its_cap(trials) || trials.passes().any(|probe| probe.evidence.counts.read_free_size)
}

/// Whether some value keeps passing in `room`, although all its controls seemed to need more.
pub fn gives_way(values: &BTreeMap<u64, CapTrials>, room: Mib) -> bool {
    let lowest = |trials: &CapTrials| trials.controls.iter().filter_map(need_of).min();
    values.values().any(|it| keeps_passing(it) && may_have_given_way(it) && lowest(it) > Some(room))
}

fn keeps_passing(trials: &CapTrials) -> bool {
    trials.has_passed() && trials.passes().count() >= SAMPLES_TO_STEER_BY
}

/// Whether `value` has passed often enough to tell, and is still too likely to need more than `room`.
pub fn is_too_tight(values: &BTreeMap<u64, CapTrials>, value: u64, room: Mib) -> bool {
    let trials = &values[&value];
    keeps_passing(trials)
        && match gives_way(values, room) {
            true => is_near_chance_failures(values, value),
            false => level_of(trials) > Some(room),
        }
}

/// Whether `value` lies just under a stretch of values where passes and failures mix. Rarer failures are
/// taken to reach half as far again.
fn is_near_chance_failures(values: &BTreeMap<u64, CapTrials>, value: u64) -> bool {
    let failed = values.range(value..).find(|(_, it)| !it.has_passed() && !it.probes.is_empty());
    let passed = values.iter().rfind(|(_, it)| it.passes().next().is_some());
    failed
        .zip(passed)
        .is_some_and(|((&from, _), (&to, _))| from - value <= to.saturating_sub(from) / 2)
}

/// The room that a value which has passed is likely to need, by all the samples that an answer gets.
pub fn level_of(trials: &CapTrials) -> Option<Mib> {
    Some(needs_of(trials)?.covering_after(FEWEST_FOR_A_VERDICT))
}

/// How many more runs a value that has passed needs: a few to steer the search, and more if it
/// `is_the_answer`.
pub fn missing_samples(trials: &CapTrials, options: &Options, is_the_answer: bool) -> usize {
    let wanted = if is_the_answer { samples_for_a_verdict(options) } else { SAMPLES_TO_STEER_BY };
    wanted.saturating_sub(trials.passes().count())
}

/// Whether no value between `pass` and `failure` is worth trying.
pub fn are_close(pass: u64, failure: u64) -> bool {
    failure - pass <= pass / CLOSE_ONE_IN
}
