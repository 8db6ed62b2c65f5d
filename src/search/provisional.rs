//! Reads the minimum, the safe cap and the windows off a map.

use super::map::CapMap;
use super::settings::PASSES_WHEN_UNSTEADY;
use super::{Settings, Span};
use crate::io::size::Mib;

/// A failure above a pass is a window only if it repeats, or was predicted.
const FAILURES_FOR_A_WINDOW: u32 = 2;

/// The answer as it stands. Its caps may not have been run yet.
pub struct ProvisionalAnswer {
    pub minimum: Mib,
    pub safe: Mib,
    pub recommended: Mib,
    pub windows: Vec<Span>,
    /// Caps above a pass that have failed, but too seldom yet to count as a window.
    pub doubtful: Vec<Mib>,
}

/// What a stretch of failing caps above a pass turned out to be.
enum FailingStretch {
    /// Its failures have repeated, so it is a failing window.
    Window,
    /// This cap has only failed, but not often enough.
    Doubtful(Mib),
    /// Each of its caps has also passed, so the program varies there.
    Noise,
}

impl ProvisionalAnswer {
    /// Reads the answer so far off `map`. `None` while no cap above every failure has passed.
    pub fn of(map: &CapMap, settings: Settings) -> Option<Self> {
        let safe = map.believed.pass_above(map.highest_failure())?;
        let mut minimum = map.believed.pass_above(0)?;
        let (mut windows, mut doubtful, mut pass) = (Vec::new(), Vec::new(), minimum);
        while let Some(span) = map.believed.failures_above(pass) {
            let below = pass;
            pass = map.believed.pass_above(span.to)?;
            match classify(map, span) {
                FailingStretch::Window => windows.extend(map.proven.failures_above(below)),
                FailingStretch::Doubtful(cap) => doubtful.push(cap),
                // The passes under it were luck.
                FailingStretch::Noise if windows.is_empty() && doubtful.is_empty() => {
                    minimum = pass
                }
                FailingStretch::Noise => {}
            }
        }
        let recommended = settings.recommended(safe);
        Some(Self { minimum, safe, recommended, windows, doubtful })
    }
}

/// Decides whether the failures in `span` are a window, doubtful or noise.
fn classify(map: &CapMap, span: Span) -> FailingStretch {
    let never_passed =
        || map.tallies.range(span.from..=span.to).filter(|(_, tally)| tally.passes == 0);
    let Some((&cap, tally)) = never_passed().max_by_key(|(_, tally)| tally.failures) else {
        return FailingStretch::Noise;
    };
    let has_repeated = if map.unsteady > 0 {
        tally.failures >= PASSES_WHEN_UNSTEADY
    } else {
        let failures: u32 = never_passed().map(|(_, tally)| tally.failures).sum();
        map.is_as_predicted || failures >= FAILURES_FOR_A_WINDOW
    };
    if has_repeated { FailingStretch::Window } else { FailingStretch::Doubtful(cap) }
}
