//! Works out from results folders which cards the cases fit, for `plan` and the reports.
//!
//! `steps.rs` reads the folders and prints the plan, and `choices.rs` has the options. `demand.rs`
//! turns each case's rows into a [`Demand`], and `fit.rs` judges one demand on one [`Target`].
//! `mix.rs` puts all the cases on one model of card, with the bin packing in `packing.rs`.
//! `sweep.rs` estimates how large a parameter can grow on each card, with the curves of `curve.rs`.
//! `fitted.rs` and `proof.rs` apply what `fit` and `run --together` have measured.
//!
//! This file gathers all that into a [`CapacityPlan`]. `words/` gives it as text and tables,
//! `rows.rs` as CSV, and `emit.rs` as lines for a scheduler.

mod choices;
mod curve;
mod demand;
mod emit;
mod fit;
mod fitted;
mod mix;
mod packing;
mod proof;
mod rows;
pub mod steps;
mod sweep;
pub mod words;

pub use choices::PlanChoices;
pub use curve::Curve;
pub use demand::{Demand, Need};
pub use fit::{Basis, Fit, Verdict};
pub use mix::Mix;
pub use sweep::Sweep;

use crate::cap::Device;
use crate::cards::{Catalogue, Sizing, Target};
use crate::io::exit::Failure;
use crate::results::{self, Run, TogetherVerdict};
use crate::scenario::CaseName;
use choices::Scheduler;
use fitted::Fitted;
use itertools::{Either, Itertools};
use proof::Proof;

/// How each case fits each card: by itself, in a mix with the others, and over a sweep.
pub struct CapacityPlan {
    /// The cards and slices to plan for. Never empty.
    pub targets: Vec<Target>,
    /// The cases that ran on a GPU. Empty if all the results are of host memory.
    pub demands: Vec<Demand>,
    /// The fit of each demand on each target, indexed in that order.
    pub fits: Vec<Vec<Fit>>,
    pub sweeps: Vec<Sweep>,
    pub fitted: Vec<Fitted>,
    /// The positions in `demands` of the cases in the mix.
    members: Vec<usize>,
    /// For each target, the mix of those cases, or the first one that does not fit it.
    /// Empty with fewer than two measured cases.
    mixes: Vec<Result<Mix, CaseName>>,
    /// The cases that void a run together, having held less there than they need.
    lesser_jobs: Vec<CaseName>,
    /// A warning for each run that lacks some of its cases.
    pub gaps: Vec<String>,
    /// Whether something, such as HAMi, holds each replica to its cap.
    is_enforced: bool,
    /// Every known card, for the short names of those that were measured.
    catalogue: Catalogue,
    /// Whether `--catalogue` was given, so that another command may not know a card's name.
    has_own_cards: bool,
}

impl CapacityPlan {
    /// Plans the cases of `runs`. Fails if `choices` names an unknown case or card.
    pub fn new(runs: &[Run], choices: &PlanChoices) -> Result<Self, Failure> {
        let catalogue = catalogue(runs, choices)?;
        let mut demands = Demand::all(runs, &catalogue);
        // A count for a named case is applied last, so it overrides the count for all.
        for (name, count) in
            choices.replicas.iter().sorted_by_key(|(name, _)| name.as_ref().map(String::len))
        {
            let named = demands
                .iter_mut()
                .filter(|demand| name.as_ref().is_none_or(|name| demand.case.is_called(name)));
            if let (0, Some(name)) = (named.map(|demand| demand.replicas = *count).count(), name) {
                return Err(Failure::BadInput(format!(
                    "--replicas: the plan has no case or workload {name:?}"
                )));
            }
        }
        let targets = targets(&catalogue, choices)?;
        let is_enforced = choices.enforced || choices.emit == Some(Scheduler::Hami);
        let fits_of = |demand| {
            targets.iter().map(|target| Fit::of(demand, target, is_enforced)).collect_vec()
        };
        let fits = demands.iter().map(fits_of).collect_vec();
        let (lesser_jobs, proofs): (Vec<_>, Vec<_>) = Proof::all(runs, &catalogue)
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
        let has_several = demands.iter().filter(|it| !it.measurements.is_empty()).count() > 1;
        let mixes = targets.iter().enumerate().filter(|_| has_several).map(mix_on).collect();
        let (mut sweeps, fitted) = (Sweep::all(&demands, &fits, &targets), Fitted::all(runs));
        // An estimate has no place beside the measurement of the same thing.
        sweeps.retain(|sweep| {
            let mut rows = fitted.iter().map(|fitted| &fitted.rows[0]);
            !rows.any(|row| row.case == sweep.name && row.parameter == sweep.parameter)
        });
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
            is_enforced,
            catalogue,
        })
    }

    /// Picks the card to advise from one case's `fits`: a sure fit before a close one, then the
    /// cheapest, then the smallest.
    pub fn best<'a>(&'a self, fits: &'a [Fit]) -> Option<(&'a Target, &'a Fit)> {
        let fitting = self.targets.iter().zip(fits).filter(|(_, fit)| fit.packing().is_some());
        fitting
            .min_by_key(|(target, fit)| (fit.verdict, cost_order(fit.cost(target)), target.usable))
    }

    /// Picks the card to advise for the mix, as `best` does, but prefers fewer cards, and then a
    /// proof, to smaller.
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

    /// Each case's demand, with its fit on each target.
    pub fn cases(&self) -> impl Iterator<Item = (&Demand, &[Fit])> {
        self.demands.iter().zip(self.fits.iter().map(Vec::as_slice))
    }
}

