//! A mix of cases, in words and a table.

use super::cells::{at_a_cost, money};
use crate::cards::{Sizing, Target};
use crate::io::words::{counted, some_of};
use crate::plan::mix::{AlikeCards, Mix};
use crate::plan::{CapacityPlan, Demand, PlanBasis, PlanVerdict};
use crate::render::table::{Cell, NextCommand, Section, Style, Table, cells};
use crate::results::TogetherRow;
use crate::scenario::CaseName;
use itertools::Itertools;
use std::collections::HashSet;

/// The most lines of a mix's layout, and the most cases on a line, that a report shows.
pub const LAYOUT_ON_A_PAGE: usize = 8;

/// How sure a mix is.
pub struct Certainty {
    /// "Proved" or "Estimated".
    pub word: &'static str,
    /// What the proof or the estimate rests on.
    pub grounds: String,
}

impl CapacityPlan {
    /// Which card to take for all the cases together, in a sentence.
    pub fn mix_advice(&self) -> Option<String> {
        let (target, mix) = self.best_mix()?;
        let doubt = if mix.verdict == PlanVerdict::Fits { "" } else { ", and too close to call" };
        let Certainty { word, grounds } = self.certainty(target, mix);
        Some(format!(
            "All together, they take {} × {}{}. That is {}{doubt}: {grounds}.",
            mix.cards,
            target.name,
            at_a_cost(mix.cost(target)),
            word.to_lowercase(),
        ))
    }

    /// Says whether `mix` is proved or only estimated on `target`, and by what.
    pub fn certainty(&self, target: &Target, mix: &Mix) -> Certainty {
        let cases = self.members.iter().map(|&at| &self.demands[at]);
        let place = match (mix.basis, target.sizing) {
            (PlanBasis::Estimated, _) => self.card_names(&mix.estimated_from),
            (_, Sizing::Cap) => self.card_names(cases.flat_map(Demand::cards)),
            _ => "this card".into(),
        };
        let mut grounds = match mix.proof.as_ref().map(|proof| proof.run()) {
            Some(run) if target.is_the_card(&run.gpu_name) => {
                "they ran together on this card".into()
            }
            Some(TogetherRow { gpu_name, cap_mib, .. }) => {
                format!("they ran together within {cap_mib} MiB, on {gpu_name}")
            }
            None if mix.has_failed_together => {
                "they failed when run together with as much memory".into()
            }
            None if mix.rests_on_shares => {
                format!("from what each held in a different run --together, on {place}")
            }
            None => format!("from separate runs on {place}"),
        };
        if mix.may_have_adapted {
            grounds += "; nothing checked that each did its whole job in that run";
        }
        Certainty { word: if mix.proof.is_some() { "Proved" } else { "Estimated" }, grounds }
    }

    /// The command that would prove `mix`. `None` if it is proved, or is of slices.
    fn proof_command(&self, target: &Target, mix: &Mix) -> Option<NextCommand> {
        let (scenario, copies) = match mix.copies_of_each {
            Some(1) => ("", String::new()),
            Some(copies) => ("", format!(" --copies {copies}")),
            None => (", list each replica of one card as a workload, and run", String::new()),
        };
        (mix.proof.is_none() && target.slice.is_none()).then(|| NextCommand {
            purpose: format!("To prove that they fit{scenario}"),
            line: format!("minvram run SCENARIO.toml --together{copies} {}", self.cap_flag(target)),
        })
    }

    /// A sentence on the workloads of which the mix has only some cases.
    pub fn alternatives_note(&self) -> Option<String> {
        let measured = self.demands.iter().enumerate().filter(|(_, it)| it.is_measured());
        let (members, others): (Vec<_>, Vec<_>) =
            measured.partition(|(at, _)| self.members.binary_search(at).is_ok());
        let workloads: HashSet<_> = others.iter().map(|(_, it)| it.case.workload()).collect();
        let chosen = members.iter().filter(|(_, it)| workloads.contains(it.case.workload()));
        let names = chosen.map(|(_, it)| &*it.case).collect_vec();
        (!names.is_empty()).then(|| {
            format!(
                "The cases of one workload are alternatives, so this counts only {}. Choose \
                 others with --case.",
                some_of(&names)
            )
        })
    }

    /// The table of the mix on each card, with the best card's layout cut to `most_shown` lines.
    /// `None` unless it has two cases or more.
    pub fn mix_section(&self, most_shown: usize) -> Option<Section> {
        if !self.is_a_mix() {
            return None;
        }
        let left_out = self.demands.iter().filter(|it| !it.is_measured()).collect_vec();
        let row = |(target, mix): (&Target, &Result<Mix, CaseName>)| {
            let fitting = mix.as_ref().ok();
            cells![
                target.label(),
                fitting.map(|mix| mix.cards),
                fitting.map(|mix| mix.lower_bound),
                fitting.map(|mix| mix.spare),
                money(fitting.and_then(|mix| mix.cost(target))),
                fitting.map(|mix| match mix.proof {
                    Some(_) => Cell::new("proved", Style::Basis { is_measured: true }),
                    None => self.basis_cell(mix.basis, &mix.estimated_from),
                }),
                match mix {
                    Ok(mix) => mix
                        .verdict
                        .cell(mix.has_failed_together.then_some("failed when run together")),
                    Err(case) => Cell::new(&format!("{case} does not fit"), Style::Bad),
                },
            ]
        };
        let mixes = || self.targets.iter().zip(&self.mixes);
        let best = self.best_mix();
        let list = best.map(|(target, mix)| layout(target, mix, most_shown)).unwrap_or_default();
        let mut notes =
            Vec::from_iter(self.mix_advice().into_iter().chain(self.alternatives_note()));
        if !left_out.is_empty() {
            let names = left_out.iter().map(|demand| &*demand.case).collect_vec();
            notes.push(format!("Not measured, and so left out: {}.", some_of(&names)));
        }
        let replicas = self.members.iter().map(|&at| self.demands[at].replicas).sum();
        let header =
            ["Card", "Cards", "Fewest possible", "Least spare MiB", "Cost", "Basis", "Verdict"];
        Some(Section {
            title: format!(
                "All {} cases together: {}",
                self.members.len(),
                counted(replicas, "replica")
            ),
            table: Table::new(header, 1..5, mixes().map(row)),
            list,
            command: best.and_then(|(target, mix)| self.proof_command(target, mix)),
            notes,
        })
    }
}

/// Lists what goes on each card, in up to `most` lines of `most` cases, and counts the rest.
fn layout(target: &Target, mix: &Mix, most: usize) -> Vec<String> {
    let line = |AlikeCards { count, contents }: &AlikeCards| {
        let more = (contents.len() > most).then(|| format!("and {} more", contents.len() - most));
        let contents = contents.iter().take(most).chain(&more).join(", ");
        format!("On {} of {}: {contents}", counted(*count, "card"), target.label())
    };
    let rest: u64 = mix.layout.iter().skip(most).map(|cards| cards.count).sum();
    let rest = (rest > 0).then(|| {
        format!("And {} with other mixes, which minvram plan lists.", counted(rest, "card"))
    });
    mix.layout.iter().take(most).map(line).chain(rest).collect()
}
