//! Gathers the fit of every case on every target into one plan, and picks the cards to advise.

use super::card_fit::Packing;
use super::choices::Scheduler;
use super::largest_values::LargestValues;
use super::together_run::TogetherRun;
use super::{CardFit, Demand, Mix, Need, PlanChoices, Sweep, mix, targets};
use crate::cards::{Catalogue, Target};
use crate::io::exit::Failure;
use crate::results::{self, FitRow, StoredRun};
use crate::scenario::CaseName;
use itertools::{Either, Itertools};

/// How each case fits each card: by itself, in a mix with the others, and over a sweep.
pub struct CapacityPlan {
    /// The cards and slices to plan for. Never empty.
    pub targets: Vec<Target>,
    /// The cases that ran on a GPU. Empty if all the results are of host memory.
    pub demands: Vec<Demand>,
    /// The fit of each demand on each target, indexed in that order.
    pub fits: Vec<Vec<CardFit>>,
    /// The estimates of how far a parameter can grow, where `minvram fit` has not measured that.
    pub sweeps: Vec<Sweep>,
    /// The answers of `minvram fit`.
    pub fitted: Vec<LargestValues>,
    /// The positions in `demands` of the cases in the mix.
    pub(super) members: Vec<usize>,
    /// For each target, the mix of those cases, or the first one that does not fit it.
    /// Empty with fewer than two measured cases.
    pub(super) mixes: Vec<Result<Mix, CaseName>>,
    /// The cases that held less in a run together than they need. Such a run proves nothing.
    pub(super) lesser_jobs: Vec<CaseName>,
    /// A warning for each run that lacks some of its cases.
    pub gaps: Vec<String>,
    /// A note on the cases that were estimated with no GPU, if there are any.
    pub estimated: Option<String>,
    /// Whether something, such as HAMi, holds each replica to its cap.
    pub(super) is_enforced: bool,
    /// Every known card, for the short names of those that were measured.
    pub(super) catalogue: Catalogue,
    /// Whether `--catalogue` was given, so that another command may not know a card's name.
    pub(super) has_own_cards: bool,
}

/// The card to advise for one case, and how the case fits it.
#[derive(Clone, Copy)]
pub struct BestCard<'a> {
    pub target: &'a Target,
    pub fit: &'a CardFit,
    pub need: &'a Need,
    pub packing: Packing,
}

impl CapacityPlan {
    /// Plans the cases of `runs`. Fails if `choices` names an unknown case or card.
    pub fn new(runs: &[StoredRun], choices: &PlanChoices) -> Result<Self, Failure> {
        let catalogue = targets::catalogue(runs, choices)?;
        let mut demands = Demand::all(runs, &catalogue);
        set_replicas(&mut demands, &choices.replicas)?;
        let targets = targets::choose(&catalogue, choices)?;
        let is_enforced = choices.enforced || choices.emit == Some(Scheduler::Hami);
        let fits_of = |demand| {
            targets.iter().map(|target| CardFit::of(demand, target, is_enforced)).collect_vec()
        };
        let fits = demands.iter().map(fits_of).collect_vec();
        let (lesser_jobs, proofs): (Vec<_>, Vec<_>) = TogetherRun::all(runs, &catalogue)
            .into_iter()
            .partition_map(|proof| match proof.lesser_job(&demands) {
                Some(case) => Either::Left(case),
                None => Either::Right(proof),
            });
        let named = choices.replicas.iter().flat_map(|(name, _)| name).chain(&choices.case);
        let members = mix::members(&demands, |Demand { case, .. }| {
            named.clone().any(|name| **name == **case) || proofs.iter().any(|proof| proof.has(case))
        });
        let mix_on = |(at, target): (usize, &Target)| {
            let cases = members.iter().map(|&case| (&demands[case], &fits[case][at])).collect_vec();
            Mix::of(&cases, target, is_enforced, &proofs).map_err(|demand| demand.case.clone())
        };
        let has_several = demands.iter().filter(|demand| demand.is_measured()).count() > 1;
        let mixes =
            if has_several { targets.iter().enumerate().map(mix_on).collect() } else { Vec::new() };
        let (mut sweeps, fitted) =
            (Sweep::all(&demands, &fits, &targets), LargestValues::all(runs));
        // An estimate has no place beside the measurement of the same thing.
        sweeps.retain(|sweep| {
            let mut rows = fitted.iter().map(|fitted| &fitted.rows[0]);
            !rows.any(|row| row.case == sweep.name && row.parameter == sweep.parameter)
        });
        let rows = || runs.iter().flat_map(|run| &run.rows);
        let unsettled = rows().filter(|row| !row.is_settled_by(rows()));
        let estimated = results::estimate_note(unsettled, runs.iter().flat_map(|run| &run.fits));
        Ok(Self {
            sweeps,
            fitted,
            lesser_jobs,
            members,
            has_own_cards: choices.catalogue.catalogue.is_some(),
            targets,
            demands,
            fits,
            mixes,
            gaps: results::gap_warnings(runs),
            estimated,
            is_enforced,
            catalogue,
        })
    }

