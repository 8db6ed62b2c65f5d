//! What each case asks of a card, from its rows in any number of results folders.

use crate::cap::Device;
use crate::cards::{Catalogue, Chip, Contexts, Sizing, Target, cuda_version};
use crate::io::exit::Status;
use crate::io::size::Mib;
use crate::io::words::natural_order;
use crate::results::{Run, Summary, TogetherRow, TogetherVerdict};
use crate::scenario::CaseName;
use crate::warnings::{StoredCode, WarningCode};
use itertools::Itertools;
use std::collections::BTreeMap;

/// What one case asks of a card, from all its rows that ran on a GPU.
pub struct Demand {
    pub case: CaseName,
    pub replicas: u64,
    /// One for each answer in the results. Empty if the case has none.
    pub measurements: Vec<Need>,
    /// Each card on which it ran out of memory, and the MiB that it had there.
    failures: Vec<(String, Mib)>,
    /// Why there is no measurement, if there is none.
    pub why_unmeasured: &'static str,
    /// Its scenario file and its model. Either may be empty.
    pub source: (String, String),
}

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
    /// Whether it is only what the program held in a run together.
    pub is_a_share: bool,
    pub warnings: Vec<StoredCode>,
    /// The major version of CUDA that it loaded, if that is known.
    pub cuda: Option<u32>,
    /// Those on each of its GPUs.
    contexts: Vec<Contexts>,
    /// What the figures above have been changed by, for the contexts of another card.
    pub context_change: i64,
}

impl Demand {
    /// Gathers a demand for each case in `runs`, sorted by case. CPU results are left out.
    pub fn all(runs: &[Run], catalogue: &Catalogue) -> Vec<Self> {
        let rows = runs
            .iter()
            .enumerate()
            .flat_map(|(number, run)| run.rows.iter().map(move |row| (number, row)));
        let by_case = rows
            .filter(|(_, row)| row.device == Device::Cuda)
            .into_group_map_by(|(_, row)| &row.case);
        let mut all: BTreeMap<_, _> = by_case
            .into_iter()
            .map(|(case, rows)| (case, Self::of(case, &rows, catalogue)))
            .collect();
        let together = runs.iter().flat_map(|run| &run.together);
        let passed = together.filter(|row| row.verdict == TogetherVerdict::Fits && row.gpus == 1);
        // A share is only a peak, so it stands in where a case has no answer of its own.
        for (case, rows) in passed.into_group_map_by(|row| &row.case) {
            let demand = all.entry(case).or_insert_with(|| Self::of(case, &[], catalogue));
            if demand.measurements.is_empty() {
                let highest = rows
                    .into_iter()
                    .into_grouping_map_by(|row| &row.gpu_name)
                    .max_by_key(|_, row| row.share_mib);
                demand.measurements = highest
                    .into_values()
                    .sorted_by_key(|row| &row.gpu_name)
                    .map(|row| Need::of_share(row, catalogue.chip_of(&row.gpu_name)))
                    .collect();
            }
        }
        all.into_values().sorted_by_cached_key(|demand| natural_order(&demand.case)).collect()
    }

    /// The highest cap to ask for, on any card.
    pub fn highest_cap(&self) -> Option<Mib> {
        self.measurements.iter().map(|need| need.recommended).max()
    }

    /// Makes one case's demand from its `rows`, each of which comes with its run's position.
    fn of(case: &CaseName, rows: &[(usize, &Summary)], catalogue: &Catalogue) -> Self {
        let answers = rows.iter().filter(|(_, row)| row.status == Status::Ok);
        // Rows of one run with different indexes are the GPUs of one replica.
        let runs = answers.chunk_by(|(run, _)| *run);
        let together = |rows: Vec<&Summary>| match rows.iter().map(|row| row.gpu_index).all_unique()
        {
            true => Vec::from_iter(Need::across(&rows, catalogue)),
            false => rows.iter().filter_map(|&row| Need::across(&[row], catalogue)).collect(),
        };
        let too_large = rows.iter().filter(|(_, row)| row.status == Status::DoesNotFit);
        let failure = |row: &Summary| {
            Some((row.gpu_name.clone()?, row.gpu_total_mib?.min(row.max_mib.unwrap_or(Mib::MAX))))
        };
        Self {
            case: case.clone(),
            replicas: 1,
            measurements: runs
                .into_iter()
                .flat_map(|(_, rows)| together(rows.map(|(_, row)| *row).collect()))
                .collect(),
            failures: too_large.filter_map(|(_, row)| failure(row)).collect(),
            source: rows
                .first()
                .map(|(_, it)| (it.scenario.clone(), it.model.clone()))
                .unwrap_or_default(),
            why_unmeasured: match rows.first().map_or(Status::Ok, |(_, row)| row.status) {
                Status::Ok => {
                    "it has no recommended cap, as after check or explain: measure it with find"
                }
                Status::DoesNotFit => "it ran out of memory",
                status => status.words(),
            },
        }
    }

