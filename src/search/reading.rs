//! Reads the minimum, the safe cap and the windows off a map.

use super::map::Map;
use super::{PASSES_WHEN_UNSTEADY, Settings, Span};
use crate::io::size::Mib;

/// A failure above a pass is a window only if it repeats, or was predicted.
const FAILURES_FOR_A_WINDOW: u32 = 2;

/// The answer as it stands. Its caps may not have been run yet.
pub struct Reading {
    pub minimum: Mib,
    pub safe: Mib,
    pub recommended: Mib,
    pub windows: Vec<Span>,
    /// Failures above a pass that have yet to repeat.
    pub doubtful: Vec<Mib>,
}

/// What a stretch of failing caps above a pass turned out to be.
enum Failures {
    /// Its failures have repeated, so it is a failing window.
    Window,
    /// This cap has only failed, but not often enough.
    Doubtful(Mib),
    /// Each of its caps has passed too.
    Noise,
}

impl Reading {
    /// Reads the answer so far off `map`. `None` while no cap above every failure has passed.
    pub fn of(map: &Map, settings: Settings) -> Option<Self> {
        let safe = map.believed.pass_above(map.highest_failure())?;
        let mut minimum = map.believed.pass_above(0)?;
        let (mut windows, mut doubtful, mut pass) = (Vec::new(), Vec::new(), minimum);
        while let Some(span) = map.believed.failures_above(pass) {
            let below = pass;
            pass = map.believed.pass_above(span.to)?;
            match classify(map, span) {
                Failures::Window => windows.extend(map.proven.failures_above(below)),
                Failures::Doubtful(cap) => doubtful.push(cap),
                // The passes under it were luck.
                Failures::Noise if windows.is_empty() && doubtful.is_empty() => minimum = pass,
                Failures::Noise => {}
            }
        }
        let recommended = settings.recommended(safe);
        Some(Self { minimum, safe, recommended, windows, doubtful })
    }
}

impl Map {
    /// The highest cap under which some run is known to fail.
    pub fn highest_failure(&self) -> Mib {
        self.believed.failure_under(Mib::MAX).max(self.refused_level.saturating_sub(1))
    }
}

/// Decides whether the failures in `span` are a window, doubtful or noise.
fn classify(map: &Map, span: Span) -> Failures {
    let solid = || map.tallies.range(span.from..=span.to).filter(|(_, tally)| tally.passes == 0);
    let Some((&cap, tally)) = solid().max_by_key(|(_, tally)| tally.failures) else {
        return Failures::Noise;
    };
    let has_repeated = match map.unsteady {
        0 if map.is_as_predicted => true,
        0 => solid().map(|(_, tally)| tally.failures).sum::<u32>() >= FAILURES_FOR_A_WINDOW,
        _ => tally.failures >= PASSES_WHEN_UNSTEADY,
    };
    if has_repeated { Failures::Window } else { Failures::Doubtful(cap) }
}
