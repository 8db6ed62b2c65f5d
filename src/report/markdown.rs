//! The report as Markdown: its tables, and no charts.

use super::{ANSWER_KEY, CASES_IN_FULL, Entry, Report};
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
        let table =
            |table: Table| if table.rows.is_empty() { String::new() } else { table.markdown() };
        let figures = |Entry { row, label, .. }: &Entry| {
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
        add(
            "Where the memory goes, in MiB",
            vec![table(Table::new(header, 1..6, self.measured().into_iter().map(figures)))],
        );
        add(
            "Growth",
            plan.sweeps.iter().map(|sweep| plan.sweep_section(sweep).markdown(3)).collect(),
        );
        let mut fits: Vec<_> = match plan.demands.len() {
            ..=CASES_IN_FULL => plan
                .cases()
                .map(|(demand, fits)| plan.fit_section(demand, fits).markdown(3))
                .collect(),
            _ => {
                self.matrices().into_iter().map(table).chain([format!("{MATRIX_KEY}\n")]).collect()
            }
        };
        fits.extend(plan.mix_section(LAYOUT_ON_A_PAGE).map(|section| section.markdown(3)));
        add("What fits where", fits);
        add("Lines to paste", self.lines_to_paste.iter().map(|lines| block(lines)).collect());
        add("How to read this", vec![list(&self.notes()), table(self.machines())]);
        parts.join("\n")
    }

    /// A row for each figure that a case printed of itself.
    fn speeds(&self) -> Table {
        let rows = self.entries.iter().flat_map(|Entry { row, label, .. }| {
            row.control_figures.0.iter().map(move |(name, &control)| {
                let capped = row.figures.0.get(name).copied().map(figure);
                cells![&**label, &**name, capped, figure(control)]
            })
        });
        Table::new(["Case", "Figure", "At the cap to ask for", "With no cap"], 2..4, rows)
    }
}
