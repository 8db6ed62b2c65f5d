//! What the runs of `minvram fit` say of each card. Nothing is extrapolated.

use super::PlanBasis;
use crate::cap::Device;
use crate::cards::{Catalogue, Contexts, Sizing, Target, cuda_version};
use crate::io::size::Mib;
use crate::io::words::natural_order;
use crate::results::{FitRow, LimitedBy, NO_GPU, StoredRun};
use itertools::Itertools;

/// One case's answers from `minvram fit`, under any number of caps. They all have the same
/// parameter, margin and conditions for a pass.
pub struct LargestValues {
    /// The answers, of which there is at least one.
    pub rows: Vec<FitRow>,
}

/// What is known of the largest value on one card.
pub struct ValueBounds {
    /// The largest value that passed with no more memory than the card has.
    pub at_least: Option<u64>,
    /// The lowest value that failed with as much memory as the card has.
    pub under: Option<u64>,
    /// Whether no value that a search could try lies between those two.
    pub is_settled: bool,
    pub basis: PlanBasis,
    /// The version of CUDA that the case uses, if that no longer runs on the card.
    pub dropped_by: Option<u32>,
    /// Whether the card is old, and the results do not say which version of CUDA the case uses.
    pub may_be_dropped: bool,
    /// The cap that imitates this card on the one that was used: its size, less what its contexts
    /// add.
    pub cap: Mib,
}

impl LargestValues {
    /// Gathers the answers from GPUs in `runs`, sorted by case.
    pub fn all(runs: &[StoredRun]) -> Vec<Self> {
        let rows = runs.iter().flat_map(|run| &run.fits);
        let rows = rows.filter(|row| row.device == Device::Cuda && row.limited_by.is_some());
        let key = |row: &FitRow| {
            (
                natural_order(&row.case),
                row.parameter.clone(),
                row.conditions.clone(),
                row.margin_mib,
                row.method.is_an_estimate(),
            )
        };
        let groups = rows.cloned().into_group_map_by(key).into_iter();
        groups
            .sorted_by(|left, right| left.0.cmp(&right.0))
            .map(|(_, rows)| Self { rows })
            .collect()
    }

    /// Whether its answers were estimated with no GPU.
    pub fn is_an_estimate(&self) -> bool {
        self.rows[0].method.is_an_estimate()
    }

    /// The models of card that it ran on.
    pub fn cards(&self) -> Vec<String> {
        match self.is_an_estimate() {
            true => vec![NO_GPU.into()],
            false => self.rows.iter().filter_map(|row| row.gpu_name.clone()).collect(),
        }
    }

    /// The bounds on `target`, from that very card if it was used.
    pub fn on(&self, target: &Target, catalogue: &Catalogue) -> ValueBounds {
        let is_own = |row: &FitRow| match target.sizing {
            _ if self.is_an_estimate() => false,
            Sizing::Cap => Some(target.usable) <= row.gpu_total_mib,
            _ => row.gpu_name.as_ref().is_some_and(|name| target.is_the_card(name)),
        };
        let has_own = self.rows.iter().any(is_own);
        let rows = || self.rows.iter().filter(|row| is_own(row) || !has_own);
        let basis = if has_own { PlanBasis::Measured } else { PlanBasis::Estimated };
        let cuda = rows().filter_map(|row| cuda_version(&row.libraries)).max();
        let dropped_by = if has_own { None } else { target.dropped_by(cuda) };
        if dropped_by.is_some() {
            return ValueBounds {
                at_least: None,
                under: None,
                is_settled: true,
                basis,
                dropped_by,
                may_be_dropped: false,
                cap: 0,
            };
        }
        let room = |row: &FitRow| {
            let chip = row.gpu_name.as_ref().and_then(|name| catalogue.chip_of(name));
            target.usable.saturating_sub(Contexts::counted(row.processes, chip).growth_on(target))
        };
        // A run with `--like` this target counts as having its size, even if a measurement of the
        // real card has since lowered the catalogue's figure.
        let cap =
            |row: &FitRow| if row.like == target.short_name { target.usable } else { row.cap_mib };
        // A row's failure holds on the target too if it had as much memory, or memory was not the
        // cause.
        let is_a_ceiling = |row: &&FitRow| {
            // On a larger card than the control had, even that failure may have been one of memory.
            let fails_anywhere = row.limited_by == Some(LimitedBy::NotMemory)
                && Some(target.usable) <= row.gpu_total_mib;
            cap(row) >= room(row) || fails_anywhere
        };
        // With no next value and no largest, a model's weights alone were too large.
        let failure = |row: &FitRow| row.next.or(row.largest.is_none().then_some(row.low));
        let under = rows().filter(is_a_ceiling).filter_map(failure).min();
        let passed = rows().filter(|row| cap(row) <= room(row));
        let passed = passed.filter(|row| under.is_none_or(|under| row.largest < Some(under)));
        let best = passed.filter_map(|row| Some((row.largest?, row.step))).max();
        ValueBounds {
            at_least: best.map(|(largest, _)| largest),
            under,
            is_settled: under.is_some_and(|under| match best {
                Some((largest, step)) => under <= largest + step,
                None => rows().all(|row| under <= row.low),
            }),
            basis,
            dropped_by,
            may_be_dropped: !has_own && target.may_be_dropped_by(cuda),
            cap: rows().map(room).min().unwrap_or(target.usable),
        }
    }
}
