//! What a run of `minvram run --together` proves, or rules out, for a card.

use super::card_fit::ESTIMATE_MARGIN;
use super::{Demand, Need};
use crate::cards::{Catalogue, Chip, Contexts, Target};
use crate::io::size::Mib;
use crate::results::{StoredRun, TogetherRow, TogetherVerdict};
use crate::scenario::CaseName;

/// One run of several programs at once on one GPU.
#[derive(Clone)]
pub struct TogetherRun {
    /// A row for each program. There is at least one.
    rows: Vec<TogetherRow>,
    /// The processor of the card that they ran on, if the catalogue has it.
    chip: Option<Chip>,
}

/// What a card is to hold: each case, with how many replicas.
pub type Load<'a> = [(&'a CaseName, u64)];

impl TogetherRun {
    /// The runs together among `runs` that used one GPU.
    pub fn all(runs: &[StoredRun], catalogue: &Catalogue) -> Vec<Self> {
        let on_one_gpu = |run: &&StoredRun| run.together.first().is_some_and(|row| row.gpus == 1);
        let of = |run: &StoredRun| Self {
            rows: run.together.clone(),
            chip: catalogue.chip_of(&run.together[0].gpu_name),
        };
        runs.iter().filter(on_one_gpu).map(of).collect()
    }

    /// One of the rows, for the cells that describe the whole run and so are the same in all.
    pub fn run(&self) -> &TogetherRow {
        &self.rows[0]
    }

    /// Whether the run passed with all of `load` in it, under a cap that `target` holds, and with
    /// room to spare for any larger contexts there.
    pub fn proves(&self, load: &Load, target: &Target) -> bool {
        let growth: Mib = self.rows.iter().map(|row| self.context_growth(row, target)).sum();
        self.run().verdict == TogetherVerdict::Fits
            && self.run().cap_mib.max(self.run().total_mib + growth) <= target.usable
            && load.iter().all(|&(case, replicas)| replicas <= self.copies(case))
    }

    /// Whether the run failed with no more than `load` in it, and as much memory as `target` has.
    pub fn rules_out(&self, load: &Load, target: &Target) -> bool {
        let is_in_it = |row: &TogetherRow| {
            load.iter().any(|&(case, replicas)| *case == row.case && replicas >= self.copies(case))
        };
        self.run().verdict == TogetherVerdict::DoesNotFit
            && self.run().cap_mib >= target.usable
            && self.rows.iter().all(is_in_it)
    }

    /// A case that passed with clearly less than `find` says it needs, and so did a lesser job.
    pub fn lesser_job(&self, demands: &[Demand]) -> Option<CaseName> {
        let is_under = |row: &TogetherRow, need: &Need| {
            let doubt = if need.cards.contains(&row.gpu_name) { 0 } else { ESTIMATE_MARGIN };
            !need.is_a_share
                && !need.warnings.contains(&crate::warnings::WarningCode::UpperBound.into())
                && row.share_mib + row.margin_mib + doubt < need.minimum
        };
        let is_short = |row: &&TogetherRow| {
            let own = demands.iter().filter(|demand| demand.case == row.case);
            own.flat_map(|demand| &demand.measurements).any(|need| is_under(row, need))
        };
        let passed = self.rows.iter().filter(|row| row.verdict == TogetherVerdict::Fits);
        passed.filter(is_short).map(|row| row.case.clone()).next()
    }

    pub fn has(&self, case: &CaseName) -> bool {
        self.copies(case) > 0
    }

    /// The most that a copy of `case` held, with any larger context that it has on `target`.
    pub fn share(&self, case: &CaseName, target: &Target) -> Option<Mib> {
        let own = self.rows.iter().filter(|row| row.case == *case);
        own.map(|row| row.share_mib + self.context_growth(row, target)).max()
    }

    fn context_growth(&self, row: &TogetherRow, target: &Target) -> Mib {
        Contexts::counted(row.processes, self.chip).growth_on(target)
    }

    fn copies(&self, case: &CaseName) -> u64 {
        self.rows.iter().filter(|row| row.case == *case).count() as u64
    }
}
