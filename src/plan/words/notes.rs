//! The notes under a plan's tables. Each is given only where a table needs it.

use crate::cards::Sizing;
use crate::io::words::some_of;
use crate::plan::card_fit::{ESTIMATE_MARGIN, Packing};
use crate::plan::{CapacityPlan, CardFit, Mix, PlanBasis, PlanVerdict};
use crate::warnings::StoredCode;
use itertools::Itertools;

impl CapacityPlan {
    /// For each bare size among the targets, a note on the real cards that are sold as that size.
    pub fn size_notes(&self) -> Vec<String> {
        let sizes = self.targets.iter().filter(|target| target.sizing == Sizing::Cap);
        sizes.filter_map(|target| self.catalogue.real_cards_note(target.usable)).collect()
    }

    /// Each warning code in the answers of `fit`, with its case.
    pub fn warnings_of_fits(&self) -> impl Iterator<Item = (&StoredCode, &str)> {
        self.fit_rows().flat_map(|row| row.warnings.0.iter().map(|code| (code, &*row.case)))
    }

    /// The notes under the tables: first on results that are in doubt, and then on how to read the
    /// rest.
    pub fn notes(&self) -> Vec<String> {
        [Vec::from_iter(self.estimated.clone()), self.notes_on_doubts(), self.notes_on_reading()]
            .concat()
    }

    /// The notes on runs that disagree or are left out, and on cards that are left out.
    fn notes_on_doubts(&self) -> Vec<String> {
        let failures = self.demands.iter().filter_map(|demand| {
            Some(format!(
                "Warning: another run of {} ran out of memory with {} MiB, so this plan may be far \
                 too low. If the program has grown, measure it again on a larger card.",
                demand.case,
                demand.contradicting_failure()?
            ))
        });
        let rising = self.demands.iter().filter(|it| it.was_still_rising && it.is_measured());
        let rising = rising.map(|demand| {
            format!(
                "Warning: in another run of {}, memory was still rising, so this plan may be far too low.",
                demand.case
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
        let disagreements = self.demands.iter().filter_map(|demand| {
            let (low, high) = demand.disagreement()?;
            Some(format!(
                "The runs of {} ask for {low} to {high} MiB, and the plan takes the highest. If \
                 the program has changed, leave out the older folders.",
                demand.case
            ))
        });
        let lesser_jobs = self.lesser_jobs.iter().unique().map(|case| {
            format!(
                "A result of run --together is left out: {case} held less in it than its minimum, \
                 so it cannot have done its whole job."
            )
        });
        failures.chain(rising).chain(dropped).chain(disagreements).chain(lesser_jobs).collect()
    }

    /// The notes that explain the marks and the assumptions that this plan's tables have.
    fn notes_on_reading(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let mut add = |note: &str| notes.push(note.to_owned());
        if self.fits.iter().flatten().any(CardFit::depends_on_a_cap) {
            let assumed =
                if self.is_enforced { "a cap" } else { "no cap; add --enforced to assume one" };
            add(&format!(
                "With no cap, a replica that shares a card is counted at its peak plus the \
                 margin; one that is alone needs less. More may fit if HAMi, MIG or a \
                 framework's fraction caps each one. Need, cards and cost assume {assumed}."
            ));
        }
        if self.estimates().next().is_some() {
            add("An estimate may be a few hundred MiB off for each replica: measure on the card \
                 before you buy.");
        }
        if self.estimates().flat_map(|fit| &fit.need).any(|need| need.context_change != 0) {
            add("Estimates allow for the different size of a CUDA context on each card.");
        }
        let unknown = self.cards_with_unknown_chips();
        if !unknown.is_empty() {
            add(&format!(
                "The catalogue has no compute_capability and sms for {}, so nothing says how \
                 large a context is there, or whether your version of CUDA runs.",
                some_of(&unknown.iter().map(String::as_str).collect_vec())
            ));
        }
        if self.has_a_tight_estimate() {
            add(&format!(
                "Tight, or too close to call: the estimate leaves under {ESTIMATE_MARGIN} MiB \
                 spare on a card."
            ));
        }
        if self.targets.iter().any(|target| target.slice.is_some()) {
            add("A MIG slice holds one replica. Cards and costs are whole cards.");
        }
        if self.targets.iter().any(|target| target.sizing == Sizing::Allowance) {
            add("≈ marks a usable size that is estimated: nvidia-smi's total, less an allowance.");
        }
        if !self.sweeps.is_empty() {
            let mut reaches = self.sweeps.iter().flat_map(|sweep| &sweep.reaches);
            let elsewhere = if reaches.any(|reach| reach.basis == PlanBasis::Estimated) {
                format!(" On another card it leaves {ESTIMATE_MARGIN} MiB spare.")
            } else {
                String::new()
            };
            add(&format!(
                "An estimated largest value is for one replica alone, and allows for the \
                 formula's error.{elsewhere}"
            ));
        }
        if self.has_a_shared_card() {
            add("Replicas on one card share its speed: this counts only memory.");
        }
        notes
    }

    /// The fits whose need is estimated from another card.
    fn estimates(&self) -> impl Iterator<Item = &CardFit> {
        self.fits
            .iter()
            .flatten()
            .filter(|fit| fit.basis == PlanBasis::Estimated && fit.need.is_some())
    }

    /// The mixes that fit their card. Empty if the plan shows no mix.
    fn shown_mixes(&self) -> impl Iterator<Item = &Mix> {
        self.mixes.iter().flatten().filter(|_| self.is_a_mix())
    }

    fn has_a_tight_estimate(&self) -> bool {
        self.estimates().any(|fit| packings(fit).any(|packing| fit.is_tight(packing)))
            || self
                .shown_mixes()
                .any(|mix| mix.basis == PlanBasis::Estimated && mix.verdict != PlanVerdict::Fits)
    }

    fn has_a_shared_card(&self) -> bool {
        self.fits.iter().flatten().flat_map(packings).any(|packing| packing.replicas_per_gpu > 1)
            || self.shown_mixes().flat_map(|mix| &mix.layout).any(|cards| cards.contents.len() > 1)
    }

    /// The labels of the cards that have an estimate, but no chip in the catalogue.
    fn cards_with_unknown_chips(&self) -> Vec<String> {
        let has_estimate =
            |at: usize| self.fits.iter().any(|fits| fits[at].basis == PlanBasis::Estimated);
        (self.targets.iter().enumerate())
            .filter(|&(at, it)| it.chip.is_none() && it.sizing != Sizing::Cap && has_estimate(at))
            .map(|(_, target)| target.label())
            .collect()
    }
}

/// The packings of `fit` without and with an enforced cap.
fn packings(fit: &CardFit) -> impl Iterator<Item = Packing> {
    fit.shared.into_iter().chain(fit.enforced)
}

/// Makes a sentence for each warning code, naming its cases, from pairs of a code and a case.
pub fn warning_notes<'a>(warnings: impl Iterator<Item = (&'a StoredCode, &'a str)>) -> Vec<String> {
    let words = |(code, cases): (&StoredCode, Vec<&str>)| {
        format!("Warning for {}: {}.", some_of(&cases), code.meaning())
    };
    let by_code = warnings.unique().into_group_map().into_iter();
    by_code.sorted_by_cached_key(|(code, _)| code.to_string()).map(words).collect()
}
