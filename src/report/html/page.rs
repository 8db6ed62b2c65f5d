//! Lays out the sections of the HTML report.

use super::{bars, decision, frontier, growth, trials};
use crate::io::atomic_file::AtomicFile;
use crate::io::console::printable;
use crate::io::exit::Failure;
use crate::io::words::counted;
use crate::plan::words::{LAYOUT_ON_A_PAGE, MATRIX_KEY};
use crate::plan::{CapacityPlan, PlanChoices};
use crate::render::{Page, html_parts};
use crate::report::contents::{ANSWER_KEY, CASES_IN_FULL, LabelledRow, Report};
use crate::results::tables::together::shares;
use crate::results::{self, History};
use itertools::Itertools;
use maud::{Markup, html};
use std::collections::{HashMap, hash_map};
use std::path::Path;

/// The most cases that get charts. With more, a browser slows down and nobody reads on.
const MOST_CHARTED_CASES: usize = 250;
/// The most sweeps that get a chart, for the same reason.
const MOST_CHARTED_SWEEPS: usize = 50;

/// Writes the HTML report of one `folder` into it, with a plan for the usual cards.
pub fn write_html(folder: &Path) -> anyhow::Result<()> {
    results::require_own(folder, results::REPORT_FILES)?;
    let (runs, choices) = (results::read_runs(&[folder.to_owned()])?, PlanChoices::default());
    let text = Report::new(&runs, &CapacityPlan::new(&runs, &choices)?, &choices).html()?;
    AtomicFile::new(&folder.join(results::REPORT_FILES[0]))?.finish(&text)
}

