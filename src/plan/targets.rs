//! Chooses the cards, slices and sizes that a plan is made for.

use super::choices::{PlanChoices, Scheduler};
use crate::cap::Device;
use crate::cards::{Catalogue, Sizing, Target};
use crate::io::exit::Failure;
use crate::results::StoredRun;
use itertools::Itertools;

/// The catalogue, with the cards that `runs` were measured on or capped to, and the prices of
/// `--price`.
pub fn catalogue(runs: &[StoredRun], choices: &PlanChoices) -> Result<Catalogue, Failure> {
    let mut catalogue = choices.catalogue.open()?;
    let (fits, together) =
        (runs.iter().flat_map(|it| &it.fits), runs.iter().flat_map(|it| &it.together));
    let fits = fits.filter(|row| row.device == Device::Cuda);
    let cards = (runs.iter().flat_map(|run| &run.rows))
        .filter_map(|row| row.gpu_name.as_ref().zip(row.gpu_total_mib))
        .chain(fits.clone().filter_map(|row| row.gpu_name.as_ref().zip(row.gpu_total_mib)))
        .chain(together.clone().map(|row| (&row.gpu_name, row.gpu_total_mib)));
    cards.unique().for_each(|(name, total)| catalogue.add_measured(name, total));
    // A bare size that `fit` was once given is left out beside answers of `find`, since it would be
    // advised to them as if it were a card.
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
pub fn choose(catalogue: &Catalogue, choices: &PlanChoices) -> Result<Vec<Target>, Failure> {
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
    // Slices are bought as whole cards, so a slice takes its card's price.
    for target in &mut targets {
        let card = target.slice.as_ref().and_then(|slice| catalogue.card(&slice.card));
        target.price = card.and_then(|card| card.price).or(target.price);
    }
    Ok(targets.into_iter().unique_by(|target| target.short_name.clone()).collect())
}