    /// Picks the card to advise from one case's `fits`: a sure fit before a close one, then the
    /// cheapest, then the smallest.
    pub fn best<'a>(&'a self, fits: &'a [CardFit]) -> Option<BestCard<'a>> {
        let fitting = self.targets.iter().zip(fits).filter_map(|(target, fit)| {
            Some(BestCard { target, fit, need: fit.need.as_ref()?, packing: fit.packing()? })
        });
        fitting.min_by_key(|BestCard { target, fit, .. }| {
            (fit.verdict, cost_order(fit.cost(target)), target.usable)
        })
    }

    /// Picks the card to advise for the mix, as `best` does. But fewer cards, and then a proof,
    /// count before a smaller card.
    pub fn best_mix(&self) -> Option<(&Target, &Mix)> {
        let fitting = self
            .targets
            .iter()
            .zip(&self.mixes)
            .filter_map(|(target, mix)| Some((target, mix.as_ref().ok()?)));
        fitting.min_by_key(|(target, mix)| {
            (
                mix.verdict,
                cost_order(mix.cost(target)),
                mix.cards,
                mix.proof.is_none(),
                target.usable,
            )
        })
    }

    /// Whether several cases are to run side by side, and are not just one workload's alternatives.
    pub fn is_a_mix(&self) -> bool {
        self.members.len() > 1
    }

    /// Every answer of `minvram fit` that the plan uses.
    pub(super) fn fit_rows(&self) -> impl Iterator<Item = &FitRow> {
        self.fitted.iter().flat_map(|fitted| &fitted.rows)
    }

    /// Each case's demand, with its fit on each target.
    pub fn cases(&self) -> impl Iterator<Item = (&Demand, &[CardFit])> {
        self.demands.iter().zip(self.fits.iter().map(Vec::as_slice))
    }
}

/// Applies each `--replicas`. Fails on a name that matches no case.
fn set_replicas(demands: &mut [Demand], counts: &[(Option<String>, u64)]) -> Result<(), Failure> {
    // The longest name is applied last, so a case's count overrides its workload's and that for
    // all.
    for (name, count) in counts.iter().sorted_by_key(|(name, _)| name.as_ref().map(String::len)) {
        let is_meant =
            |demand: &Demand| name.as_ref().is_none_or(|name| demand.case.is_called(name));
        if let Some(name) = name
            && !demands.iter().any(is_meant)
        {
            return Err(Failure::BadInput(format!(
                "--replicas: the plan has no case or workload {name:?}"
            )));
        }
        demands
            .iter_mut()
            .filter(|demand| is_meant(demand))
            .for_each(|demand| demand.replicas = *count);
    }
    Ok(())
}

/// Makes a cost into a sort key. A card with no price comes last.
fn cost_order(cost: Option<f64>) -> u128 {
    cost.map_or(u128::MAX, |cost| (cost * 1e6).round() as u128)
}
