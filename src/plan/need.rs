//! The memory that one replica needs, as a row of results shows it, and as it carries over to other
//! cards.

use crate::cards::{Catalogue, Chip, Contexts, Sizing, Target, cuda_version};
use crate::io::size::Mib;
use crate::results::{NO_GPU, Summary, TogetherRow};
use crate::warnings::{StoredCode, WarningCode};
use itertools::Itertools;

/// The memory that one replica needs on each of its GPUs.
#[derive(Clone)]
pub struct Need {
    /// The models of card that it was measured on.
    pub cards: Vec<String>,
    /// The usable memory of the smallest of those cards.
    card_size: Mib,
    /// How many GPUs one replica uses.
    pub gpus: u64,
    pub minimum: Mib,
    /// The cap to ask for. It is enough where the replica is alone, or is held to it.
    pub recommended: Mib,
    /// The need on a shared card with no cap enforced: the peak plus the margin, and at least
    /// `recommended`. `None` if the peak is unknown.
    pub shared: Option<Mib>,
    /// The measured card's size, if the program takes a share of whatever card it sees.
    sized_to: Option<Mib>,
    /// Whether the need is only what the program held in a run together, and comes from no search.
    pub is_a_share: bool,
    pub warnings: Vec<StoredCode>,
    /// The major version of CUDA that it loaded, if that is known.
    pub cuda: Option<u32>,
    /// The contexts that its processes had on each of its GPUs.
    contexts: Vec<Contexts>,
    /// The MiB that were added to the figures above, because contexts have another size on the
    /// target.
    pub context_change: i64,
}

impl Need {
    /// Whether this need counts as measured on `target`. A bare size is a cap on the card that was
    /// measured, so it counts if that card is large enough.
    pub fn is_from(&self, target: &Target) -> bool {
        match target.sizing {
            Sizing::Cap => target.usable <= self.card_size,
            _ => self.cards.iter().all(|card| target.is_the_card(card)),
        }
    }

    /// Combines the rows of one replica's GPUs, taking the highest of each figure.
    pub(super) fn across(rows: &[&Summary], catalogue: &Catalogue) -> Option<Self> {
        let needs: Option<Vec<_>> = (rows.iter())
            .map(|row| Self::of(row, row.gpu_name.as_ref().and_then(|it| catalogue.chip_of(it))))
            .collect();
        Some(Self { gpus: rows.len() as u64, ..needs?.into_iter().reduce(Self::max)? })
    }

    /// The need that one row shows, on a card with this `chip`. `None` if it lacks a recommended cap.
    /// An upper bound stands in for a minimum.
    fn of(row: &Summary, chip: Option<Chip>) -> Option<Self> {
        let bound = row.safe_mib.filter(|_| row.is_an_upper_bound());
        let (minimum, recommended) = row.minimum_mib.or(bound).zip(row.recommended_mib)?;
        let margin = recommended - row.safe_mib.unwrap_or(minimum);
        let warnings = row.warning_codes().cloned().collect_vec();
        let has = |code: WarningCode| warnings.contains(&code.into());
        // Where ballast found a higher minimum, the real driver refused more than interception did.
        let shortfall = row
            .ballast_minimum_mib
            .filter(|_| has(WarningCode::BallastDisagrees))
            .map_or(0, |mib| mib.saturating_sub(minimum));
        let recommended = recommended + shortfall;
        let peak = row.peak_mib.filter(|_| !has(WarningCode::PeakCapped));
        let takes_a_share = |&total: &Mib| {
            // Where host memory stood in, the peak is above the card whatever the program does.
            let is_large = |peak| row.host_mib.is_none() && peak > recommended.max(total / 2);
            has(WarningCode::Adapted) || peak.is_some_and(is_large)
        };
        // An estimate counts as measured on no card, not even the one that it was made for.
        let (card, card_size) = match row.method.is_an_estimate() {
            true => (NO_GPU, None),
            false => (row.gpu_name.as_deref().unwrap_or("an unnamed card"), row.gpu_total_mib),
        };
        Some(Self {
            cards: vec![card.into()],
            card_size: card_size.unwrap_or(0),
            gpus: 1,
            minimum: minimum + shortfall,
            recommended,
            shared: peak.map(|peak| (peak + shortfall + margin).max(recommended)),
            sized_to: card_size.filter(takes_a_share),
            is_a_share: false,
            warnings,
            cuda: cuda_version(&row.libraries),
            contexts: vec![Contexts::stored(
                row.processes,
                row.context_mib,
                &row.environment,
                chip,
            )],
            context_change: 0,
        })
    }

    /// The need of a program in a run together that passed, from the most that it held there.
    pub(super) fn of_share(row: &TogetherRow, chip: Option<Chip>) -> Self {
        let recommended = row.share_mib + row.margin_mib;
        Self {
            cards: vec![row.gpu_name.clone()],
            card_size: row.gpu_total_mib,
            gpus: 1,
            minimum: row.share_mib,
            recommended,
            shared: Some(recommended),
            sized_to: None,
            is_a_share: true,
            warnings: row.warnings.0.clone(),
            cuda: cuda_version(&row.libraries),
            contexts: vec![Contexts::counted(row.processes, chip)],
            context_change: 0,
        }
    }

    /// Scales the shared need up to a larger card, if the program takes a share of its card.
    pub(super) fn scaled_to(&self, usable: Mib) -> Self {
        let scale = |mib: Mib| match self.sized_to.filter(|&total| is_larger(usable, total)) {
            Some(total) => (mib as f64 * usable as f64 / total as f64).ceil() as Mib,
            None => mib,
        };
        Self { shared: self.shared.map(scale), ..self.clone() }
    }

    /// An estimate of how much more its processes' contexts take on `target`.
    pub fn context_change_on(&self, target: &Target) -> i64 {
        if self.is_from(target) {
            return 0;
        }
        let changes = self.contexts.iter().filter_map(|contexts| contexts.change_on(target.chip?));
        changes.max().unwrap_or(0)
    }

    /// The need, changed by how much more or less its contexts take on `target`.
    pub(super) fn with_contexts_of(self, target: &Target) -> Self {
        let context_change = self.context_change_on(target);
        let changed = |mib: Mib| mib.saturating_add_signed(context_change).max(1);
        Self {
            minimum: changed(self.minimum),
            recommended: changed(self.recommended),
            shared: self.shared.map(changed),
            context_change,
            ..self
        }
    }

    /// Merges two needs into one that is enough for both.
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            cards: self.cards.into_iter().chain(other.cards).unique().collect(),
            card_size: self.card_size.min(other.card_size),
            gpus: self.gpus.max(other.gpus),
            minimum: self.minimum.max(other.minimum),
            recommended: self.recommended.max(other.recommended),
            shared: self.shared.zip(other.shared).map(|(left, right)| left.max(right)),
            sized_to: self.sized_to.into_iter().chain(other.sized_to).min(),
            is_a_share: self.is_a_share || other.is_a_share,
            warnings: self.warnings.into_iter().chain(other.warnings).unique().collect(),
            cuda: self.cuda.max(other.cuda),
            contexts: [self.contexts, other.contexts].concat(),
            context_change: self.context_change.max(other.context_change),
        }
    }
}

/// Whether `size` exceeds `other` by over 2%. A card's usable memory differs by less between
/// drivers.
pub fn is_larger(size: Mib, other: Mib) -> bool {
    size > other + other / 50
}
