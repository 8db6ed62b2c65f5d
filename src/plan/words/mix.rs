//! A mix of cases, in words and a table.

use super::money;
use crate::io::table::{Cell, Section, Style, Table, cells};
use crate::io::words::{counted, or_empty, some_of};
use crate::plan::mix::Mix;
use crate::plan::{CapacityPlan, Target, Verdict};
use crate::scenario::CaseName;
use itertools::Itertools;

/// The most lines of a mix's layout, and the most cases on a line, that a report shows.
pub const LAYOUT_ON_A_PAGE: usize = 8;

impl CapacityPlan {
    /// Which card to take for all the cases together, in a sentence.
    pub fn mix_advice(&self) -> Option<String> {
        let (target, mix) = self.best_mix()?;
        let doubt = if mix.verdict == Verdict::Fits { "" } else { ", and too close to call" };
        let cost = or_empty(mix.cost(target).map(|cost| format!(", at a cost of {cost:.2}")));
        Some(format!(
            "All together, they take {} × {} ({}{doubt}){cost}.",
            mix.cards,
            target.name,
            self.basis_words(mix.basis, &mix.estimated_from)
        ))
    }

    /// The table of the mix on each card, with the best card's layout cut to `most_shown` lines.
    /// `None` with fewer than two measured cases.
    pub fn mix_section(&self, most_shown: usize) -> Option<Section> {
        let (measured, left_out): (Vec<_>, Vec<_>) =
            self.demands.iter().partition(|demand| !demand.measurements.is_empty());
        let row = |(target, mix): (&Target, &Result<Mix, CaseName>)| {
            let fitting = mix.as_ref().ok();
            cells![
                &*target.short_name,
                fitting.map(|mix| mix.cards),
                fitting.map(|mix| mix.lower_bound),
                fitting.map(|mix| mix.spare),
                money(fitting.and_then(|mix| mix.cost(target))),
                fitting.map(|mix| self.basis_cell(mix.basis, &mix.estimated_from)),
                match mix {
                    Ok(mix) => mix.verdict.cell(None),
                    Err(case) => Cell::new(&format!("{case} does not fit"), Style::Bad),
                },
            ]
        };
        let mixes = || self.targets.iter().zip(&self.mixes);
        let list = self
            .best_mix()
            .map(|(target, mix)| layout(target, mix, most_shown))
            .unwrap_or_default();
        let mut notes = Vec::from_iter(self.mix_advice());
        if !left_out.is_empty() {
            let names = left_out.iter().map(|demand| &*demand.case).collect_vec();
            notes.push(format!("Left out for want of a measurement: {}.", some_of(&names)));
        }
        let replicas = measured.iter().map(|demand| demand.replicas).sum();
        let header =
            ["Card", "Cards", "Fewest possible", "Least spare MiB", "Cost", "Basis", "Verdict"];
        (!self.mixes.is_empty()).then(|| Section {
            title: format!(
                "All {} cases together: {}",
                measured.len(),
                counted(replicas, "replica")
            ),
            table: Table::new(header, 1..5, mixes().map(row)),
            list,
            notes,
        })
    }
}

/// Lists what goes on each card, in up to `most` lines of `most` cases, and counts the rest.
fn layout(target: &Target, mix: &Mix, most: usize) -> Vec<String> {
    let line = |(cards, contents): &(u64, Vec<String>)| {
        let more = (contents.len() > most).then(|| format!("and {} more", contents.len() - most));
        let contents = contents.iter().take(most).chain(&more).join(", ");
        format!("On {} of {}: {contents}", counted(*cards, "card"), target.short_name)
    };
    let rest: u64 = mix.layout.iter().skip(most).map(|(cards, _)| cards).sum();
    let rest = (rest > 0).then(|| {
        format!("And {} with other mixes, which minvram plan lists.", counted(rest, "card"))
    });
    mix.layout.iter().take(most).map(line).chain(rest).collect()
}
