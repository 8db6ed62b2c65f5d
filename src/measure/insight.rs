//! Puts a trial's evidence into the search's terms.

use crate::cap::Method;
use crate::io::size::Mib;
use crate::search::{Control, Insight, Span};
use crate::trial::{Ending, Evidence, Outcome, Usage};

/// `None` where the trial speaks at most for its own cap. A control has no `cap`.
pub fn of(
    evidence: &Evidence,
    method: Method,
    outcome: Outcome,
    gpu: Option<u32>,
    cap: Option<Mib>,
) -> Option<Insight> {
    let (levels, counts) = (evidence.usage_on(gpu)?.levels, &evidence.counts);
    if !method.sees_allocations() || counts.driver_refusals > 0 || matches!(evidence.ending, Ending::TooSlow)
    {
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
    // A run that is refused, asks what is free and then passes may have chosen its way by the answer.
    let may_have_chosen = outcome == Outcome::Pass && counts.read_free_size_when_short;
    Some(Insight {
        span: cap.filter(|_| may_have_chosen).map_or(span, Span::at),
        floor,
        read_free_size: counts.read_free_size || (may_have_chosen && cap.is_none()),
        depends_on_timing: counts.reclaims > 0,
    })
}

/// A control's peak, in `method`'s own caps. A framework's limit covers only its allocations.
pub fn highest_cap(usage: &Usage, method: Method) -> Mib {
    usage.shares.filter(|_| method == Method::Fraction).map_or(usage.peak, |shares| shares.allocations.max(1))
}

/// `evidence` has its searched GPU first.
pub fn of_control(evidence: &Evidence, method: Method) -> Control {
    let usage = evidence.usages[0];
    // What it needs if all that it holds, but for its largest block, is a cache.
    let floor = usage.shares.map(|shares| shares.context + shares.implicit + evidence.counts.largest_request);
    let knows_first_level = !evidence.is_partial && method != Method::Fraction;
    Control {
        peak: highest_cap(&usage, method),
        first_level: if knows_first_level { usage.levels.first } else { 0 },
        insight: of(evidence, method, Outcome::Pass, usage.gpu_index, None)
            .map(|insight| Insight { floor, ..insight }),
    }
}
