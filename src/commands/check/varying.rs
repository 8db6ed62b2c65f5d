//! Holds a need that varies to its limit, by its samples. One run would pass or fail by luck.

use crate::io::size::Mib;
use crate::judge::Limit;
use crate::results::noise_with_confidence;
use crate::search::Needs;

/// A rise of the mean counts only if chance would explain it in under one check of 1,000.
const CONFIDENCE: f64 = 0.998;

/// What the runs of one check showed of a need that varies.
pub struct Samples<'a> {
    pub needs: &'a Needs,
    /// How many trials before them ran out of memory under the limit.
    pub ran_out: usize,
    /// The least that each failed run needed, if `needs` are only the caps that runs had.
    pub refused: Option<&'a [Mib]>,
}

impl<'a> Samples<'a> {
    pub fn of(needs: &'a Needs) -> Self {
        Self { needs, ran_out: 0, refused: None }
    }
}

/// The samples in a sentence.
pub fn in_words(needs: &Needs) -> String {
    format!(
        "its need varies: {} runs needed {} to {} MiB, with a median of {}.",
        needs.all().len(),
        needs.lowest(),
        needs.highest(),
        needs.median()
    )
}

/// Why `needs` are over `limit`, in a sentence, if they are. So many runs were `over` it, whether they
/// are samples or not. `recorded` are the baseline's samples.
pub fn breach(
    needs: &Needs,
    over: usize,
    limit: Limit,
    recorded: Option<&Needs>,
) -> Option<String> {
    if over > 1 {
        return Some(format!("In all, {over} runs were over {}.", limit.words()));
    }
    // One odd run must never turn a job red. A run is not odd if the others lead one to expect it.
    let others = Needs::of(needs.all().iter().copied().filter(|&mib| mib <= limit.mib));
    let is_expected = others.is_none_or(|it| it.covering() > limit.mib);
    if over == 1 && is_expected && limit.budget == Some(limit.mib) {
        let limit = limit.words();
        return Some(format!(
            "One run was over {limit}, and the others vary enough for that to recur."
        ));
    }
    let (before, tolerance) = (recorded?, limit.allowance?.tolerance);
    let sides = [needs, before].map(|it| (it.stddev(), it.all().len() as u32));
    let (rise, noise) = (needs.mean() - before.mean(), noise_with_confidence(sides, CONFIDENCE)?);
    (rise > noise.max(tolerance as f64)).then(|| {
        format!("Chance explains up to {noise:.0} of that, and the tolerance is {tolerance}.")
    })
}

/// The change of the mean need since the `recorded` samples.
pub fn growth(needs: &Needs, recorded: &Needs) -> i64 {
    (needs.mean() - recorded.mean()).round() as i64
}
