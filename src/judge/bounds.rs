//! Works out, from a trial's evidence, what the search can learn about other caps.

use super::outcome::Outcome;
use crate::cap::Method;
use crate::io::size::Mib;
use crate::search::{CapBounds, Control, ReplayedNeed, Span};
use crate::trial::{Evidence, Usage};

/// The other caps that a trial on `gpu` covers, or `None` if it covers at most its own.
/// A control has no `cap`.
pub fn of(
    evidence: &Evidence,
    method: Method,
    outcome: Outcome,
    gpu: Option<u32>,
    cap: Option<Mib>,
) -> Option<CapBounds> {
    let (levels, counts) = (evidence.usage_on(gpu)?.levels, &evidence.counts);
    if !method.abilities().sees_allocations || counts.driver_refusals > 0 {
        return None;
    }
    let floor = match outcome {
        Outcome::Pass => levels.highest_retry,
        Outcome::TooSmall | Outcome::Degraded => Some(levels.last_denied?),
        Outcome::Timeout | Outcome::Error | Outcome::Stopped => return None,
    };
    let span = Span {
        from: levels.highest_allowed.max(1),
        to: levels.lowest_denied.map_or(Mib::MAX, |mib| mib - 1),
    };
    // A run that is refused, asks what is free and then passes may have adapted to the answer.
    let may_have_chosen = outcome == Outcome::Pass && counts.read_free_size_when_short;
    Some(CapBounds {
        span: cap.filter(|_| may_have_chosen).map_or(span, Span::at),
        floor,
        read_free_size: counts.read_free_size || (may_have_chosen && cap.is_none()),
        depends_on_timing: counts.reclaims > 0,
        has_overrun: counts.overruns > 0,
    })
}

/// A control's peak, in `method`'s own caps. A framework's limit covers only its allocations.
pub fn peak_as_cap(usage: &Usage, method: Method) -> Mib {
    usage
        .parts
        .filter(|_| !method.abilities().caps_whole_process)
        .map_or(usage.peak, |parts| parts.allocations.max(1))
}

/// Sums up a control for the search. The first usage in `evidence` is that of the GPU being
/// searched.
pub fn of_control(evidence: &Evidence, method: Method) -> Control {
    let usage = evidence.usages[0];
    // This is what the workload needs if all that it holds, but for its largest block, is a cache.
    let floor =
        usage.parts.map(|parts| parts.context + parts.implicit + evidence.counts.largest_request);
    let knows_first_level = !evidence.is_partial && method.abilities().caps_whole_process;
    Control {
        peak: peak_as_cap(&usage, method),
        first_level: if knows_first_level { usage.levels.first } else { 0 },
        bounds: of(evidence, method, Outcome::Pass, usage.gpu_index, None)
            .map(|bounds| CapBounds { floor, ..bounds }),
        replayed: (evidence.predicted.as_ref())
            .map(|it| ReplayedNeed { minimum: it.minimum, safe: it.safe() }),
        is_a_sample: evidence.is_a_sample,
        had_neighbour: evidence.had_neighbour,
    }
}
