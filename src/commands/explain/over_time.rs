//! Sums a run's memory by owner, moment by moment.

use crate::ledger::{CLOCK_STEP_MS, Event, MIB, StackId, What};
use crate::recording::owners::{RecordedRun, Use};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::HashMap;

/// How many owners get a band of their own.
pub const MOST_OWNERS: usize = 6;
/// The bands from the bottom: contexts, kernels, each owner, all other owners, and what is idle.
pub const BANDS: usize = MOST_OWNERS + 4;
const FIRST_OWNER: usize = 2;
/// Into how many stretches the run is cut. Each shows its fullest moment, so no spike is lost.
const STRETCHES: usize = 400;

/// The top of each band, in bytes.
type Tops = [u64; BANDS];

pub struct OverTime {
    /// The owners that have a band, in words.
    pub owners: Vec<String>,
    /// One for each stretch.
    pub tops: Vec<Tops>,
    pub seconds: f64,
    /// When the moment that is explained came.
    pub moment_s: f64,
}

impl OverTime {
    /// `moment` is how many events had happened at the moment that is explained.
    pub fn of(run: &RecordedRun, moment: usize) -> Self {
        let (owners, band_of) = largest_owners(run);
        let times = times(&run.recording.events);
        let seconds = f64::from(times.last().copied().unwrap_or(0.0)).max(0.001);
        // For each process and for their sum: the context, the kernels, and all that is held.
        let (mut processes, mut sums) = (HashMap::<u32, [u64; 3]>::new(), [0; 3]);
        let within_its_level = |process: [u64; 3]| process.map(|part| part.min(process[2]));
        let mut bands = [0; BANDS];
        let (mut tops, mut last) = (Vec::<Tops>::new(), [0; BANDS]);
        for ((event, changes), &time) in run.changes().zip(&times) {
            let process = processes.entry(event.pid).or_default();
            let before = within_its_level(*process);
            if let Some(bytes) = run.level_in(event) {
                process[2] = bytes;
            } else if let What::Parts { context_mib: context_mib @ 1.., implicit_mib } = event.what
                && u32::from(event.gpu) == run.gpu
            {
                // A context that is being torn down still holds its memory, so a zero is left out.
                let parts = [context_mib, implicit_mib].map(|mib| u64::from(mib) * MIB);
                process[..2].copy_from_slice(&parts);
            }
            let after = within_its_level(*process);
            sums = std::array::from_fn(|part| sums[part] - before[part] + after[part]);
            for (it, is_made) in changes.into_iter().filter(|it| it.0.used_as != Use::Segment) {
                let band = &mut bands[band_of[&it.stack]];
                *band = if is_made { *band + it.bytes } else { *band - it.bytes };
            }
            let [contexts, kernels, level] = sums;
            (bands[0], bands[1], bands[BANDS - 1]) = (contexts, kernels, u64::MAX);
            let mut top = 0u64;
            let now = bands.map(|bytes| {
                top = top.saturating_add(bytes).min(level);
                top
            });
            let stretch =
                ((f64::from(time) / seconds * STRETCHES as f64) as usize).min(STRETCHES - 1);
            tops.resize(tops.len().max(stretch + 1), last);
            let fullness = |tops: &Tops| (tops[BANDS - 1], tops[BANDS - 2]);
            tops[stretch] = std::cmp::max_by_key(tops[stretch], now, fullness);
            last = now;
        }
        let moment_s = times.get(moment.saturating_sub(1)).copied().unwrap_or(0.0).into();
        Self { owners, tops, seconds, moment_s }
    }
}

/// The owners that ever held the most, and the band of each stack.
fn largest_owners(run: &RecordedRun) -> (Vec<String>, HashMap<StackId, usize>) {
    let stacks = run.holdings.iter().map(|it| it.stack).unique();
    let by_owner = Vec::from_iter(stacks.into_group_map_by(|&it| run.site(it).words()));
    let owner_of: HashMap<_, _> = (by_owner.iter().enumerate())
        .flat_map(|(owner, it)| it.1.iter().map(move |&stack| (stack, owner)))
        .collect();
    let mut now_and_most = vec![(0, 0); by_owner.len()];
    for (it, is_made) in run.changes().flat_map(|it| it.1).filter(|it| it.0.used_as != Use::Segment)
    {
        let (now, most) = &mut now_and_most[owner_of[&it.stack]];
        *now = if is_made { *now + it.bytes } else { *now - it.bytes };
        *most = (*now).max(*most);
    }
    let ranked = (0..by_owner.len()).filter(|&owner| now_and_most[owner].1 >= MIB);
    let largest = ranked
        .k_smallest_by_key(MOST_OWNERS, |&it| (Reverse(now_and_most[it].1), &by_owner[it].0))
        .collect_vec();
    let band =
        |owner| FIRST_OWNER + largest.iter().position(|&it| it == owner).unwrap_or(MOST_OWNERS);
    let bands = owner_of.into_iter().map(|(stack, owner)| (stack, band(owner))).collect();
    (largest.iter().map(|&owner| by_owner[owner].0.clone()).collect(), bands)
}

/// Each event's time in seconds. Those after a reading of the clock are spread over its step.
fn times(events: &[Event]) -> Vec<f32> {
    let (mut times, mut start) = (Vec::with_capacity(events.len()), 0);
    for group in events.chunk_by(|_, next| !matches!(next.what, What::Clock { .. })) {
        if let What::Clock { ms } = group[0].what {
            start = ms.max(start);
        }
        let step = CLOCK_STEP_MS as f64 / group.len() as f64;
        times
            .extend((0..group.len()).map(|at| ((start as f64 + at as f64 * step) / 1000.0) as f32));
    }
    times
}
