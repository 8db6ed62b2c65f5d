//! The sentences and tables of a report, which its HTML and its Markdown share.

use crate::cap::Device;
use crate::io::console::printable;
use crate::io::exit::Status;
use crate::io::words::{counted, natural_order, or_empty};
use crate::plan::words::{money, warning_notes};
use crate::plan::{BestCard, CapacityPlan, CardFit, Demand, PlanChoices};
use crate::render::table::{Cell, Style, Table, cells};
use crate::results::tables::frontier::{self, Frontier};
use crate::results::tables::together;
use crate::results::{
    HOST_MEMORY_NOTE, StoredRun, Summary, TogetherRow, labelled_by_folder, runtime_note,
};
use crate::warnings::{self, StoredCode};
use itertools::Itertools;
use std::collections::{BTreeMap, HashSet};

/// The most cases that get a table each. With more, one matrix of counts replaces those tables.
pub const CASES_IN_FULL: usize = 3;
/// The most cards in one matrix. More are split over several.
const CARDS_IN_A_MATRIX: usize = 9;
/// The legend under the table of answers.
pub const ANSWER_KEY: &str = "Each case is on its cheapest card, or else its smallest.";

/// The results and the plan that a page is made from.
pub struct Report<'a> {
    pub(super) runs: &'a [StoredRun],
    pub(super) plan: &'a CapacityPlan,
    /// Every row of every run, sorted by case.
    pub(super) entries: Vec<LabelledRow<'a>>,
    /// The lines of `--emit`, if it was given.
    pub(super) lines_to_paste: Option<String>,
}

/// One row of a summary, with its label on the page.
pub struct LabelledRow<'a> {
    pub row: &'a Summary,
    /// The position of its run in `Report::runs`.
    pub run: usize,
    /// Its case, and where it ran if other rows have that case too.
    pub label: String,
}

impl<'a> Report<'a> {
    pub fn new(runs: &'a [StoredRun], plan: &'a CapacityPlan, choices: &PlanChoices) -> Self {
        let rows_of = runs.iter().flat_map(|run| &run.rows).map(|row| &row.case).counts();
        let has_gpus = !plan.demands.is_empty();
        let entry = |(run, row, folder): (usize, &'a Summary, Option<String>)| {
            let place = match (row.device, &row.gpu_name) {
                (Device::Cpu, _) if has_gpus => " (host memory)".into(),
                (_, Some(name)) if rows_of[&row.case] > 1 => {
                    format!(" ({name}, GPU {})", or_empty(row.gpu_index))
                }
                _ => String::new(),
            };
            let place = place + &or_empty(folder.map(|folder| format!(" in {folder}")));
            LabelledRow { row, run, label: printable(&format!("{}{place}", row.case)) }
        };
        let entries = labelled_by_folder(runs)
            .map(entry)
            .sorted_by_cached_key(|entry| natural_order(&entry.row.case))
            .collect();
        Self { runs, plan, entries, lines_to_paste: plan.emit(choices).map(|lines| lines.text) }
    }

