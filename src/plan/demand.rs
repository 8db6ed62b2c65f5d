//! What each case asks of a card, from its rows in any number of results folders.

use super::need::{Need, is_larger};
use crate::cap::Device;
use crate::cards::{Catalogue, Target};
use crate::io::exit::Status;
use crate::io::size::Mib;
use crate::io::words::natural_order;
use crate::results::{StoredRun, Summary, TogetherRow, TogetherVerdict};
use crate::scenario::CaseName;
use itertools::Itertools;
use std::collections::BTreeMap;

/// What one case asks of a card, from all its rows that ran on a GPU.
pub struct Demand {
    pub case: CaseName,
    pub replicas: u64,
    /// A need for each answer in the results. Empty if the case has none.
    pub measurements: Vec<Need>,
    failures: Vec<CardTooSmall>,
    /// Whether `--for` stopped some run of it while its memory was rising.
    pub was_still_rising: bool,
    /// Why there is no measurement, if there is none.
    pub why_unmeasured: &'static str,
    /// The case's scenario file. It may be empty.
    pub scenario: String,
    /// The case's built-in model. It may be empty.
    pub model: String,
    /// The `vllm serve` line of its highest answer, or else of a run together. It may be empty.
    pub serve_line: String,
}

/// A run in which the case ran out of memory.
struct CardTooSmall {
    card: String,
    /// The memory that the run had there.
    room: Mib,
}

/// Where a case has run out of memory with as much as a target has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RanOut {
    OnAnotherCard,
    OnThisCard,
}

impl Demand {
    /// Gathers a demand for each case in `runs`, sorted by case. CPU results are left out.
    pub fn all(runs: &[StoredRun], catalogue: &Catalogue) -> Vec<Self> {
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
        // What a case held beside others is only a peak, so it is used only for lack of an answer.
        for (case, rows) in passed.into_group_map_by(|row| &row.case) {
            let demand = all.entry(case).or_insert_with(|| Self::of(case, &[], catalogue));
            if !demand.is_measured() {
                demand.serve_line.clone_from(&rows[0].serve_line);
                demand.measurements = highest_share_on_each_card(rows, catalogue);
            }
        }
        all.into_values().sorted_by_cached_key(|demand| natural_order(&demand.case)).collect()
    }

    /// Whether the results have an answer for the case.
    pub fn is_measured(&self) -> bool {
        !self.measurements.is_empty()
    }

    /// The highest cap to ask for, on any card.
    pub fn highest_cap(&self) -> Option<Mib> {
        self.measurements.iter().map(|need| need.recommended).max()
    }

    /// Makes one case's demand from its `rows`, each of which comes with its run's position.
    fn of(case: &CaseName, rows: &[(usize, &Summary)], catalogue: &Catalogue) -> Self {
        let is_settled = |row: &Summary| row.is_settled_by(rows.iter().map(|&(_, row)| row));
        let answers = rows.iter().filter(|(_, row)| row.status == Status::Ok && !is_settled(row));
        let highest = answers.clone().max_by_key(|(_, row)| row.recommended_mib);
        let mut measurements = Vec::new();
        for (_, of_one_run) in &answers.chunk_by(|(run, _)| *run) {
            measurements.extend(needs_in_one_run(
                &of_one_run.map(|(_, row)| *row).collect_vec(),
                catalogue,
            ));
        }
        let too_large = rows.iter().filter(|(_, row)| row.status == Status::DoesNotFit);
        let failure = |row: &Summary| {
            let room = row.gpu_total_mib?.min(row.max_mib.unwrap_or(Mib::MAX));
            Some(CardTooSmall { card: row.gpu_name.clone()?, room })
        };
        let first = rows.first().map(|&(_, row)| row);
        Self {
            case: case.clone(),
            replicas: 1,
            measurements,
            failures: too_large.filter_map(|(_, row)| failure(row)).collect(),
            was_still_rising: rows.iter().any(|(_, row)| row.status == Status::StillRising),
            scenario: first.map(|row| row.scenario.clone()).unwrap_or_default(),
            model: first.map(|row| row.model.clone()).unwrap_or_default(),
            serve_line: highest.map(|(_, row)| row.serve_line.clone()).unwrap_or_default(),
            why_unmeasured: match first.map_or(Status::Ok, |row| row.status) {
                Status::Ok if first.is_some_and(Summary::is_a_lower_bound) => {
                    "its estimate is only a lower bound: measure it with find"
                }
                Status::Ok => {
                    "it has no recommended cap, as after check or explain: measure it with find"
                }
                Status::DoesNotFit => "it ran out of memory",
                status => status.words(),
            },
        }
    }

    /// Whether the case was measured on `target` itself.
    pub fn is_measured_on(&self, target: &Target) -> bool {
        self.measurements.iter().any(|need| need.is_from(target))
    }

    /// The need on `target`: the highest measurement from that card, or else the highest from any
    /// card, changed for the size of `target`'s contexts.
    pub fn need_on(&self, target: &Target) -> Option<Need> {
        let has_own = self.is_measured_on(target);
        let needs = self.measurements.iter().filter(|need| need.is_from(target) || !has_own);
        needs.map(|need| need.scaled_to(target.usable).with_contexts_of(target)).reduce(Need::max)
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
        let most = self.failures.iter().map(|failure| failure.room).max()?;
        (self.highest_cap()? <= most).then_some(most)
    }

    /// Where the case ran out of memory with as much as `target` has, if it ever did.
    pub fn ran_out_within(&self, target: &Target) -> Option<RanOut> {
        let as_large = self.failures.iter().filter(|it| !is_larger(target.usable, it.room));
        let place = |failure: &CardTooSmall| {
            if target.is_the_card(&failure.card) {
                RanOut::OnThisCard
            } else {
                RanOut::OnAnotherCard
            }
        };
        as_large.map(place).max()
    }
}

/// The needs that one run's `rows` of a case show. Rows with different indexes are the GPUs of one
/// replica, and so make one need.
fn needs_in_one_run(rows: &[&Summary], catalogue: &Catalogue) -> Vec<Need> {
    if rows.iter().map(|row| row.gpu_index).all_unique() {
        Vec::from_iter(Need::across(rows, catalogue))
    } else {
        rows.iter().filter_map(|&row| Need::across(&[row], catalogue)).collect()
    }
}

/// For each model of card, the need that follows from the most that a case held in a run together.
fn highest_share_on_each_card(rows: Vec<&TogetherRow>, catalogue: &Catalogue) -> Vec<Need> {
    let by_card = rows.into_iter().into_grouping_map_by(|row| &row.gpu_name);
    let highest = by_card.max_by_key(|_, row| row.share_mib).into_values();
    let need = |row: &TogetherRow| Need::of_share(row, catalogue.chip_of(&row.gpu_name));
    highest.sorted_by_key(|row| &row.gpu_name).map(need).collect()
}
