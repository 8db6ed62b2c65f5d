//! Puts a trial's evidence into the search's terms.

use crate::cap::Method;
use crate::search::{Control, Insight, Span};
use crate::size::Mib;
use crate::trial::{Evidence, Outcome};

/// `None` where the trial speaks at most for its own cap.
pub fn of(evidence: &Evidence, method: Method, outcome: Outcome) -> Option<Insight> {
    let Evidence { levels, counts, .. } = evidence;
    if !method.sees_allocations() || counts.driver_refusals > 0 {
        return None;
    }
    let floor = match outcome {
        Outcome::Pass => levels.highest_retry,
        Outcome::TooSmall | Outcome::Degraded => Some(levels.last_denied?),
        Outcome::Timeout | Outcome::Error | Outcome::Stopped => return None,
    };
    Some(Insight {
        span: Span {
            from: levels.highest_allowed.max(1),
            to: levels.lowest_denied.map_or(Mib::MAX, |mib| mib - 1),
        },
        floor,
        read_free_size: levels.read_free_size,
        depends_on_timing: counts.reclaims > 0,
    })
}

pub fn of_control(evidence: &Evidence, method: Method) -> Control {
    let usage = evidence.usages[0];
    // What it needs if all that it holds, but for its largest block, is a cache.
    let floor = usage.shares.map(|shares| shares.context + shares.implicit + evidence.counts.largest_request);
    Control {
        peak: usage.peak,
        first_level: if evidence.is_partial { 0 } else { evidence.levels.first },
        insight: of(evidence, method, Outcome::Pass).map(|insight| Insight { floor, ..insight }),
    }
}
