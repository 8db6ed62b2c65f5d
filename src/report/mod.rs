//! A report shows results and their plan as one page.
//!
//! This file has the sentences and tables that both formats share.
//! `html/` lays them out with charts, and `markdown.rs` without.

mod html;
mod markdown;

use crate::cap::Device;
use crate::io::atomic_file::AtomicFile;
use crate::io::console::printable;
use crate::io::exit::Status;
use crate::io::words::{counted, natural_order, or_empty};
use crate::plan::words::{money, warning_notes};
use crate::plan::{CapacityPlan, PlanChoices};
use crate::render::table::{Cell, Style, Table, cells};
use crate::results::tables::frontier::{self, Frontier};
use crate::results::tables::together;
use crate::results::{
    self, HOST_MEMORY_NOTE, Run, Summary, TogetherRow, labelled_by_folder, runtime_note,
};
use crate::warnings::StoredCode;
use itertools::Itertools;
use std::path::Path;

/// The most cases that get a table each. With more, one matrix of counts replaces those tables.
const CASES_IN_FULL: usize = 3;
/// The most cards in one matrix. More are split over several.
const CARDS_IN_A_MATRIX: usize = 9;
/// The legend under the table of answers.
const ANSWER_KEY: &str = "Each case is on its cheapest card, or else its smallest.";

/// The results and the plan that a page is made from.
pub struct Report<'a> {
    runs: &'a [Run],
    plan: &'a CapacityPlan,
    /// Every row of every run, sorted by case.
    entries: Vec<Entry<'a>>,
    /// The lines of `--emit`, if it was given.
    lines_to_paste: Option<String>,
}

/// One row of a summary, with its label on the page.
struct Entry<'a> {
    row: &'a Summary,
    /// The position of its run in `Report::runs`.
    run: usize,
    /// Its case, and where it ran if other rows have that case too.
    label: String,
}

