//! Reads the minimum, the safe cap and the windows off the map of a steady program.

use super::map::CapMap;
use super::{Search, Span};
use crate::io::size::Mib;

/// A failure above a pass is a window only if it repeats, or was predicted.
pub const FAILURES_FOR_A_WINDOW: u32 = 2;

/// The answer as it stands. Its caps may not have been run yet.
pub struct ProvisionalAnswer {
    pub minimum: Mib,
    pub safe: Mib,
    pub recommended: Mib,
    pub windows: Vec<Span>,
    /// Caps above a pass that have failed, but too seldom yet to count as a window.
    pub doubtful: Vec<Mib>,
}

impl Search {
    /// Reads the answer so far off `map`. `None` while no cap above every failure has passed.
    pub(super) fn provisional(&self, map: &CapMap) -> Option<ProvisionalAnswer> {
        let safe = map.believed.pass_above(map.highest_failure())?;
        let minimum = map.believed.pass_above(0)?;
        let (mut windows, mut doubtful, mut pass) = (Vec::new(), Vec::new(), minimum);
        while let Some(span) = map.believed.failures_above(pass) {
            match self.doubtful_failure(map, span) {
                Some(cap) => doubtful.push(cap),
                None => windows.extend(map.proven.failures_above(pass)),
            }
            pass = map.believed.pass_above(span.to)?;
        }
        let recommended = self.settings.recommended(safe);
        Some(ProvisionalAnswer { minimum, safe, recommended, windows, doubtful })
    }

    /// The cap to run again, unless the failures in `span` already show a window.
    fn doubtful_failure(&self, map: &CapMap, span: Span) -> Option<Mib> {
        let tallies = || map.tallies.range(span.from..=span.to);
        let (&cap, _) = tallies().max_by_key(|(_, tally)| tally.failures)?;
        let failures: u32 = tallies().map(|(_, tally)| tally.failures).sum();
        let was_expected =
            map.is_as_predicted || (!map.reads_free_size && self.expects_a_failure_at(cap));
        // A cap that has also passed fails by chance, and may never do so again.
        let is_by_chance = map.tally(cap).is_mixed();
        (failures < FAILURES_FOR_A_WINDOW && !was_expected && !is_by_chance).then_some(cap)
    }
}
