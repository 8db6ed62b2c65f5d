//! Chooses `fit`'s second value on vLLM, where the size of the cache is known before any run.

use crate::io::size::{Mib, held_mib};
use crate::models::VllmServer;
use crate::scenario::{FitGoal, Values};

/// A trial on vLLM takes half a minute or more, so only the two sides of a guess run at once.
pub const MOST_VALUES_AT_ONCE: usize = 2;
/// The share of the spare room that the second value's cache takes. Graphs and logits grow too, and a
/// pass near the edge shows more than a failure does.
const SHARE_FOR_THE_CACHE: f64 = 0.75;

/// The value to try once the lowest has passed with `spare` room left.
pub fn second_value(server: &VllmServer, goal: &FitGoal, spare: Mib) -> u64 {
    let cache = |value: u64| {
        let varied = Values::from([(goal.parameter.clone(), value.to_string())]);
        held_mib(server.cache_bytes(server.requests.with(&varied)))
    };
    let (range, growth) = (goal.range, (SHARE_FOR_THE_CACHE * spare as f64) as Mib);
    let most = cache(range.low) + growth;
    // Halving a stride finds the last value under that without trying each.
    let mut value = range.low + range.step;
    for stride in (0..u32::BITS).rev().map(|power| range.step.saturating_mul(1 << power)) {
        if stride <= range.high.saturating_sub(value) && cache(value + stride) <= most {
            value += stride;
        }
    }
    value
}