impl<'a> Report<'a> {
    pub fn new(runs: &'a [Run], plan: &'a CapacityPlan, choices: &PlanChoices) -> Self {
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
            Entry { row, run, label: printable(&format!("{}{place}", row.case)) }
        };
        let entries = labelled_by_folder(runs)
            .map(entry)
            .sorted_by_cached_key(|entry| natural_order(&entry.row.case))
            .collect();
        Self { runs, plan, entries, lines_to_paste: plan.emit(choices).map(|lines| lines.text) }
    }

    /// The entries that succeeded and have a peak.
    fn measured(&self) -> Vec<&Entry<'a>> {
        self.entries
            .iter()
            .filter(|entry| entry.row.status == Status::Ok && entry.row.peak_mib.is_some())
            .collect()
    }

    /// The rows that measured host memory.
    fn on_the_cpu(&self) -> impl Iterator<Item = &Summary> {
        self.entries.iter().map(|entry| entry.row).filter(|row| row.device == Device::Cpu)
    }

    /// The page's title: for several cases the cards to take, and otherwise the one answer.
    fn headline(&self) -> String {
        if let Some((target, mix)) = self.plan.best_mix() {
            let cases = self.plan.measured_cases().len();
            let what = match self.plan.is_a_mix() {
                true => "to run these together".into(),
                false => format!("for any one of these {cases} cases"),
            };
            return format!("Take {} × {} {what}", mix.cards, target.name);
        }
        let of_fit = || match &self.frontiers()[..] {
            [] => None,
            [Frontier(rows)] if rows.len() == 1 => Some(rows[0].sentence()),
            [only] => Some(only.title()),
            _ => Some("The largest values that fit".into()),
        };
        (self.caps_to_ask_for().or_else(of_fit))
            .or_else(|| self.runs_together().next().map(together::sentence))
            .unwrap_or("No case has an answer".into())
    }

    /// The caps to ask for as a title, or the minimums if only host memory has an answer.
    fn caps_to_ask_for(&self) -> Option<String> {
        let on_gpus = self
            .plan
            .demands
            .iter()
            .filter_map(|demand| Some((&demand.case, demand.highest_cap()?)));
        let on_the_cpu = || self.on_the_cpu().filter_map(|row| Some((&row.case, row.minimum_mib?)));
        let (needs, is_gpu) = match on_gpus.collect_vec() {
            needs if needs.is_empty() => (on_the_cpu().collect(), false),
            needs => (needs, true),
        };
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
    fn lead(&self) -> String {
        let advice = match self.plan.best_mix() {
            Some(_) if self.plan.is_a_mix() => {
                self.plan.mix_advice().into_iter().chain(self.plan.alternatives_note()).collect()
            }
            Some(_) => Vec::from_iter(self.plan.alternatives_note()),
            None => self.plan.lead(),
        };
        let is_of_the_host = self.on_the_cpu().next().is_some()
            || self.runs.iter().flat_map(|run| &run.fits).any(|row| row.device == Device::Cpu);
        let host = (advice.is_empty() && is_of_the_host).then(|| HOST_MEMORY_NOTE.to_owned());
        let lacking = self
            .entries
            .iter()
            .filter(|it| it.row.recommended_mib.is_none())
            .unique_by(|it| &it.row.case)
            .count();
        let lacking = (lacking > 0)
            .then(|| format!("There is no answer for {}.", counted(lacking as u64, "case")));
        printable(
            &advice.into_iter().chain(self.plan.size_notes()).chain(host).chain(lacking).join(" "),
        )
    }

    /// The answers of `fit`.
    fn frontiers(&self) -> Vec<Frontier<'a>> {
        frontier::all(self.runs.iter().flat_map(|run| &run.fits))
    }

    /// The rows of each run together.
    fn runs_together(&self) -> impl Iterator<Item = &'a [TogetherRow]> {
        self.runs.iter().map(|run| &run.together[..]).filter(|rows| !rows.is_empty())
    }

    /// The table of answers: each case on its best card, and then the CPU's rows.
    fn answers(&self) -> Table {
        let has_counts = self.plan.demands.iter().any(|demand| demand.replicas > 1);
        let planned = self.plan.cases().map(|(demand, fits)| {
            let best = self.plan.best(fits);
            let ask = best.and_then(|(_, fit)| fit.need.as_ref()).map(|need| need.recommended);
            let packing = best.and_then(|(_, fit)| fit.packing());
            cells![
                &*demand.case,
                ask.or(demand.highest_cap()),
                packing.map(|packing| packing.need).filter(|&need| Some(need) != ask),
                best.map(|(_, fit)| fit.count(fit.packing())),
                has_counts.then_some(demand.replicas),
                packing.map(|packing| packing.gpus_needed).filter(|&cards| has_counts || cards > 1),
                money(best.and_then(|(target, fit)| fit.cost(target))),
                best.map(|(target, _)| &*target.short_name),
                best.map(|(_, fit)| self.plan.basis_cell(fit.basis, demand.cards())),
                match best {
                    Some((_, fit)) => fit.verdict.cell(None),
                    None if demand.measurements.is_empty() => not_measured(demand.why_unmeasured),
                    None => Cell::new("does not fit any of these", Style::Bad),
                },
                codes(demand.measurements.iter().flat_map(|need| &need.warnings)),
            ]
        });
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

    /// The matrix of replicas per card, split into tables of about equal width.
    fn matrices(&self) -> Vec<Table> {
        let count = self.plan.targets.len();
        let width = count.div_ceil(count.div_ceil(CARDS_IN_A_MATRIX));
        (0..count)
            .step_by(width)
            .map(|from| self.plan.matrix(from..count.min(from + width)))
            .collect()
    }

    /// A sentence for each run that lacks cases, and for each warning code in the results.
    fn warnings(&self) -> Vec<String> {
        let coded = warning_notes(
            self.entries
                .iter()
                .flat_map(|entry| entry.row.warning_codes().map(|code| (code, &*entry.row.case)))
                .chain(self.plan.warnings_of_fits()),
        );
        [self.plan.gaps.clone(), coded].concat()
    }

    /// The notes of the "How to read this" section.
    fn notes(&self) -> Vec<String> {
        let own = [
            (
                !self.entries.is_empty(),
                "The minimum is the lowest cap under which every run passed. The cap to ask for \
                 adds a margin, above any cap that failed. The peak is what a program takes when \
                 nothing limits it.",
            ),
            (
                !self.frontiers().is_empty(),
                "A largest value really passed within its cap less the margin, and the next value \
                 really failed, unless the range ended there.",
            ),
            (
                self.runs_together().next().is_some(),
                "Programs fit together if all ran at once, none was refused memory, and their own \
                 peaks add up to no more than the cap.",
            ),
            (self.on_the_cpu().next().is_some(), HOST_MEMORY_NOTE),
        ];
        let own = own.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
        let own = own.chain(runtime_note(self.entries.iter().map(|entry| &entry.row.runtime)));
        own.chain(self.plan.notes().into_iter().filter(|_| !self.plan.demands.is_empty())).collect()
    }

    /// The table of where the figures were measured: a row for each card, driver and method.
    fn machines(&self) -> Table {
        let machine = |Entry { row, .. }: &Entry| {
            let name = if row.device == Device::Cpu {
                Some("the CPU".into())
            } else {
                row.gpu_name.clone()
            };
            Some((name?, row.gpu_total_mib, row.driver_version.clone(), row.method.name()))
        };
        let rows = self
            .entries
            .iter()
            .filter_map(|entry| Some((machine(entry)?, entry.row)))
            .into_group_map();
        let rows = rows.into_iter().sorted_by(|left, right| left.0.cmp(&right.0)).map(
            |((name, total, driver, method), rows)| {
                let cases = rows.iter().unique_by(|row| &row.case).count();
                cells![name, total, cases as u64, driver, method]
            },
        );
        Table::new(["Measured on", "Usable MiB", "Cases", "Driver", "Method"], 1..3, rows)
    }
}

/// The verdict cell of a case with no answer.
fn not_measured(cause: &str) -> Cell {
    Cell::new(&format!("not measured: {cause}"), Style::Bad)
}

/// A cell that names each of `codes` once.
fn codes<'a>(codes: impl Iterator<Item = &'a StoredCode>) -> Cell {
    Cell::new(&codes.unique().join(", "), Style::Codes)
}

/// Writes the HTML report of one `folder` into it, with a plan for the usual cards.
pub fn write_html(folder: &Path) -> anyhow::Result<()> {
    results::require_own(folder, results::REPORT_FILES)?;
    let (runs, choices) = (results::read_runs(&[folder.to_owned()])?, PlanChoices::default());
    let text = Report::new(&runs, &CapacityPlan::new(&runs, &choices)?, &choices).html()?;
    AtomicFile::new(&folder.join(results::REPORT_FILES[0]))?.finish(&text)
}
