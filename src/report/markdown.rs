//! The report as Markdown: its tables, and no charts.

use super::contents::{ANSWER_KEY, CASES_IN_FULL, LabelledRow, Report};
use crate::io::words::figure;
use crate::plan::words::{LAYOUT_ON_A_PAGE, MATRIX_KEY};
use crate::render::markdown::{block, list, text};
use crate::render::table::{Table, cells};
use crate::results::tables::together::shares;
use itertools::Itertools;

impl Report<'_> {
    /// Renders the whole report. A section with nothing to show is left out.
    pub fn markdown(&self) -> String {
        let mut parts = vec![format!("# {}\n", text(&self.headline())), text(&self.lead()) + "\n"];
        let mut add = |title: &str, body: Vec<String>| {
            if body.iter().any(|part| !part.is_empty()) {
                parts.push(format!("## {title}\n"));
                parts.extend(body);
            }
        };
        let plan = self.plan;

        let frontiers = self.frontiers().into_iter().map(|it| it.section());
        let on_cards = plan.fitted.iter().map(|fitted| plan.fitted_section(fitted));
        add("The largest that fits", frontiers.chain(on_cards).map(|it| it.markdown(3)).collect());
        add("Run together", self.runs_together().map(|rows| shares(rows).markdown(3)).collect());
        add(
            if plan.best_mix().is_some() { "Each case by itself" } else { "The answer" },
            vec![
                table(self.answers()),
                if plan.demands.is_empty() { String::new() } else { format!("{ANSWER_KEY}\n") },
            ],
        );
        add("Speed", vec![table(self.speeds())]);
        add("Warnings", vec![list(&self.warnings())]);
        add("Where the memory goes, in MiB", vec![table(self.peak_parts())]);
        add(
            "Growth",
            plan.sweeps.iter().map(|sweep| plan.sweep_section(sweep).markdown(3)).collect(),
        );
        add("What fits where", self.what_fits_where());
        add("Lines to paste", self.lines_to_paste.iter().map(|lines| block(lines)).collect());
        add("How to read this", vec![list(&self.notes()), table(self.machines())]);
        parts.join("\n")
    }

    /// A table for each case or a matrix of all, and then the mix.
    fn what_fits_where(&self) -> Vec<String> {
        let plan = self.plan;
        let mut parts = Vec::new();
        if plan.demands.len() <= CASES_IN_FULL {
            parts.extend(
                plan.cases().map(|(demand, fits)| plan.fit_section(demand, fits).markdown(3)),
            );
        } else {
            parts.extend(self.matrices().into_iter().map(table));
            parts.push(format!("{MATRIX_KEY}\n"));
        }
        parts.extend(plan.mix_section(LAYOUT_ON_A_PAGE).map(|section| section.markdown(3)));
        parts
    }

    /// A row for each case, with its minimum, its peak and the parts of that peak.
    fn peak_parts(&self) -> Table {
        let figures = |LabelledRow { row, label, .. }: &LabelledRow| {
            let windows =
                row.failing_windows().into_iter().map(|(from, to)| format!("{from} to {to}"));
            cells![
                &**label,
                row.minimum_mib,
                row.peak_mib,
                row.context_mib,
                row.implicit_mib,
                row.allocations_mib,
                windows.format(", ").to_string(),
            ]
        };
        let header = [
            "Case",
            "Minimum",
            "Peak",
            "Context",
            "Kernels and stacks",
            "Allocations",
            "Also fails at",
        ];
        Table::new(header, 1..6, self.measured().into_iter().map(figures))
    }

    /// A row for each figure that `--measure` read from a case's output.
    fn speeds(&self) -> Table {
        let rows = self.entries.iter().flat_map(|LabelledRow { row, label, .. }| {
            row.control_figures.0.iter().map(move |(name, &control)| {
                let capped = row.figures.0.get(name).copied().map(figure);
                cells![&**label, &**name, capped, figure(control)]
            })
        });
        Table::new(["Case", "Figure", "At the cap to ask for", "With no cap"], 2..4, rows)
    }
}

/// `table` in Markdown. Empty if it has no rows.
fn table(table: Table) -> String {
    if table.rows.is_empty() { String::new() } else { table.markdown() }
}