impl Report<'_> {
    /// Renders the whole page. A section with nothing to show is left out.
    pub fn html(&self) -> anyhow::Result<String> {
        let (headline, measured) = (printable(&self.headline()), self.measured());
        let decision = self.plan.best_mix();
        let answers = html! {
            (html_parts::table(&self.answers()))
            @if !self.plan.demands.is_empty() { p.fine { (ANSWER_KEY) } }
        };
        let sections = [
            ("largest", "The largest that fits", self.largest()),
            ("together", "Run together", self.together()),
            ("alone", "Each case by itself", decision.map(|_| answers.clone())),
            ("parts", "Where the memory goes", bars::parts(&measured)),
            ("peak", "Minimum against peak", bars::minimum_against_peak(&measured)),
            ("trials", "The trials", self.trials()?),
            ("growth", "Growth", self.growth()),
            ("fit", "What fits where", self.fit()),
            (
                "paste",
                "Lines to paste",
                self.lines_to_paste.as_ref().map(|lines| html! { pre { (lines) } }),
            ),
            (
                "notes",
                "How to read this",
                Some(html! {
                    (html_parts::list("notes", &self.notes()))
                    (html_parts::table(&self.machines()))
                }),
            ),
        ];
        let sections = sections
            .into_iter()
            .filter_map(|(id, title, body)| Some((id, title, body?)))
            .collect_vec();
        let links = html! { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } };
        let top = html! {
            p.lead { (self.lead()) }
            @match (decision, &self.entries[..]) {
                (Some((target, mix)), _) => (decision::decision(self.plan, target, mix)),
                (_, [only]) if only.row.recommended_mib.is_some() => (tiles(only)),
                _ => (answers),
            }
            (html_parts::list("warnings", &self.warnings()))
        };
        let main = html! {
            @for (id, title, body) in &sections { section id=(id) { h2 { (title) } (body) } }
        };
        Ok(Page { headline: &headline, more_style: "", links, top, main }.text())
    }

    /// The section with the answers of `fit`, and what they say of each card.
    fn largest(&self) -> Option<Markup> {
        let frontiers = self.frontiers();
        let card = |fitted| {
            let section = self.plan.fitted_section(fitted);
            let body = html! { (html_parts::table(&section.table)) (html_parts::under_the_table(&section)) };
            (html! { span.name { (section.title) } }, body)
        };
        (!frontiers.is_empty()).then(|| {
            html! {
                @for each in &frontiers { (frontier::section(each)) }
                (html_parts::cards(self.plan.fitted.iter().take(MOST_CHARTED_CASES).map(card).collect()))
            }
        })
    }

    /// The section with what each program held in each run together.
    fn together(&self) -> Option<Markup> {
        let sections = self.runs_together().map(shares).collect_vec();
        (!sections.is_empty()).then(|| html! { @for it in &sections { (html_parts::section(it)) } })
    }

    /// The section with a folding card of charts for each case. It reads each run's trials.
    fn trials(&self) -> Result<Option<Markup>, Failure> {
        let (mut histories, mut cards, mut left_out) = (HashMap::new(), Vec::new(), 0);
        for entry in &self.entries {
            if cards.len() == MOST_CHARTED_CASES {
                left_out += 1;
                continue;
            }
            let history = match histories.entry(entry.run) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                new => new.or_insert(History::of(&self.runs[entry.run])?),
            };
            let count = counted(entry.row.trials.into(), "trial");
            let title = html! { span.name { (entry.label) } span.aside { (count) } };
            cards.extend(trials::charts(entry.row, history)?.map(|charts| (title, charts)));
        }
        Ok((!cards.is_empty()).then(|| {
            html! {
                p.about { "Each mark is a real run of the whole program under one cap." }
                (html_parts::cards(cards))
                @if left_out > 0 {
                    p.about {
                        (left_out) " more have no charts here. Choose among them with --case."
                    }
                }
            }
        }))
    }

    /// The section with a folding card for each sweep.
    fn growth(&self) -> Option<Markup> {
        let sweeps = &self.plan.sweeps;
        let card = |sweep| {
            let section = self.plan.sweep_section(sweep);
            let body = html! {
                div.pair {
                    (growth::chart(sweep, &self.plan.targets))
                    div { (html_parts::table(&section.table)) }
                }
                (html_parts::under_the_table(&section))
            };
            (html! { span.name { (section.title) } }, body)
        };
        (!sweeps.is_empty()).then(|| {
            html! {
                (html_parts::cards(sweeps.iter().take(MOST_CHARTED_SWEEPS).map(card).collect()))
                @if sweeps.len() > MOST_CHARTED_SWEEPS {
                    p.about {
                        (sweeps.len() - MOST_CHARTED_SWEEPS)
                        " more sweeps are left out. Choose among them with --case."
                    }
                }
            }
        })
    }

    /// The section on what fits where: a table for each case or a matrix of all, and then the mix.
    fn fit(&self) -> Option<Markup> {
        let plan = self.plan;
        (!plan.demands.is_empty()).then(|| {
            html! {
                @if plan.demands.len() <= CASES_IN_FULL {
                    @for (demand, fits) in plan.cases() {
                        (html_parts::section(&plan.fit_section(demand, fits)))
                    }
                } @else {
                    p.about { (MATRIX_KEY) }
                    @for matrix in self.matrices() { div.matrix { (html_parts::table(&matrix)) } }
                }
                @if let Some(section) = plan.mix_section(LAYOUT_ON_A_PAGE) {
                    (html_parts::section(&section))
                }
            }
        })
    }
}

/// The main figures as tiles, which replace the table of answers in a report of one row.
fn tiles(LabelledRow { row, .. }: &LabelledRow) -> Markup {
    let of_the_minimum = match row.method.is_an_estimate() {
        _ if row.is_a_lower_bound() => "at least, by an estimate with no GPU",
        true => "estimated with no GPU",
        false if row.needs_mib.0.is_some() => "the most that a run needed; it varies",
        false => "the lowest cap that always passed",
    };
    let of_the_cap = match row.needs_mib.0 {
        Some(_) => "for 99 runs in 100, with a margin",
        None if row.is_an_upper_bound() => "at most: the search was stopped",
        None => "with a margin, above every failure",
    };
    let tiles = [
        ("Ask for", row.recommended_mib, of_the_cap),
        ("Minimum", row.minimum_mib, of_the_minimum),
        ("Peak", row.peak_mib, "taken when nothing limits it"),
        ("Context", row.context_mib, "paid again by each replica"),
    ];
    html! {
        dl.tiles {
            @for (name, mib, remark) in tiles {
                @if let Some(mib) = mib {
                    div { dt { (name) } dd.figure { (mib) small { " MiB" } } dd { (remark) } }
                }
            }
        }
    }
}
