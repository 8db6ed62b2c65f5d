//! What was seen of a workload that exits 0 on a small card with only a part of its job done.

use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::io::words::copied;
use crate::judge::{Counted, Direction, Flaw, Probe, Reference};
use crate::scenario::Options;
use crate::search::{Answer, Reason};
use crate::session::executor::TrialSpec;
use crate::warnings::pinning;
use itertools::Itertools;

/// The most points of a curve that a message spells out.
const POINTS_IN_WORDS: usize = 5;

/// How low a partial job goes is looked into until it is known to within this part of the minimum.
const ROUGHLY_ONE_IN: Mib = 4;

/// The lowest cap under the minimum at which the workload exited 0 and, if that is another, the
/// lowest that `--allow-partial` would pass. Each comes with its flaw.
pub fn seen_below(counted: &Counted, minimum: Mib) -> Vec<(Mib, Flaw)> {
    let below =
        counted.failures().filter(|it| it.cap() < minimum && it.trial.evidence.has_succeeded());
    let flawed = below.filter_map(|probe| Some((probe.cap(), probe.trial.flaw.clone()?)));
    let upwards = flawed.sorted_by_key(|&(cap, _)| cap).collect_vec();
    let partial = upwards.iter().find(|(_, flaw)| flaw.is_partial_job());
    upwards.first().into_iter().chain(partial).dedup().cloned().collect()
}

/// The next trial that shows how low a program goes that carries on without its memory. A search
/// that had a good prediction has seen that only just under the minimum. It takes two at most.
pub fn next_look_below(options: &Options, counted: &Counted, answer: &Answer) -> Option<TrialSpec> {
    let Some(&(lowest, Flaw::WentWithout(..))) = seen_below(counted, answer.minimum).first() else {
        return None;
    };
    let tried = counted.probes.iter().map(Probe::cap).filter(|&cap| cap < lowest);
    let bottom = tried.fold(answer.range.from, Mib::max);
    let cap = bottom.midpoint(lowest) / options.step * options.step;
    let is_vague = lowest.saturating_sub(bottom) > answer.minimum / ROUGHLY_ONE_IN && cap > bottom;
    is_vague.then(|| TrialSpec::probe(options, &counted.controls, Reason::Below.at(cap), false))
}

/// Traffic that grows or shrinks with the cap, up to near the highest that can be tried.
#[derive(Clone, Debug, PartialEq)]
pub struct TrafficCurve {
    direction: Direction,
    /// Each level of traffic, with the highest cap that gave it. Sorted by cap.
    points: Vec<(Mib, u64)>,
    control: u64,
    /// How many MiB at the top had the control's traffic.
    flat_top: Mib,
    highest_cap: Mib,
    frameworks: u64,
}

impl TrafficCurve {
    /// The curve, if traffic decided the `answer` and may go on changing on a larger card: its top
    /// is flat for no longer than one of its steps might be.
    pub fn of(counted: &Counted, answer: Option<&Answer>, highest_cap: Mib) -> Option<Self> {
        let safe = answer.map_or(Mib::MAX, |answer| answer.safe);
        let direction = counted.failure_under(safe)?.trial.difference()?.direction;
        let point = |probe: &Probe| {
            probe
                .trial
                .difference()
                .map(|_| (probe.cap(), direction.of(probe.trial.evidence.counts.traffic)))
        };
        let downwards = counted.failures().filter_map(point).sorted().rev();
        let mut points = downwards.dedup_by(|high, low| high.1 == low.1).collect_vec();
        let flat_top = highest_cap.saturating_sub(safe);
        let may_go_on = answer.is_none()
            || flat_top <= (highest_cap / 10).max(2 * safe.saturating_sub(points.get(1)?.0));
        points.reverse();
        may_go_on.then(|| Self {
            direction,
            points,
            control: direction.of(Reference::of(&counted.controls).counts.traffic),
            flat_top,
            highest_cap,
            frameworks: counted.controls[0].frameworks,
        })
    }

    /// The error for traffic that changes within the last fiftieth of the card.
    pub fn no_one_job(&self) -> Option<Failure> {
        (self.flat_top <= self.highest_cap / 50).then(|| {
            Status::NoOneJob.because(format!(
                "the workload has no one job: its work follows the cap all the way up to {} MiB, \
                 which is all that the card or --max allows. {} Or use --allow-partial for the \
                 least with which it runs at all",
                self.highest_cap,
                self.words()
            ))
        })
    }

    /// The curve, and what pins it, in whole sentences.
    pub fn words(&self) -> String {
        let stride = self.points.len().div_ceil(POINTS_IN_WORDS).max(1);
        let points = self.points.iter().rev().step_by(stride).rev();
        let points =
            points.map(|&(cap, bytes)| format!("{} under {cap} MiB", copied(bytes))).join(", ");
        format!(
            "It {} {points}, and {} in the control. Pin the setting that it takes from the card, \
             such as its batch, context or layers on the GPU.{}",
            self.direction.verb(),
            copied(self.control),
            pinning::advice(self.frameworks)
        )
    }
}