    /// The rows whose case succeeded and has a peak.
    pub(super) fn measured(&self) -> Vec<&LabelledRow<'a>> {
        self.entries
            .iter()
            .filter(|entry| entry.row.status == Status::Ok && entry.row.peak_mib.is_some())
            .collect()
    }

    /// The rows that measured host memory.
    pub(super) fn on_the_cpu(&self) -> impl Iterator<Item = &Summary> {
        self.entries.iter().map(|entry| entry.row).filter(|row| row.device == Device::Cpu)
    }

    /// The page's title: for several cases the cards to take, and otherwise the one answer.
    pub(super) fn headline(&self) -> String {
        let answer = self.answer();
        if self.plan.estimated.is_some() { format!("{answer} (estimated)") } else { answer }
    }

    fn answer(&self) -> String {
        if let Some((target, mix)) = self.plan.best_mix() {
            let cases = self.plan.measured_cases().len();
            let what = match self.plan.is_a_mix() {
                true => "to run these together".into(),
                false => format!("for any one of these {cases} cases"),
            };
            return format!("Take {} × {} {what}", mix.cards, target.name);
        }
        (self.caps_to_ask_for().or_else(|| self.largest_values()))
            .or_else(|| self.runs_together().next().map(together::sentence))
            .unwrap_or("No case has an answer".into())
    }

    /// The answers of `fit` as a title.
    fn largest_values(&self) -> Option<String> {
        match &self.frontiers()[..] {
            [] => None,
            [Frontier(rows)] if rows.len() == 1 => Some(rows[0].sentence()),
            [only] => Some(only.title()),
            _ => Some("The largest values that fit".into()),
        }
    }

    /// The caps to ask for as a title, or the minimums if only host memory has an answer.
    fn caps_to_ask_for(&self) -> Option<String> {
        let demands = self.plan.demands.iter();
        let mut needs =
            demands.filter_map(|demand| Some((&demand.case, demand.highest_cap()?))).collect_vec();
        let is_gpu = !needs.is_empty();
        if !is_gpu {
            needs.extend(self.on_the_cpu().filter_map(|row| Some((&row.case, row.minimum_mib?))));
        }
        let size = match needs.iter().map(|(_, mib)| *mib).minmax().into_option()? {
            (low, high) if low == high => format!("{low} MiB"),
            (low, high) => format!("{low} to {high} MiB"),
        };
        Some(match (&needs[..], is_gpu) {
            ([(case, _)], true) => format!("Ask for {size} for {case}"),
            (_, true) => format!("Ask for {size} for each of these {} cases", needs.len()),
            ([(case, _)], false) => format!("{case} needs {size} of host memory"),
            (_, false) => format!("These {} cases need {size} of host memory each", needs.len()),
        })
    }

    /// The sentences under the headline: which card to take, and how many cases have no answer.
    pub(super) fn lead(&self) -> String {
        let advice = match self.plan.best_mix() {
            Some(_) if self.plan.is_a_mix() => {
                self.plan.mix_advice().into_iter().chain(self.plan.alternatives_note()).collect()
            }
            Some(_) => Vec::from_iter(self.plan.alternatives_note()),
            None => self.plan.lead(),
        };
        let is_of_the_host = self.on_the_cpu().next().is_some()
            || self.runs.iter().flat_map(|run| &run.fits).any(|row| row.device == Device::Cpu);
        let needs_host_note = advice.is_empty() && is_of_the_host;
        let mut sentences = [advice, self.plan.size_notes()].concat();
        if needs_host_note {
            sentences.push(HOST_MEMORY_NOTE.into());
        }
        let unanswered = self.entries.iter().filter(|entry| entry.row.recommended_mib.is_none());
        let lacking = unanswered.unique_by(|entry| &entry.row.case).count() as u64;
        if lacking > 0 {
            sentences.push(format!("There is no answer for {}.", counted(lacking, "case")));
        }
        printable(&sentences.join(" "))
    }

    /// The answers of `fit`.
    pub(super) fn frontiers(&self) -> Vec<Frontier<'a>> {
        frontier::all(self.runs.iter().flat_map(|run| &run.fits))
    }

    /// The rows of each run together.
    pub(super) fn runs_together(&self) -> impl Iterator<Item = &'a [TogetherRow]> {
        self.runs.iter().map(|run| &run.together[..]).filter(|rows| !rows.is_empty())
    }

    /// The table of answers: each case on its best card, and then the CPU's rows.
    pub(super) fn answers(&self) -> Table {
        let has_counts = self.plan.demands.iter().any(|demand| demand.replicas > 1);
        let planned =
            self.plan.cases().map(|(demand, fits)| self.answer_row(demand, fits, has_counts));
        let on_the_cpu = self.on_the_cpu().map(|row| {
            let verdict = (row.status != Status::Ok).then(|| not_measured(row.status.words()));
            let (ask, codes) = (row.recommended_mib, codes(row.warning_codes()));
            cells![&*row.case, ask, "", "", "", "", "", "host memory", "", verdict, codes]
        });
        let header = [
            "Case",
            "Ask for",
            "If sharing",
            "Per card",
            "Replicas",
            "Cards",
            "Cost",
            "On",
            "Basis",
            "Verdict",
            "Warnings",
        ];
        Table::new(header, 1..7, planned.chain(on_the_cpu))
    }

    /// One case's row in the table of answers. `has_counts` says whether any case has several
    /// replicas.
    fn answer_row(&self, demand: &Demand, fits: &[CardFit], has_counts: bool) -> [Cell; 11] {
        let (case, replicas) = (&*demand.case, has_counts.then_some(demand.replicas));
        let codes = codes(demand.measurements.iter().flat_map(|need| &need.warnings));
        let Some(BestCard { target, fit, need, packing }) = self.plan.best(fits) else {
            let verdict = if demand.is_measured() {
                Cell::new("does not fit any of these", Style::Bad)
            } else {
                not_measured(demand.why_unmeasured)
            };
            return cells![
                case,
                demand.highest_cap(),
                "",
                "",
                replicas,
                "",
                "",
                "",
                "",
                verdict,
                codes
            ];
        };
        cells![
            case,
            need.recommended,
            (packing.need != need.recommended).then_some(packing.need),
            fit.count(Some(packing)),
            replicas,
            (has_counts || packing.gpus_needed > 1).then_some(packing.gpus_needed),
            money(fit.cost(target)),
            target.label(),
            self.plan.basis_cell(fit.basis, demand.cards()),
            fit.verdict.cell(None),
            codes,
        ]
    }

    /// The matrix of replicas per card, split into tables of about equal width.
    pub(super) fn matrices(&self) -> Vec<Table> {
        let count = self.plan.targets.len();
        let width = count.div_ceil(count.div_ceil(CARDS_IN_A_MATRIX));
        (0..count)
            .step_by(width)
            .map(|from| self.plan.matrix(from..count.min(from + width)))
            .collect()
    }

    /// A sentence for each run that lacks cases, and for each warning code in the results.
    pub(super) fn warnings(&self) -> Vec<String> {
        let coded = warning_notes(
            self.entries
                .iter()
                .flat_map(|entry| entry.row.warning_codes().map(|code| (code, &*entry.row.case)))
                .chain(self.plan.warnings_of_fits()),
        );
        [self.plan.gaps.clone(), coded].concat()
    }

    /// The notes of the "How to read this" section.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let mut add = |note: &str| notes.push(note.to_owned());
        if self.entries.iter().any(|entry| !entry.row.method.is_an_estimate()) {
            add("The minimum is the lowest cap under which every run passed. The cap to ask for \
                 adds a margin, above any cap that failed. The peak is what a program takes when \
                 nothing limits it.");
        }
        if self.runs.iter().flat_map(|run| &run.fits).any(|row| !row.method.is_an_estimate()) {
            add(
                "A largest value really passed within its cap less the margin, and the next value \
                 really failed, unless the range ended there.",
            );
        }
        if self.runs_together().next().is_some() {
            add(
                "Programs fit together if all ran at once, none was refused memory, and their own \
                 peaks add up to no more than the cap.",
            );
        }
        if self.on_the_cpu().next().is_some() {
            add(HOST_MEMORY_NOTE);
        }
        notes.extend(runtime_note(self.entries.iter().map(|entry| &entry.row.runtime)));
        if !self.plan.demands.is_empty() {
            notes.extend(self.plan.notes());
        }
        notes
    }

    /// The table of where the figures were measured: a row for each card, driver and method.
    pub(super) fn machines(&self) -> Table {
        let mut cases = BTreeMap::<_, HashSet<_>>::new();
        for LabelledRow { row, .. } in &self.entries {
            let name = match row.device {
                Device::Cpu => Some("the CPU"),
                Device::Cuda if row.method.is_an_estimate() => Some("no GPU"),
                Device::Cuda => row.gpu_name.as_deref(),
            };
            if let Some(name) = name {
                let machine =
                    (name, row.gpu_total_mib, row.driver_version.clone(), row.method.name());
                cases.entry(machine).or_default().insert(&row.case);
            }
        }
        let rows = cases.into_iter().map(|((name, total, driver, method), cases)| {
            cells![name, total, cases.len() as u64, driver, method]
        });
        Table::new(["Measured on", "Usable MiB", "Cases", "Driver", "Method"], 1..3, rows)
    }
}

/// The verdict cell of a case with no answer.
fn not_measured(cause: &str) -> Cell {
    Cell::new(&format!("not measured: {cause}"), Style::Bad)
}

/// A cell with the titles of `codes`.
fn codes<'a>(codes: impl Iterator<Item = &'a StoredCode>) -> Cell {
    Cell::new(&warnings::titles(codes), Style::Warnings)
}