/// Makes a cost into a sort key. A card with no price comes last.
fn cost_order(cost: Option<f64>) -> u128 {
    cost.map_or(u128::MAX, |cost| (cost * 1e6).round() as u128)
}

/// Keeps only the rows that `--case` names, if it names any. Fails on a name that matches none.
fn keep_cases(runs: &mut [Run], names: &[String]) -> Result<(), Failure> {
    let is_there =
        |name: &String| runs.iter().flat_map(Run::cases).any(|case| case.is_called(name));
    if let Some(name) = names.iter().find(|name| !is_there(name)) {
        return Err(Failure::BadInput(format!(
            "--case: the results have no case or workload {name:?}"
        )));
    }
    for run in runs.iter_mut().filter(|_| !names.is_empty()) {
        let is_named = |case: &CaseName| names.iter().any(|name| case.is_called(name));
        run.rows.retain(|row| is_named(&row.case));
        run.fits.retain(|row| is_named(&row.case));
        // That some programs failed together says nothing of fewer.
        let is_whole = run.together.iter().all(|row| is_named(&row.case));
        run.together.retain(|row| {
            is_whole || (row.verdict == TogetherVerdict::Fits && is_named(&row.case))
        });
    }
    Ok(())
}

/// The catalogue, with the cards that `runs` were measured on or capped to, and the prices of `--price`.
fn catalogue(runs: &[Run], choices: &PlanChoices) -> Result<Catalogue, Failure> {
    let mut catalogue = choices.catalogue.open()?;
    let (fits, together) =
        (runs.iter().flat_map(|it| &it.fits), runs.iter().flat_map(|it| &it.together));
    let fits = fits.filter(|row| row.device == Device::Cuda);
    let cards = (runs.iter().flat_map(|run| &run.rows))
        .filter_map(|row| row.gpu_name.as_ref().zip(row.gpu_total_mib))
        .chain(fits.clone().filter_map(|row| row.gpu_name.as_ref().zip(row.gpu_total_mib)))
        .chain(together.clone().map(|row| (&row.gpu_name, row.gpu_total_mib)));
    cards.unique().for_each(|(name, total)| catalogue.add_measured(name, total));
    // Beside answers of `find`, a bare size that `fit` was once given would be advised as a card.
    let has_answers = runs.iter().flat_map(|run| &run.rows).any(|it| it.recommended_mib.is_some());
    let caps =
        fits.filter(|row| !has_answers || !row.like.is_empty()).map(|row| (&row.like, row.cap_mib));
    caps.unique().for_each(|(like, cap)| catalogue.add_cap(like, cap));
    let likes = together.filter(|row| !row.like.is_empty());
    likes.for_each(|row| catalogue.add_cap(&row.like, row.cap_mib));
    choices.price.iter().try_for_each(|(card, price)| catalogue.set_price(card, *price))?;
    Ok(catalogue)
}

/// Chooses the cards to plan for, with their prices: those of `--gpus`, or else the usual ones.
/// Under `--emit`, only what that scheduler can ask for is kept.
fn targets(catalogue: &Catalogue, choices: &PlanChoices) -> Result<Vec<Target>, Failure> {
    let mut targets: Vec<_> = match &choices.gpus[..] {
        [] => catalogue.usual().into_iter().sorted_by_key(|target| target.usable).collect(),
        words => words.iter().map(|word| catalogue.select(word)).flatten_ok().try_collect()?,
    };
    if choices.emit == Some(Scheduler::Mig) {
        let slices = |target: Target| {
            if target.slice.is_some() { vec![target] } else { catalogue.slices_of(&target) }
        };
        targets = targets.into_iter().flat_map(slices).collect();
    } else if choices.emit.is_some() {
        // Only HAMi can use a bare size: Ray and Slurm take a share of a real card.
        let takes_a_size = choices.emit == Some(Scheduler::Hami);
        targets.retain(|target| {
            target.slice.is_none() && (takes_a_size || target.sizing != Sizing::Cap)
        });
    }
    if targets.is_empty() {
        return Err(Failure::BadInput(
            "--emit mig needs a card with MIG profiles in --gpus, such as a100-80gb or h100; the \
             others need a whole card"
                .into(),
        ));
    }
    for target in &mut targets {
        let card = target.slice.as_ref().and_then(|slice| catalogue.card(&slice.card));
        target.price = card.and_then(|card| card.price).or(target.price);
    }
    Ok(targets.into_iter().unique_by(|target| target.short_name.clone()).collect())
}