    /// The need on `target`, and whether it was measured there. It is the highest measurement from
    /// that card, or else from any card, with this one's contexts.
    pub fn on(&self, target: &Target) -> Option<(Need, bool)> {
        let has_own = self.measurements.iter().any(|need| need.is_from(target));
        let needs = self.measurements.iter().filter(|need| need.is_from(target) || !has_own);
        let moved = needs.map(|need| need.scaled_to(target.usable).with_contexts_of(target));
        Some((moved.reduce(Need::max)?, has_own))
    }

    /// The models of card that it was measured on. A name may come more than once.
    pub fn cards(&self) -> impl Iterator<Item = &String> {
        self.measurements.iter().flat_map(|need| &need.cards)
    }

    /// The lowest and highest cap to ask for, where runs on one model of card gave different ones.
    pub fn disagreement(&self) -> Option<(Mib, Mib)> {
        let caps =
            self.measurements.iter().map(|need| (&need.cards, need.recommended)).into_group_map();
        let ranges = caps.into_values().filter_map(|caps| caps.into_iter().minmax().into_option());
        ranges.filter(|(low, high)| low < high).max()
    }

    /// The most memory that a run had and ran out of, if another run asks for no more than that.
    pub fn contradicting_failure(&self) -> Option<Mib> {
        let most = self.failures.iter().map(|&(_, room)| room).max()?;
        (self.highest_cap()? <= most).then_some(most)
    }

    /// `Some` if the case ran out of memory with as much as `target` has, and `Some(true)` if that
    /// happened on that very card.
    pub fn failure_within(&self, target: &Target) -> Option<bool> {
        let as_large = self.failures.iter().filter(|(_, room)| !is_larger(target.usable, *room));
        as_large.map(|(card, _)| target.is_the_card(card)).max()
    }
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
    fn across(rows: &[&Summary], catalogue: &Catalogue) -> Option<Self> {
        let needs: Option<Vec<_>> = (rows.iter())
            .map(|row| Self::of(row, row.gpu_name.as_ref().and_then(|it| catalogue.chip_of(it))))
            .collect();
        Some(Self { gpus: rows.len() as u64, ..needs?.into_iter().reduce(Self::max)? })
    }

    /// The need that one row shows, on a card with this `chip`. `None` if it lacks a minimum or a
    /// recommended cap.
    fn of(row: &Summary, chip: Option<Chip>) -> Option<Self> {
        let (minimum, recommended) = row.minimum_mib.zip(row.recommended_mib)?;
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
            has(WarningCode::Adapted) || peak.is_some_and(|peak| peak > recommended.max(total / 2))
        };
        Some(Self {
            cards: vec![row.gpu_name.clone().unwrap_or("an unnamed card".into())],
            card_size: row.gpu_total_mib.unwrap_or(0),
            gpus: 1,
            minimum: minimum + shortfall,
            recommended,
            shared: peak.map(|peak| (peak + shortfall + margin).max(recommended)),
            sized_to: row.gpu_total_mib.filter(takes_a_share),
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

    /// The need of a program that held this share beside others, and was refused nothing.
    fn of_share(row: &TogetherRow, chip: Option<Chip>) -> Self {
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
    fn scaled_to(&self, usable: Mib) -> Self {
        let scale = |mib: Mib| match self.sized_to.filter(|&total| is_larger(usable, total)) {
            Some(total) => (mib as f64 * usable as f64 / total as f64).ceil() as Mib,
            None => mib,
        };
        Self { shared: self.shared.map(scale), ..self.clone() }
    }

    /// An estimate of how much more its processes' contexts take on `target`.
    pub fn context_change_on(&self, target: &Target) -> i64 {
        let changes = self.contexts.iter().filter_map(|contexts| contexts.change_on(target.chip?));
        changes.max().filter(|_| !self.is_from(target)).unwrap_or(0)
    }

    /// The need with those contexts.
    fn with_contexts_of(self, target: &Target) -> Self {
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
    fn max(self, other: Self) -> Self {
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

/// Whether `size` exceeds `other` by more than one card's usable memory differs between drivers.
fn is_larger(size: Mib, other: Mib) -> bool {
    size > other + other / 50
}
