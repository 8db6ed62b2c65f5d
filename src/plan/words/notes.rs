//! The notes under a plan's tables. Each is given only where a table needs it.

use crate::cards::Sizing;
use crate::io::words::some_of;
use crate::plan::fit::ESTIMATE_MARGIN;
use crate::plan::{Basis, CapacityPlan, Fit, Verdict};
use crate::warnings::StoredCode;
use itertools::Itertools;

impl CapacityPlan {
    /// A note for each plain size that real cards are sold as.
    pub fn size_notes(&self) -> Vec<String> {
        let sizes = self.targets.iter().filter(|target| target.sizing == Sizing::Cap);
        sizes.filter_map(|target| self.catalogue.real_cards_note(target.usable)).collect()
    }

    /// The notes on how to read the tables, after those on runs that disagree.
    pub fn notes(&self) -> Vec<String> {
        let fits = || self.fits.iter().flatten();
        let estimates = || fits().filter(|fit| fit.basis == Basis::Estimated && fit.need.is_some());
        let packings = |fit: &Fit| fit.shared.into_iter().chain(fit.enforced);
        let mixes = || self.mixes.iter().flatten().filter(|_| self.is_a_mix());
        let is_any_tight = estimates().any(|fit| packings(fit).any(|it| fit.is_tight(it)))
            || mixes().any(|mix| mix.basis == Basis::Estimated && mix.verdict != Verdict::Fits);
        let shares_a_card = fits().flat_map(packings).any(|it| it.replicas_per_gpu > 1)
            || mixes().any(|mix| mix.layout.iter().any(|(_, cases)| cases.len() > 1));
        let mut reaches = self.sweeps.iter().flat_map(|sweep| &sweep.reaches);
        let assumed =
            if self.is_enforced { "a cap" } else { "no cap; add --enforced to assume one" };

        let is_estimated =
            |at: usize| self.fits.iter().any(|fits| fits[at].basis == Basis::Estimated);
        let unknown = (self.targets.iter().enumerate())
            .filter(|&(at, it)| it.chip.is_none() && it.sizing != Sizing::Cap && is_estimated(at))
            .map(|(_, target)| &*target.short_name)
            .collect_vec();

        let notes = [
            (
                fits().any(Fit::depends_on_a_cap),
                format!(
                    "With no cap, a replica that shares a card is counted at its peak plus the \
                     margin; one that is alone needs less. More may fit if HAMi, MIG or a \
                     framework's fraction caps each one. Need, cards and cost assume {assumed}."
                ),
            ),
            (
                estimates().next().is_some(),
                "An estimate may be a few hundred MiB off for each replica: measure on the card \
                 before you buy."
                    .into(),
            ),
            (
                estimates().flat_map(|fit| &fit.need).any(|need| need.context_change != 0),
                "Each process is charged an estimate of the CUDA context on that card.".into(),
            ),
            (
                !unknown.is_empty(),
                format!(
                    "The catalogue has no compute_capability and sms for {}, so nothing says how \
                     large a context is there, or whether your version of CUDA runs.",
                    some_of(&unknown)
                ),
            ),
            (
                is_any_tight,
                format!(
                    "Tight, or too close to call: the estimate leaves under {ESTIMATE_MARGIN} MiB \
                     spare on a card."
                ),
            ),
            (
                self.targets.iter().any(|target| target.slice.is_some()),
                "A MIG slice holds one replica. Cards and costs are whole cards.".into(),
            ),
            (
                self.targets.iter().any(|target| target.sizing == Sizing::Allowance),
                "≈ marks a size of which only nvidia-smi's total is known, less an allowance."
                    .into(),
            ),
            (
                !self.sweeps.is_empty(),
                format!(
                    "An estimated largest value is for one replica alone, and allows for the formula's \
                     error.{}",
                    match reaches.any(|reach| reach.basis == Basis::Estimated) {
                        true => format!(" On another card it leaves {ESTIMATE_MARGIN} MiB spare."),
                        false => String::new(),
                    }
                ),
            ),
            (
                shares_a_card,
                "Replicas on one card share its speed: this counts only memory.".into(),
            ),
        ];
        let disagreements = self.demands.iter().filter_map(|demand| {
            let (low, high) = demand.disagreement()?;
            Some(format!(
                "The runs of {} ask for {low} to {high} MiB, and the plan takes the highest. If \
                 the program has changed, leave out the older folders.",
                demand.case
            ))
        });
        let failures = self.demands.iter().filter_map(|demand| {
            Some(format!(
                "Warning: another run of {} ran out of memory with {} MiB, so this plan may be far \
                 too low. If the program has grown, measure it again on a larger card.",
                demand.case,
                demand.contradicting_failure()?
            ))
        });
        let lesser_jobs = self.lesser_jobs.iter().unique().map(|case| {
            format!(
                "A run together is left out: {case} held less there than its minimum, so it did a \
                 lesser job."
            )
        });
        let dropped = self.targets.iter().enumerate().filter_map(|(at, target)| {
            let cuda = self.fits.iter().filter_map(|fits| fits[at].dropped_by).max()?;
            let (major, minor) = target.chip?.capability;
            Some(format!(
                "{} is left out where a case uses CUDA {cuda}, which does not run on its compute \
                 capability, {major}.{minor}.",
                target.name
            ))
        });
        (failures.chain(dropped).chain(disagreements).chain(lesser_jobs))
            .chain(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note))
            .collect()
    }
}

/// Makes a sentence for each warning code, naming its cases, from pairs of a code and a case.
pub fn warning_notes<'a>(warnings: impl Iterator<Item = (&'a StoredCode, &'a str)>) -> Vec<String> {
    let words = |(code, cases): (&StoredCode, Vec<&str>)| {
        format!("Warning ({code}) for {}: {}.", some_of(&cases), code.meaning())
    };
    let by_code = warnings.unique().into_group_map().into_iter();
    by_code.sorted_by_cached_key(|(code, _)| code.to_string()).map(words).collect()
}
