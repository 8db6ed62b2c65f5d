//! The whole plan as text for the terminal.

use super::notes::warning_notes;
use crate::io::console::printable;
use crate::io::words::wrapped;
use crate::plan::CapacityPlan;
use crate::render::table::Section;
use crate::results::serve_lines;
use itertools::Itertools;

impl CapacityPlan {
    /// The answer, the tables, the notes and the warnings, in that order.
    pub fn text(&self) -> String {
        let fill = |paragraph: &String| wrapped(&printable(paragraph), 100);
        let lead = self.lead();
        let mut parts = lead.iter().chain(&self.size_notes()).map(fill).collect_vec();
        parts.extend(self.frontier_tables());
        for mut section in self.sections() {
            section.notes.retain(|note| !lead.contains(note));
            parts.push(section.text());
        }
        let notes = self.notes();
        if !notes.is_empty() {
            // The note on estimates ends in a command, which must stay on one line.
            let line = |note| {
                if self.estimated.as_ref() == Some(note) { note.clone() } else { fill(note) }
            };
            parts.push(notes.iter().map(line).join("\n"));
        }
        parts.extend(self.gaps.iter().chain(&self.warnings()).map(fill));
        parts.extend(self.serve_lines());
        parts.join("\n\n")
    }

    /// The `vllm serve` line of each measured case and each largest value, if any is on vLLM.
    fn serve_lines(&self) -> Option<String> {
        let measured = self.demands.iter().filter(|demand| demand.is_measured());
        let largest = self.fit_rows().map(|row| (row.name_of_the_largest(), &row.serve_line));
        let all = measured.map(|it| (it.case.clone(), &it.serve_line)).chain(largest).collect_vec();
        serve_lines(all.iter().map(|(case, line)| (&**case, *line)))
    }

    /// The sections for the mix, the largest values, the sweeps, and then each case.
    fn sections(&self) -> Vec<Section> {
        let mut sections = Vec::from_iter(self.mix_section(usize::MAX));
        sections.extend(self.fitted.iter().map(|fitted| self.fitted_section(fitted)));
        sections.extend(self.sweeps.iter().map(|sweep| self.sweep_section(sweep)));
        sections.extend(self.cases().map(|(demand, fits)| self.fit_section(demand, fits)));
        sections
    }

    /// A sentence for each warning code in the results that the plan rests on.
    fn warnings(&self) -> Vec<String> {
        let of_cases = self.demands.iter().flat_map(|demand| {
            let codes = demand.measurements.iter().flat_map(|need| &need.warnings);
            codes.map(|code| (code, &*demand.case))
        });
        warning_notes(of_cases.chain(self.warnings_of_fits()))
    }
}
